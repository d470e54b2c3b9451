"""Rotations alone, and the checkpoints that have them."""

import zlib

import numpy as np
import pytest
import torch

import oracle
import quant_opt
from formats import ROWS, givens_rotation, run_each
from oracle import assert_close, export, random_input, random_layer, save, to_float64
from oracle_ops import hadamard, random_givens
from quant_opt import load_linears, ops
from test_checkpoint import assert_loads, assert_refused

F16, BF16, F32 = torch.float16, torch.bfloat16, torch.float32

# CRC-32 of each matrix in gptqmodel 7.3.4, as rows of int8.
CHECKSUMS = {
    12: 0x199D9CF8,
    20: 0x2EC98718,
    28: 0x4FAEC5DE,
    36: 0xFAA1A998,
    40: 0x106A8AC2,
    52: 0x873DFE2F,
    60: 0x0F8F28D4,
    108: 0xD6EA8D33,
    140: 0x9F729054,
    156: 0x8186E966,
    172: 0x51A9EA1A,
}


@pytest.mark.parametrize("order", CHECKSUMS)
def test_hadamard_matrices_are_gptqmodels(order, device):
    matrix = to_float64(ops.rotate_hadamard(torch.eye(order, device=device))).T * order**0.5
    signs = np.sign(matrix).astype(np.int8)
    np.testing.assert_allclose(matrix, signs, rtol=1e-6)
    assert zlib.crc32(signs.tobytes()) == CHECKSUMS[order]

    x = random_input((3, 8 * order if order != 20 else order), F16, device)
    assert_close(ops.rotate_hadamard(x), hadamard(to_float64(x), factor=signs))


@pytest.mark.parametrize(
    ("dtype", "width", "block"),
    [
        (F16, 14336, None),
        (BF16, 4096, None),
        (F16, 384, 128),
        (BF16, 96, 32),
        (F32, 144, 48),
        (F16, 6, 2),
    ],
    ids=str,
)
def test_rotate_hadamard(dtype, width, block, device):
    for rows in 0, *ROWS:
        x = random_input((rows, width), dtype, device, rows)
        assert_close(ops.rotate_hadamard(x, block), hadamard(to_float64(x), block))


def test_hadamard_sums_beyond_f16_are_scaled_before_they_narrow(device):
    x = torch.full((2, 4096), 1000.0, dtype=F16, device=device)
    assert_close(ops.rotate_hadamard(x), hadamard(to_float64(x)))


@pytest.mark.parametrize(
    ("dtype", "width", "group_size", "rounds"),
    [
        (F16, 1152, 128, 8),
        (BF16, 192, 64, 1),
        (F16, 96, 32, 16),
        (BF16, 48, 16, 3),
        (F32, 512, 256, 2),
    ],
    ids=str,
)
def test_rotate_givens(dtype, width, group_size, rounds, ops_device):
    expected = random_givens(width, group_size, rounds)
    rotation = givens_rotation(expected)
    for rows in 0, *ROWS:
        x = random_input((rows, width), dtype, ops_device, rows)
        assert_close(ops.rotate_givens(x, rotation), expected(to_float64(x)))


def test_rotations_of_slices_into_themselves(device):
    givens = random_givens(128)
    for rotate, expected in [
        (lambda x: ops.rotate_givens(x, givens_rotation(givens).to(device), x), givens),
        (lambda x: ops.rotate_hadamard(x, out=x), hadamard),
    ]:
        x = random_input((2, 3, 256), F16, device)[..., 128:]
        values = expected(to_float64(x))
        assert rotate(x) is x
        assert_close(x, values)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.rotate_hadamard(x[:, :88]), "^expected .*power of two.*88"),
        (lambda x: ops.rotate_hadamard(x, 64), "^expected .*64"),
        (lambda x: ops.rotate_hadamard(x, 0), "block"),
        (
            lambda x: ops.rotate_givens(x, givens_rotation(random_givens(128))),
            r"pairs: expected shape \[8, 96\], got \[8, 128\]",
        ),
    ],
)
def test_bad_sizes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(torch.ones(2, 96))


def paroquant(layer, givens, module="proj", prefix=None):
    keys = {"bits": 4, "group_size": layer.group_size, "krot": len(givens.pairs)}
    tables = {"pairs": givens.pairs, "theta": givens.angles, "channel_scales": givens.scales}
    tensors = export(oracle.awq_gemm, layer, module)[1]
    tensors |= {f"{prefix or module + '.'}{name}": table for name, table in tables.items()}
    return {"quant_method": "paroquant", **keys}, tensors


