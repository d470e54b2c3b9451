"""A layer's state is the tensors that it was made of, in their own format."""

import copy
import pickle

import numpy as np
import pytest
import torch

import oracle
import oracle_ops
import quant_opt
from formats import FORMATS, givens_rotation
from oracle import assert_close, assert_product, random_input, random_layer, to_float64
from oracle_ops import to_bytes
from quant_opt import Activations, Linear, Scheme, ops

F16 = torch.float16


def stored(writer, layer):
    return {name.removeprefix("proj."): t for name, t in oracle.export(writer, layer)[1].items()}


def assert_same_bits(actual, expected):
    assert actual.keys() == expected.keys()
    for name, tensor in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (tensor.dtype, tensor.shape)
        assert np.array_equal(to_bytes(actual[name].flatten()), to_bytes(tensor.flatten()))


def assert_holds(linear, layer):
    assert_close(linear.dequantize(torch.float32).T, layer.weight)


@pytest.mark.parametrize("name", FORMATS)
def test_a_checkpoints_tensors_come_back_and_others_load(load, name):
    writer = FORMATS[name].writer
    first, second = (FORMATS[name].make(192, 24, bias=True, seed=seed) for seed in (0, 1))
    linear = pickle.loads(pickle.dumps(load(first, writer).bfloat16()))
    assert_same_bits(linear.state_dict(), stored(writer, first))
    linear.load_state_dict(stored(writer, second))
    assert_same_bits(linear.state_dict(), stored(writer, second))
    assert_holds(linear, second)


# A format, and its constructor on tensors that have a checkpoint's names.
CONSTRUCTORS = {
    "gptq4-act-order": lambda qweight, scales, qzeros, g_idx: quant_opt.gptq_weight(
        qweight, scales, qzeros, group_size=128, g_idx=g_idx
    ),
    "awq-gemm": lambda **tensors: quant_opt.awq_weight(**tensors, group_size=128),
    "int8-channel": lambda weight, weight_scale, weight_zero_point: quant_opt.int8_weight(
        weight, weight_scale, weight_zero_point, block=(1, -1)
    ),
    "nvfp4-modelopt": lambda **tensors: quant_opt.nvfp4_weight(*tensors.values()),
    "nvfp4-compressed": lambda **tensors: quant_opt.nvfp4_weight(*tensors.values(), divide=True),
    "mxfp4": lambda **tensors: quant_opt.mxfp4_weight(*tensors.values()),
    "fp8-block": lambda **tensors: quant_opt.fp8_weight(*tensors.values(), block=(128, 128)),
    "fp8-channel": lambda **tensors: quant_opt.fp8_weight(*tensors.values(), block=(1, -1)),
}


@pytest.mark.parametrize("name", CONSTRUCTORS)
def test_a_constructors_tensors_come_back_and_others_load(name, device):
    layers = [FORMATS[name].make(192, 24, seed=seed) for seed in (0, 1)]
    first, second = (stored(FORMATS[name].writer, layer) for layer in layers)
    linear = Linear(CONSTRUCTORS[name](**{key: t.to(device) for key, t in first.items()}))
    assert_same_bits(linear.state_dict(), first)
    assert all(tensor.is_cpu for tensor in linear.state_dict().values())
    linear.load_state_dict(second)
    assert_holds(linear, layers[1])


def test_layers_that_have_run_see_what_is_loaded(load, device):
    first, second = (random_layer(bias=True, seed=seed) for seed in (0, 1))
    linear, x = load(first), random_input((3, 128), F16, device)
    weight = torch.ones(128, dtype=F16, device=device)
    fused = quant_opt.Projections([linear], norm=quant_opt.RMSNorm(weight)).to(device)
    twin = copy.deepcopy(linear)
    for module in linear, fused:
        module(x)
    state = {f"linears.0.{name}": t for name, t in stored(oracle.gptq_v2, second).items()}
    fused.load_state_dict(state | {"norm_weight": 2 * weight})

    assert_product(linear(x), x, second.weight, second.bias)
    assert_product(twin(x), x, first.weight, first.bias)
    for factor in 2, 3:
        normed = oracle_ops.rms_norm(to_float64(x), factor, 1e-5)
        assert_close(fused(x)[0], normed @ second.weight + second.bias, chained=True)
        weight += 1


def test_rotations_and_input_scales_are_state():
    def make(seed):
        return Linear(
            ops.quantize(random_input((24, 128), F16, seed=seed), Scheme.integer(4)),
            random_input(24, F16, seed=seed),
            rotation=givens_rotation(oracle_ops.random_givens(128, seed=seed)),
            activations=Activations(Scheme.int8((-1, -1)), torch.tensor(0.02 * seed)),
        )

    first, second, x = make(1), make(2), random_input((3, 128), F16)
    assert {"pairs", "theta", "channel_scales", "input_scale"} < first.state_dict().keys()
    first.load_state_dict(second.state_dict())
    assert torch.equal(first(x), second(x))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda state: state.pop("qzeros"), 'Missing key.*"qzeros"'),
        (lambda state: state.update(weight=torch.zeros(1)), 'Unexpected key.*"weight"'),
        (lambda state: state.update(scales=state["scales"][1:]), r"scales: expected shape \[4, 24"),
        (lambda state: state["scales"].fill_(torch.inf), "scales: expected finite numbers"),
        (lambda state: state.update(g_idx=state["g_idx"] + 1), "g_idx: expected groups from"),
    ],
)
def test_refuses_a_state_that_does_not_fit(load, edit, message):
    layer = random_layer()
    linear, state = load(layer), stored(oracle.gptq_v2, layer)
    edit(state)
    with pytest.raises(RuntimeError, match=message):
        linear.load_state_dict(state)
    assert_holds(linear, layer)
