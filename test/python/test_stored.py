"""States that an earlier release saved still load, with the values that they had then.

Each file also holds `expected`, which the oracle computed. The files are never written again: a
new form gets a new file.
"""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from oracle import assert_product, random_input, random_layer
from quant_opt import Linear, Scheme, ops
from quant_opt.shards import select_inputs

FOLDER = Path(__file__).parents[1] / "Stored/python"
SCHEMES = {
    "int3": Scheme.integer(3, 32),
    "int4-symmetric": Scheme.integer(4, 32, symmetric=True),
    "int4-float-zeros": Scheme.integer(4, 32, float_zeros=True),
    "int8": Scheme.int8(),
    "fp8-block": Scheme.fp8((4, 32)),
    "mxfp4": Scheme.mxfp4(),
    "nvfp4": Scheme.nvfp4(),
}


def assert_opens(name, linear):
    state = load_file(FOLDER / f"{name}.safetensors")
    expected = state.pop("expected").numpy()
    linear.load_state_dict(state)
    x = random_input((3, linear.in_features), torch.float32)
    assert_product(linear(x), x, expected)


@pytest.mark.parametrize("name", SCHEMES)
def test_a_weight_that_was_quantized_here(name):
    assert_opens(name, Linear(ops.quantize(torch.ones(8, 64, dtype=torch.float16), SCHEMES[name])))


def test_a_shard_with_a_group_index(load):
    assert_opens("shard", select_inputs(load(random_layer(96, 8, seed=1)), range(5, 69)))
