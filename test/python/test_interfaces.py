"""Upstream's tiling, fusion and bufferization leave each op's results as they are."""

import re

import pytest
import torch

import quant_opt
from upstream import Function, Tensor, run_tool

ROWS = 7
DTYPES = {"f16": torch.float16, "f32": torch.float32, "i8": torch.int8, "i32": torch.int32}


def format(text):
    return f"format(<{text}, scale = f16>)"


GPTQ = format("code = ui4, packing = <axis = 0>, block = [16, 1], zero_packing = <axis = 1>")
INT3 = format("code = ui3, packing = <axis = 1>, block = [1, 16], zero_packing = <axis = 1>")
FP4 = format("code = f4E2M1FN, packing = <axis = 1>, block = [1, 16]")
INDEXED = format("code = ui8, packing = <axis = 1>, block = [16, 1], groups = even")

# The op, with {i} for a name and {ti} for a type; then its operands and its results.
OPS = {
    "dequantize": (
        "dequantize {0}, {1}, {2} " + GPTQ + " : {t0}, {t1}, {t2} -> {t3}",
        [("i32", 7, 44), ("f16", 4, 44), ("i32", 4, 6)],
        [("f16", 56, 44)],
    ),
    "dequantize-3-bits": (
        "dequantize {0}, {1}, {2} " + INT3 + " : {t0}, {t1}, {t2} -> {t3}",
        [("i8", "?", 144), ("f16", "?", 24), ("i8", "?", 9)],
        [("f16", "?", 384)],
    ),
    "dequantize-indexed": (
        "dequantize {0}, {1} groups({2} : {t2}) " + INDEXED + " : {t0}, {t1} -> {t3}",
        [("i8", 32, 40), ("f16", 2, 40), ("i32", 32)],
        [("f16", 32, 40)],
    ),
    "quantize": (
        "quantize {0} " + FP4 + " : {t0} -> {t1}, {t2}",
        [("f16", "?", 208)],
        [("i8", "?", 104), ("f16", "?", 13)],
    ),
    "quantize-short-block": (
        "quantize {0} " + GPTQ + " : {t0} -> {t1}, {t2}, {t3}",
        [("f16", 56, 96)],
        [("i32", 7, 96), ("f16", 4, 96), ("i32", 4, 12)],
    ),
    "pack": (
        "pack {0} bits 3 packing <axis = 1> : {t0} -> {t1}",
        [("i8", "?", 104)],
        [("i8", "?", 39)],
    ),
    "unpack": (
        "unpack {0} bits 4 packing <axis = 0> : {t0} -> {t1}",
        [("i32", 5, 20)],
        [("i8", 37, 20)],
    ),
    "matmul": (
        "matmul transposed ins({0}, {1} : {t0}, {t1}) bias({2} : {t2}) outs({3} : {t3}) -> {t3}",
        [("f16", "?", 32), ("f16", 44, 32), ("f16", 44), ("f16", "?", 44)],
        [("f16", "?", 44)],
    ),
    "gate": (
        "gate silu {0}, {1} : {t0}, {t1} -> {t2}",
        [("f16", "?", 1), ("f16", "?", 44)],
        [("f16", "?", 44)],
    ),
    "rms_norm": (
        "rms_norm {0}, {1} epsilon 1.0e-5 : {t0}, {t1}",
        [("f16", "?", 44), ("f16", 44)],
        [("f16", "?", 44)],
    ),
    "hadamard": ("rotate_hadamard {0} block 24 : {t0}", [("f32", "?", 96)], [("f32", "?", 96)]),
    "givens": (
        "rotate_givens {0}, {1}, {2}, {3} group 8 : {t0}, {t1}, {t2}, {t3}",
        [("f32", "?", 48), ("i32", 2, 48), ("f32", 2, 24), ("f32", 1, 48)],
        [("f32", "?", 48)],
    ),
}

HANDLE = "!transform.any_op"
TILE = "%a, %b:2 = transform.structured.tile_using_for %op tile_sizes [3, 5]"
FUSE = "%a, %b:2 = transform.structured.fuse %op tile_sizes [3, 10]"


def build(name):
    """A function in which a copy follows each of the op's results, and its arguments."""
    text, operands, results = OPS[name]
    f = Function()
    tensors = [f.argument(*operand) for operand in operands]
    rows = tensors[0].shape[0]
    for i, (element, *shape) in enumerate(results):
        tensors.append(Tensor(f"%op#{i}", [rows if x == "?" else x for x in shape], element))
    types = {f"t{i}": tensor.type for i, tensor in enumerate(tensors)}
    f.lines.append(
        f"%op:{len(results)} = quant_ext." + text.format(*(x.name for x in tensors), **types)
    )
    copies = [f.named("copy", [x], f.empty(x.shape, x.element)) for x in tensors[len(operands) :]]

    torch.manual_seed(0)
    arrays = []
    for element, *shape in operands:
        sizes, dtype = [ROWS if size == "?" else size for size in shape], DTYPES[element]
        real = dtype.is_floating_point
        arrays.append((torch.randn(sizes) if real else torch.randint(2**32, sizes)).to(dtype))
    if name == "givens":
        arrays[1] = torch.rand(2, 6, 8).argsort().reshape(2, 48).int()
    return f.finish(*copies), arrays


def transform(ir, target, step):
    script = f"""
    module attributes {{transform.with_named_sequence}} {{
      transform.named_sequence @__transform_main(%root: {HANDLE} {{transform.readonly}}) {{
        %op = transform.structured.match ops{{["{target}"]}} in %root : ({HANDLE}) -> {HANDLE}
        {step} : ({HANDLE}) -> ({HANDLE}, {HANDLE}, {HANDLE})
        transform.yield
      }}
    }}"""
    text = run_tool("quant-opt", ir + script, "--transform-interpreter", "--canonicalize").stdout
    return text[: text.index("module attributes")] + "}"


def assert_same(changed, ir, arrays):
    actual, expected = (quant_opt.compile(text)(*arrays) for text in (changed, ir))
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("fuses", [False, True], ids=["tile", "fuse"])
@pytest.mark.parametrize("name", OPS)
def test_tiles_that_break_words_and_blocks(name, fuses):
    ir, arrays = build(name)
    op = "quant_ext." + OPS[name][0].split()[0]
    tiled = transform(ir, *(("linalg.copy", FUSE) if fuses else (op, TILE)))
    assert tiled.index("scf.for") < tiled.index(op)
    assert_same(tiled, ir, arrays)


@pytest.mark.parametrize("name", OPS)
def test_one_shot_bufferization(name):
    ir, arrays = build(name)
    buffers = run_tool("quant-opt", ir, "--one-shot-bufferize").stdout
    assert not re.search(r"= quant_ext\.|= tensor\.|= linalg\.generic", buffers)
    # The function keeps its signature, and nothing else sees the buffers of its results.
    assert_same(re.sub(r"(to_tensor %\w+)", r"\1 restrict", buffers), ir, arrays)
