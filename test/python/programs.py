"""Seeded random functions, each with its arguments and with its results in NumPy."""

import random
from dataclasses import dataclass, replace

import numpy as np
import torch

import oracle
import oracle_ops
import quant_opt
from formats import FORMATS, givens_rotation
from narrow_inputs import INPUTS, WEIGHTS
from oracle import to_float64
from quant_opt import ir
from quant_opt.builder import Function, Type, Value

# Enough to tell the usual size of a result that has one column.
FEWEST_ORACLE_ROWS = 256
# One scale for the whole input would make each row depend on the number of rows.
ROW_INPUTS = [name for name in INPUTS if name != "fp8-whole"]


@dataclass
class Node:
    value: Value
    expected: np.ndarray
    """All rows twice: exact, and then with each op's result rounded to its type."""
    roundings: int = 0
    is_fp8: bool = False

    @property
    def exact(self):
        return np.split(self.expected, 2)[0]

    @property
    def rounded(self):
        return np.split(self.expected, 2)[1]


class Program:
    """A chain of blocks on one input. Any value on the way may be a result too."""

    def __init__(self, seed, load):
        self.random = random.Random(seed)
        self.load = load
        self.dtype = self.pick({torch.float16: 12, torch.bfloat16: 7, torch.float32: 1})
        self.target = self.pick({None: 14, "sm_80": 4, "sm_86": 1, "sm_89": 1})
        self.takes_schedule = self.dtype != torch.float32 and self.chance(0.5)
        self.has_schedule = False
        # Without a schedule, each range of a dynamic row count has kernels of its own.
        is_dynamic = self.chance(0.5 if self.takes_schedule else 0.12)
        self.row_counts = [self.pick_rows() for _ in range(4 if is_dynamic else 1)]
        self.rows = None if is_dynamic else self.row_counts[0]
        self.largest = 4224 if max(self.row_counts) < 200 and self.chance(0.08) else 1152

        self.f, self.inputs, self.nodes, self.spare = Function("random"), [], [], []
        x = self.input(self.pick_width())
        if self.chance(0.3):
            x = self.on_rows(x)
        for _ in range(1 if is_dynamic else self.pick({1: 3, 2: 1})):
            x = self.pick({self.linear: 6, self.gated: 3, self.projections: 2})(x)
            while self.chance(0.35):
                x = self.on_rows(x)
        if x.value.width % 32 == 0 and self.chance(0.1):
            x = self.through_fp8(x)
        on_the_way = [node for node in self.nodes if node is not x and self.chance(0.1)]
        self.results = [*self.spare, *on_the_way, x]
        self.body = self.f.text(*(node.value for node in self.results))

    def text(self):
        """The IR, with another schedule each time if it takes one."""
        return f"#schedule = {self.pick_schedule()}\n" * self.has_schedule + self.body

    def arguments(self, rows):
        inputs = iter(self.inputs)
        count = len(self.f.arguments)
        return [self.f.held[i] if i in self.f.held else next(inputs)[:rows] for i in range(count)]

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, options):
        weights = list(options.values()) if isinstance(options, dict) else None
        return self.random.choices(list(options), weights)[0]

    def seed(self):
        return self.random.randrange(2**32)

    def pick_rows(self):
        return self.random.randint(*self.pick([(1, 1), (2, 16), (17, 64), (65, 300), (1, 700)]))

    def pick_width(self):
        step, most = self.pick({(128, self.largest): 5, (32, 800): 2, (8, 800): 2, (1, 300): 1})
        return step * self.random.randint(1, most // step)

    def pick_schedule(self):
        """Mostly one that the target can hold."""
        is_tile = self.chance(0.05 if self.target else 0.55)
        rows = [8, 16, 24, 32, 48, 64, 96, 104, 128, 256]
        plain = 30 if self.target else 3
        fields = {
            "family": "tile" if is_tile else "stream",
            "rows": self.pick(rows if is_tile else [1, 2, 4, *rows]),
            "records": self.pick({1: 5, 2: 3, 3: 1, 4: 1}),
            "warps_n": self.pick([4, 4, 8, 12] if is_tile else range(1, 10)),
            "warps_k": self.pick({1: 6, 2: 2, 3: 1, 4: 1}),
            "split": self.pick({1: 4 * plain, 2: 2, 3: 1, 5: 1, 8: 1}),
            "scaling": self.pick(["fragment", "sum"]),
            "occupancy": self.pick({1: 2 * plain, 2: 2, 3: 1}),
            "band": self.pick({1: 3, 2: 1, 5: 1}),
            "weight_stages": self.pick({0: 5, 1: 1, 2: 1, 3: 1, 7: 1}),
            "input_stages": self.pick({0: 5, 1: 1, 2: 1, 3: 1, 5: 1}),
        }
        fields["blocks"] = fields["split"] * self.pick([0, 0, 1, 2, 3, 6, 22, 132, 300])
        for flag in ("multicast", "balanced") if is_tile else ("prologue", "epilogue"):
            fields[flag] = str(self.chance(0.35)).lower()
        return f"#quant_ext.schedule<{', '.join(f'{k} = {v}' for k, v in fields.items())}>"

    def input(self, width):
        shape = max(FEWEST_ORACLE_ROWS, *self.row_counts), width
        self.inputs.append(oracle.random_input(shape, self.dtype, seed=self.seed()))
        value = self.f.argument("x", Type((self.rows, width), self.dtype))
        return Node(value, to_float64(self.inputs[-1].repeat(2, 1)))

    def constant(self, *shape, gain=1.0):
        return (oracle.random_input(shape, torch.float32, seed=self.seed()) * gain).to(self.dtype)

    def node(self, value, expected, *operands, roundings=1):
        node = Node(value, expected, roundings + sum(x.roundings for x in operands))
        node.rounded[:] = to_float64(torch.from_numpy(node.rounded).to(self.dtype))
        self.nodes.append(node)
        return node

    def take_schedule(self):
        if not self.takes_schedule or (self.has_schedule and self.chance(0.5)):
            return None
        self.has_schedule = True
        return "#schedule"

    def pick_rotation(self, width):
        """A rotation and its oracle."""
        groups = [size for size in (128, 128, 128, 64, 16) if width % size == 0]
        if groups and self.chance(0.5):
            rounds = self.random.randint(1, 8)
            givens = oracle_ops.random_givens(width, self.pick(groups), rounds, self.seed())
            return givens_rotation(givens), givens
        blocks = [m << i for m in (1, 12, 20, 28) for i in range(13) if width % (m << i) == 0]
        # Those of 40, 60 and 140 have factors of their own, which the oracle lacks.
        block = self.pick([size for size in blocks if size % 40])
        return quant_opt.HadamardRotation(block), lambda x: oracle_ops.hadamard(x, block)

    def linear(self, x, n=None, like=None):
        """`like` seeds the choices, so that two layers can differ in their values alone."""
        k, n, seed = x.value.width, n or self.pick_width(), self.seed()
        outer, self.random = self.random, random.Random(like or self.seed())
        y = self.dense(x, n) if self.chance(0.08) else self.quantized(x, k, n, seed)
        self.random = outer
        return y

    def dense(self, x, n):
        k, transposed = x.value.width, self.chance(0.5)
        if self.chance(0.4):
            return self.across_groups(x, n)
        weight = self.constant(k, n, gain=k**-0.5)
        held = self.f.hold("weight", weight.T.contiguous() if transposed else weight)
        y = ir.matmul(self.f, x.value, held, transposed=transposed, schedule=self.take_schedule())
        return self.node(y, x.expected @ to_float64(weight), x)

    def across_groups(self, x, n):
        """A product with a weight's transpose, as in a backward pass."""
        format = self.pick_format(FORMATS, n, x.value.width)
        layer = with_gain(
            format.make(n, x.value.width, seed=self.seed()), (n / x.value.width) ** 0.5
        )
        weight = self.load(layer, format.writer).quantized
        operands = {name: self.f.hold(name, tensor) for name, tensor in weight.operands.items()}
        values = ir.dequantize(self.f, weight.layout, operands, self.dtype)
        y = ir.matmul(self.f, x.value, values, transposed=not weight.transposed)
        return self.node(y, x.expected @ layer.weight.T, x)

    def pick_format(self, formats, k, n):
        return self.pick([f for f in formats.values() if k % f.k_step == n % f.n_step == 0])

    def quantized(self, x, k, n, seed):
        # A rounded input could fall on the other side of a code's limit than the oracle's.
        inputs = self.pick(ROW_INPUTS) if x.roundings == 0 and self.chance(0.2) else None
        format = self.pick_format(WEIGHTS if inputs and self.chance(0.8) else FORMATS, k, n)
        layer = with_gain(format.make(k, n, bias=self.chance(0.3), seed=seed))
        parts, values = {"schedule": self.take_schedule()}, x.expected
        adapted = values
        if inputs:
            parts["activations"], values = INPUTS[inputs][0], INPUTS[inputs][1](values)
        elif self.chance(0.2):
            parts["rotation"], rotate = self.pick_rotation(k)
            values = rotate(values)
            adapted = (
                values if isinstance(parts["rotation"], quant_opt.HadamardRotation) else adapted
            )
        expected = values @ layer.weight + (0 if layer.bias is None else layer.bias)
        if self.chance(0.12):
            rank = self.pick([1, 8, 16, 50, 64, 96])
            a, b = self.constant(rank, k, gain=k**-0.5), self.constant(n, rank, gain=rank**-0.5)
            parts["lora"] = quant_opt.Lora(a, b, 0.5)
            expected += 0.5 * adapted @ to_float64(a).T @ to_float64(b).T
        y = self.load(layer, format.writer).with_parts(**parts).emit(self.f, x.value)
        return self.node(y, expected, x, roundings=1 + len({"rotation", "lora"} & set(parts)))

    def projections(self, x):
        like = self.seed() if self.chance(0.6) else None
        count = self.random.randint(2, 2 if self.rows is None else 4)
        *self.spare, y = [self.linear(x, like=like) for _ in range(count)]
        return y

    def gated(self, x):
        n, activation = self.pick_width(), self.pick(list(oracle_ops.ACTIVATIONS))
        if self.chance(0.4):
            parts = [self.linear(x, 2 * n)] * 2
            halves, both = ir.halves(self.f, parts[0].value), parts[0].expected
        else:
            like = self.seed() if self.chance(0.8) else None
            parts = [self.linear(x, n, like) for _ in range(2)]
            halves, both = [y.value for y in parts], np.hstack([y.expected for y in parts])
        limit = self.pick({None: 4, 1.5: 1})
        y = ir.gate(self.f, activation, *halves, self.dtype, limit)
        return self.node(y, oracle_ops.gated(activation, both, limit or np.inf), *parts)

    def on_rows(self, x):
        width, kind = x.value.width, self.pick({"norm": 3, "residual": 3, "rotation": 1})
        # The norm of a few numbers magnifies their errors without bound.
        if kind == "norm" and width >= 32:
            weight = self.constant(width)
            y = quant_opt.RMSNorm(weight, 1e-5).emit(self.f, x.value)
            return self.node(y, oracle_ops.rms_norm(x.expected, to_float64(weight), 1e-5), x)
        if kind == "rotation":
            rotation, rotate = self.pick_rotation(width)
            return self.node(rotation.emit(self.f, x.value), rotate(x.expected), x)
        earlier = [node for node in self.nodes if node.value.width == width]
        other = self.pick(earlier) if earlier and self.chance(0.4) else self.input(width)
        y = ir.add(self.f, x.value, other.value)
        return self.node(y, x.expected + other.expected, x, other)

    def through_fp8(self, x):
        scheme = quant_opt.Scheme.fp8((1, self.pick([32, 128, -1])))
        operands = ir.quantize(self.f, x.value, scheme, None)
        y = ir.dequantize(self.f, scheme.layout(self.rows, x.value.width), operands, self.dtype)
        return replace(x, value=y, roundings=x.roundings + 1, is_fp8=True)


def with_gain(layer, gain=1):
    """Scales the layer by a power of two, so that it keeps the size of its input, times `gain`."""
    size = np.sqrt(np.square(layer.weight).sum(axis=0).mean())
    shift = -int(np.round(np.log2((size or 1) / gain)))
    table = getattr(layer, "scale_values", None)
    if table is oracle.E8M0:
        return replace(layer, scales=(layer.scales.astype(int) + shift).astype(np.uint8))
    if table is oracle.E4M3:
        return replace(layer, factor=layer.factor * 2.0**shift)
    return replace(layer, scales=np.ldexp(layer.scales, shift))
