"""auto-round's own format, with the keys that its release 0.16 writes."""

import numpy as np
import pytest
import torch

import oracle
from oracle import export, random_layer, save
from quant_opt import Scheme
from test_checkpoint import assert_loads, assert_refused

INTEGERS = {"quant_method": "auto-round", "bits": 4, "group_size": 32, "sym": False}


@pytest.mark.parametrize(
    ("keys", "writer"),
    [
        ({"packing_format": "auto_round:auto_gptq"}, oracle.gptq_v1),
        ({"packing_format": "auto_round"}, oracle.gptq_v2),
        ({"packing_format": "auto_round:auto_awq"}, oracle.awq_gemm),
        ({"backend": "auto_round:gptq"}, oracle.gptq_v1),
    ],
)
def test_packings(tmp_path, keys, writer):
    layer = random_layer()
    assert_loads(save(tmp_path, INTEGERS | keys, export(writer, layer)[1]), proj=layer)


def test_overrides_go_by_name_then_pattern(tmp_path):
    layers = {
        "layers.0.k_proj": random_layer(bits=8),
        "layers.1.k_proj": random_layer(bits=2, group_size=64),
        "layers.1.gate_proj": random_layer(),
    }
    tensors = {"layers.1.gate.weight": np.ones((2, 128), np.float16)}
    for name, layer in layers.items():
        tensors |= export(oracle.gptq_v1, layer, name)[1]
    extra = {
        ".*k_proj.*": {"bits": 8, "group_size": None},
        "layers.1.gate": {"bits": 16},
        "layers.1.k_proj": {"bits": 2, "group_size": 64},
    }
    assert_loads(save(tmp_path, INTEGERS | {"extra_config": extra}, tensors), **layers)


@pytest.mark.parametrize(
    ("keys", "writer", "layer", "scheme"),
    [
        (("mx_fp", 4, 32), oracle.mxfp4_pack_quantized, oracle.random_mxfp4(), Scheme.mxfp4()),
        (
            ("nv_fp", 4, 16),
            oracle.nvfp4_pack_quantized,
            oracle.random_nvfp4(),
            Scheme.nvfp4(divide=True),
        ),
        (
            ("mx_fp", 8, 32),
            oracle.float_quantized,
            oracle.random_fp8(block=(1, 32), scale=np.uint8),
            Scheme.fp8((1, 32), torch.float8_e8m0fnu),
        ),
        (("fp", 8, -1), oracle.float_quantized, oracle.random_fp8(block=(1, -1)), Scheme.fp8()),
        (("fp", 8, [128, 128]), oracle.block_fp8, oracle.random_fp8(256), Scheme.fp8((1, 128))),
    ],
)
def test_floats(tmp_path, keys, writer, layer, scheme):
    config = dict(zip(["data_type", "bits", "group_size"], keys, strict=True))
    config |= {"quant_method": "auto-round", "activation_scheme": "dynamic"}
    tensors = export(writer, layer)[1] | {"proj.input_global_scale": np.float32([3])}
    assert assert_loads(save(tmp_path, config, tensors), proj=layer)["proj"].activations is None
    save(tmp_path, config | {"act_bits": config["bits"]}, tensors)
    assert assert_loads(tmp_path, proj=layer)["proj"].activations.scheme == scheme


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"packing_format": "mlx"}, 'packing_format: expected "auto_round" or'),
        ({"data_type": "mx_int"}, 'data_type: expected "int" or'),
        ({"rotation_config": {"block_size": 32}}, "rotation_config: expected nothing"),
        ({"act_bits": 8}, "act_bits: expected 16"),
        ({"extra_config": {"proj": {"bits": 5}}}, "extra_config: proj: bits: expected 2 or"),
        ({"extra_config": {"(": {}}}, "extra_config: (: bad pattern"),
    ],
)
def test_bad_keys_are_refused(tmp_path, keys, message):
    save(tmp_path, INTEGERS | keys, export(oracle.gptq_v1, random_layer())[1])
    assert_refused(tmp_path, message)
