"""Schedules that a user sets, on sizes that end inside their tiles."""

import pytest
import torch

import oracle
import quant_opt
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
def test_tiles_shared_between_blocks(load, fields, gpu):
    if torch.cuda.get_device_capability(gpu) != (9, 0):
        pytest.skip("the tile family needs Hopper")
    layer = random_layer(1216, 328, 64, bias=True)
    plain = load(layer, oracle.gptq_v2)
    schedule = f"#quant_ext.schedule<{TILE}, {fields}>"
    linear = quant_opt.Linear(plain.quantized, plain.bias, schedule).to(gpu)
    for rows in 1, 33, 130, 300:
        x = random_input((rows, 1216), torch.float16, gpu)
        y = linear(x)
        assert_close(y, to_float64(x) @ layer.weight + layer.bias)
        assert torch.equal(linear(x), y)