def assert_rotates(linear, layer, rotate, device="cpu", target=None, rows=(3,)):
    inputs = [random_input((count, len(layer.codes)), F16, device, count) for count in rows]
    for x, y in zip(inputs, run_each(linear, inputs, target), strict=True):
        bias = 0 if layer.bias is None else layer.bias
        assert_close(y, rotate(to_float64(x)) @ layer.weight + bias, chained=True)


@pytest.mark.parametrize(("group_size", "rounds"), [(128, 8), (64, 3)])
def test_paroquant_checkpoints(tmp_path, group_size, rounds, backend):
    layer = random_layer(384, 72, group_size, bias=True)
    givens = random_givens(384, group_size, rounds)
    linears = assert_loads(save(tmp_path, *paroquant(layer, givens)), proj=layer)
    assert_rotates(linears["proj"], layer, givens, *backend, rows=(1, 130) if rounds == 8 else (7,))


def test_paroquant_experts_share_rotations(tmp_path):
    layer, tensors = random_layer(128, 128, 128), {}
    shared = {"gate_up": random_givens(128, seed=1), "down": random_givens(128, seed=2)}
    owners = {"gate": "gate_up", "up": "gate_up", "down": "down"}
    modules = {f"mlp.experts.{i}.{p}_proj": owners[p] for i in (0, 11) for p in owners}
    for module, owner in modules.items():
        config, own = paroquant(layer, shared[owner], module, f"mlp.experts.{owner}_weight_")
        tensors |= own
    linears = assert_loads(save(tmp_path, config, tensors), **dict.fromkeys(modules, layer))
    for module, owner in modules.items():
        assert_rotates(linears[module], layer, shared[owner])

    del tensors["mlp.experts.down_weight_theta"]
    assert_refused(save(tmp_path, config, tensors), "mlp.experts.down_weight_theta: missing")


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("pairs", 128, "expected places in a group, from 0 to 127, got 128 at [2, 70]"),
        ("pairs", -1, "expected places in a group, from 0 to 127, got -1 at [2, 70]"),
        ("pairs", 71, "expected a permutation of each group of 128, with no place named twice"),
        ("theta", np.nan, "expected finite numbers, got nan at [2, 70]"),
    ],
)
def test_bad_rotations_are_refused(tmp_path, name, value, message):
    givens = random_givens(256)
    givens.pairs[2] = np.arange(256) % 128
    config, tensors = paroquant(random_layer(256, 24, 128), givens)
    tensors[f"proj.{name}"][2, 70] = value
    assert_refused(save(tmp_path, config, tensors), f"proj.{name}: {message}")


@pytest.mark.parametrize("name", ["proj.pairs", "proj.theta", "proj.channel_scales"])
def test_rotations_that_do_not_fit_are_refused(tmp_path, name):
    config, tensors = paroquant(random_layer(256, 24, 128), random_givens(256))
    table = tensors.pop(name)
    assert_refused(save(tmp_path, config, tensors), f"{name}: missing")
    for damaged in table[:, :-2], np.tile(table, (2, 1)), np.float64(table):
        assert_refused(save(tmp_path, config, tensors | {name: damaged}), f"{name}: expected")


def test_a_short_last_group_cannot_be_rotated(tmp_path):
    save(tmp_path, *paroquant(random_layer(192, 24, 128), random_givens(192, 64)))
    assert_refused(tmp_path, "proj.pairs: expected whole groups of an even size, got 192 in")


@pytest.mark.parametrize(("kind", "width"), [("hadamard", 448), ("random", 256)])
def test_rotated_gptq_checkpoints(tmp_path, kind, width, device):
    layer = random_layer(width, 72, 64, order="shuffled" if kind == "random" else None)
    config, tensors = export(oracle.gptqmodel_v1, layer, "mlp.down_proj")
    tensors |= export(oracle.gptqmodel_v1, layer, "self_attn.o_proj")[1]
    save(tmp_path, config | {"rotation": kind}, tensors)
    linears = assert_loads(tmp_path, **{"mlp.down_proj": layer, "self_attn.o_proj": layer})
    assert_rotates(linears["mlp.down_proj"], layer, hadamard, device, rows=(1, 33))
    assert_rotates(linears["self_attn.o_proj"], layer, lambda x: x)


def test_a_width_without_a_hadamard_matrix_is_refused(tmp_path):
    config, tensors = export(oracle.gptq_v2, random_layer(352), "mlp.down_proj")
    weight = load_linears(save(tmp_path, config, tensors))["mlp.down_proj"].quantized
    with pytest.raises(ValueError, match=r"rotation: cannot rotate 352 inputs: .*power of two"):
        quant_opt.Linear(weight, rotation=quant_opt.HadamardRotation())
    save(tmp_path, config | {"rotation": "hadamard"}, tensors)
    assert_refused(tmp_path, "mlp.down_proj.qweight: cannot rotate 352 inputs: expected")
