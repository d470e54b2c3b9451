"""Schedules that a user sets, on sizes that end inside their tiles."""

import pytest
import torch

import oracle
import quant_opt
from formats import run_each
from oracle import assert_close, random_input, random_layer, to_float64

TILE = "family = tile, scaling = fragment, records = 1"


@pytest.mark.parametrize(
    "fields",
    [
        "rows = 32, warps_n = 4, multicast = true",
        "rows = 48, warps_n = 8, blocks = 4, band = 2, multicast = true",
        "rows = 16, warps_n = 4, warps_k = 2, blocks = 2, multicast = true",
        "rows = 64, warps_n = 4, blocks = 7, band = 2, balanced = true",
        "rows = 32, warps_n = 8, blocks = 50, balanced = true",
        "rows = 96, warps_n = 4, blocks = 10, multicast = true, balanced = true",
        "rows = 16, warps_n = 4, warps_k = 2, split = 2, occupancy = 2, blocks = 20",
    ],
)
def test_tiles_shared_between_blocks(load, fields, hopper):
    layer = random_layer(1216, 328, 64, bias=True)
    plain = load(layer, oracle.gptq_v2)
    schedule = f"#quant_ext.schedule<{TILE}, {fields}>"
    linear = quant_opt.Linear(plain.quantized, plain.bias, schedule).to(hopper)
    for rows in 1, 33, 130, 300:
        x = random_input((rows, 1216), torch.float16, hopper)
        y = linear(x)
        assert_close(y, to_float64(x) @ layer.weight + layer.bias)
        assert torch.equal(linear(x), y)


@pytest.mark.parametrize("fields", ["rows = 256, warps_n = 8", "rows = 128, warps_n = 12"])
def test_a_plain_weight_outlasts_the_batch_that_reads_it(fields, hopper):
    """Its words go from shared memory straight to the tensor cores, which may lag far behind."""
    x, w = (random_input(shape, torch.float16, hopper) for shape in [(256, 2048), (2048, 384)])
    function = quant_opt.compile(f"""
        func.func @f(%x: tensor<256x2048xf16>, %w: tensor<2048x384xf16>) -> tensor<256x384xf16> {{
          %empty = tensor.empty() : tensor<256x384xf16>
          %y = quant_ext.matmul {{schedule = #quant_ext.schedule<{TILE}, {fields}>}}
              ins(%x, %w : tensor<256x2048xf16>, tensor<2048x384xf16>)
              outs(%empty : tensor<256x384xf16>) -> tensor<256x384xf16>
          return %y : tensor<256x384xf16>
        }}""")
    assert_close(function(x, w), to_float64(x) @ to_float64(w))


@pytest.mark.parametrize(
    ("rows", "warps", "suits"), [(24, 3, True), (24, 1, False), (96, 4, False)]
)
def test_a_prologue_needs_threads_for_each_row(load, rows, warps, suits, gpu):
    layer = random_layer(244, 40, -1)
    fields = f"family = stream, scaling = fragment, records = 1, rows = {rows}, warps_n = {warps}"
    linear = load(layer).with_parts(schedule=f"#quant_ext.schedule<{fields}, prologue = true>")
    if suits:
        x = random_input((rows - 1, 244), torch.float16, gpu)
        oracle.assert_product(run_each(linear, [x])[0], x, layer.weight)
    else:
        with pytest.raises(quant_opt.CompileError, match="a prologue or an epilogue only with"):
            linear.to(gpu).specialize(torch.float16, rows - 1)
