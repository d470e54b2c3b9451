"""Writes functions of upstream ops, as other compilers' front ends do."""

import math
import subprocess
from dataclasses import dataclass
from pathlib import Path

BIN = Path(__file__).parents[2] / "build/bin"


def run_tool(tool, ir, *flags):
    done = subprocess.run([BIN / tool, "-", *flags], input=ir, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done


@dataclass
class Tensor:
    name: str
    shape: list  # A dynamic size is the name of its value.
    element: str

    @property
    def type(self):
        sizes = "".join(f"{size}x" if isinstance(size, int) else "?x" for size in self.shape)
        return f"tensor<{sizes}{self.element}>"


class Function:
    def __init__(self):
        self.arguments, self.lines = [], []

    def emit(self, op):
        self.lines.append(f"%v{len(self.lines)} = {op}")
        return f"%v{len(self.lines) - 1}"

    def argument(self, element, *shape):
        tensor = Tensor(f"%arg{len(self.arguments)}", list(shape), element)
        self.arguments.append(tensor)
        for dim, size in enumerate(shape):
            if size == "?":
                at = self.emit(f"arith.constant {dim} : index")
                tensor.shape[dim] = self.emit(f"tensor.dim {tensor.name}, {at} : {tensor.type}")
        return tensor

    def make(self, op, shape, element):
        """`op` ends where its result's type is due."""
        type = Tensor("", shape, element).type
        return Tensor(self.emit(f"{op} {type}"), list(shape), element)

    def empty(self, shape, element):
        sizes = ", ".join(size for size in shape if isinstance(size, str))
        return self.make(f"tensor.empty({sizes}) :", shape, element)

    def named(self, op, inputs, init, suffix=None):
        names, types = (", ".join(getattr(x, key) for x in inputs) for key in ("name", "type"))
        text = f"linalg.{op} ins({names} : {types}) outs({init.name} : {init.type})"
        return Tensor(self.emit(f"{text} {suffix or '-> ' + init.type}"), init.shape, init.element)

    def zeros(self, shape, element):
        zero, init = self.emit(f"arith.constant 0.0 : {element}"), self.empty(shape, element)
        fill = f"linalg.fill ins({zero} : {element}) outs({init.name} : {init.type}) ->"
        return self.make(fill, shape, element)

    def generic(self, einsum, inputs, element, body, init=None):
        """`body` makes `%r` of `%a`, `%b`, ... and `%out`. An index is a letter, or 0."""
        indices = einsum.replace("->", ",").split(",")
        loops = sorted(set("".join(indices)) - {"0"})
        sizes = {}
        for tensor, index in zip(inputs, indices, strict=False):
            sizes |= dict(zip(index, tensor.shape, strict=True))
        kinds = ['"parallel"' if loop in indices[-1] else '"reduction"' for loop in loops]
        start = self.zeros if '"reduction"' in kinds else self.empty
        init = init or start([sizes[loop] for loop in indices[-1]], element)
        maps = [f"affine_map<({', '.join(loops)}) -> ({', '.join(index)})>" for index in indices]
        header = f"indexing_maps = [{', '.join(maps)}], iterator_types = [{', '.join(kinds)}]"
        scalars = "".join(f"%{chr(97 + i)}: {x.element}, " for i, x in enumerate(inputs))
        region = f"^bb0({scalars}%out: {element}):\n{body}\nlinalg.yield %r : {element}"
        return self.named(f"generic {{{header}}}", inputs, init, f"{{\n{region}\n}} -> {init.type}")

    def convert(self, x, op, element):
        index = "ijkl"[: len(x.shape)]
        body = f"%r = arith.{op} %a : {x.element} to {element}"
        return self.generic(f"{index}->{index}", [x], element, body)

    def expand(self, x, dim, *sizes):
        shape = [*x.shape[:dim], *sizes, *x.shape[dim + 1 :]]
        output = ", ".join(map(str, shape))
        groups = _groups(len(x.shape), dim, len(sizes))
        op = f"tensor.expand_shape {x.name} {groups} output_shape [{output}] : {x.type} into"
        return self.make(op, shape, x.element)

    def collapse(self, x, dim, count):
        merged = x.shape[dim : dim + count]
        if all(isinstance(size, int) for size in merged):
            size = math.prod(merged)
        else:
            size = self.emit(f"arith.muli {', '.join(merged)} : index")
        shape = [*x.shape[:dim], size, *x.shape[dim + count :]]
        op = f"tensor.collapse_shape {x.name} {_groups(len(shape), dim, count)} : {x.type} into"
        return self.make(op, shape, x.element)

    def finish(self, *results):
        arguments = ", ".join(f"{x.name}: {x.type}" for x in self.arguments)
        names, types = (", ".join(getattr(x, key) for x in results) for key in ("name", "type"))
        body = "\n".join([*self.lines, f"return {names} : {types}"])
        return f"func.func @f({arguments}) -> ({types}) {{\n{body}\n}}\n"


def _groups(rank, dim, count):
    after = [[i + count - 1] for i in range(dim + 1, rank)]
    return [*([i] for i in range(dim)), list(range(dim, dim + count)), *after]
