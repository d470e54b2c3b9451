"""Whichever tensor, key or byte is damaged, a checkpoint is refused by name or keeps its values."""

import copy
import json
import random

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import oracle
import oracle_ops
from formats import FORMATS
from quant_opt import CheckpointError, load_linears

K, N = 256, 24


def paroquant(layer):
    givens = oracle_ops.random_givens(K, rounds=2)
    tables = {"pairs": givens.pairs, "theta": givens.angles, "channel_scales": givens.scales}
    config = {"quant_method": "paroquant", "bits": 4, "group_size": 128, "krot": 2}
    return config, oracle.awq_gemm(layer)[1] | tables


def autoround(layer):
    keys = {"bits": 8, "group_size": 64, "sym": False, "data_type": "int", "act_bits": 16}
    keys |= {"packing_format": "auto_round:auto_gptq", "extra_config": {"pr.*": {"bits": 4}}}
    return {"quant_method": "auto-round", **keys}, oracle.gptq_v1(layer)[1]


def dynamic(layer):
    config, tensors = oracle.gptq_v2(layer)
    overrides = {"-:other": {}, "+:pr.*": {"bits": 4, "group_size": 64}}
    return config | {"bits": 8, "dynamic": overrides}, tensors


def static_int8(layer):
    config, tensors = oracle.int_quantized(layer)
    inputs = {"num_bits": 8, "type": "int", "symmetric": False, "strategy": "tensor"}
    config["config_groups"]["group_0"]["input_activations"] = inputs | {"dynamic": False}
    return config, tensors | {"input_scale": np.float32([0.1]), "input_zero_point": np.int8([3])}


def static_fp8(layer):
    config, tensors = oracle.block_fp8(layer)
    return config | {"activation_scheme": "static"}, tensors | {"input_scale": np.float32(0.1)}


# A format's layers, and a writer if it is not that format's own.
CASES = {name: (name, None) for name in FORMATS} | {
    "paroquant": ("awq-gemm", paroquant),
    "auto-round": ("gptq4", autoround),
    "dynamic": ("gptq4", dynamic),
    "static-int8": ("int8-channel", static_int8),
    "static-fp8": ("fp8-block", static_fp8),
}


class Checkpoint:
    def __init__(self, folder, case):
        name, writer = CASES[case]
        self.folder, self.rng = folder, random.Random(case)
        self.layer = FORMATS[name].make(K, N, bias=True)
        self.config, self.tensors = oracle.export(writer or FORMATS[name].writer, self.layer)
        oracle.save(folder, self.config, self.tensors)
        self.activations = load_linears(folder)["proj"].activations

    def refusal(self):
        """The error's text, or None for a checkpoint that loads, as `self.linear`."""
        try:
            self.linear = load_linears(self.folder)["proj"]
        except CheckpointError as error:
            return "\n".join([str(error), *getattr(error, "__notes__", [])])
        return None

    def has_its_values(self):
        """Only a whole model tells that a layer has gained or lost some of its last inputs."""
        actual, expected = self.linear.dequantize(torch.float32).numpy(), self.layer.weight.T
        k = min(actual.shape[1], K)
        return len(actual) == N and np.allclose(actual[:, :k], expected[:, :k], 2**-22, 0)

    def has_its_activations(self):
        schemes = [each and each.scheme for each in (self.linear.activations, self.activations)]
        return schemes[0] == schemes[1]


@pytest.fixture(params=CASES)
def checkpoint(request, tmp_path):
    return Checkpoint(tmp_path, request.param)


def damaged_tensors(name, tensor, rng):
    """Each with whether it must be refused, rather than harmless in some formats."""
    yield None, not name.endswith(("bias", ".g_idx"))
    for axis, size in enumerate(tensor.shape):
        yield tensor.narrow(axis, 0, size - 1), False
        yield torch.cat([tensor, tensor.narrow(axis, 0, 1)], axis), False
    yield tensor.expand(2, 1, *tensor.shape), True
    opposite = torch.int32 if tensor.is_floating_point() else torch.float8_e5m2
    for dtype in opposite, torch.float64, torch.bool, torch.uint16, torch.complex64:
        yield tensor.float().to(dtype), True

    values = []
    if tensor.is_floating_point():
        values = [np.nan] if tensor.element_size() == 1 else [np.nan, np.inf, -np.inf]
    elif name.endswith(("g_idx", "pairs", "shape", "nbits", "axis")):
        values = [2**15 - 1, -(2**15)]
    for value in values:
        changed = tensor.clone()
        changed.view(-1)[rng.randrange(tensor.numel())] = value
        yield changed, False


def test_each_tensor(checkpoint):
    for name, tensor in checkpoint.tensors.items():
        for damaged, is_fatal in damaged_tensors(name, tensor, checkpoint.rng):
            tensors = checkpoint.tensors | {name: damaged}
            kept = {key: t.contiguous() for key, t in tensors.items() if t is not None}
            save_file(kept, checkpoint.folder / "model.safetensors")
            if (message := checkpoint.refusal()) is not None:
                assert message.startswith("proj.")
                field = name.removeprefix("proj.")
                assert message.startswith(f"{name}: ") or f"{field} {[*damaged.shape]}" in message
            else:
                assert not is_fatal, (name, damaged)
                assert checkpoint.has_its_values(), (name, damaged)
                assert checkpoint.linear(torch.ones(checkpoint.linear.in_features)).isfinite().all()


def paths(value, path=()):
    """Every place in a JSON value."""
    items = value.items() if isinstance(value, dict) else []
    for key, item in enumerate(value) if isinstance(value, list) else items:
        yield (*path, key)
        yield from paths(item, (*path, key))


ABSENT = object()
# Nothing in the tensors can stand in for these, and a checkpoint without them is a sound one.
LABELS = {"checkpoint_format", "meta", "quantizer", "activation_scheme", "input_activations"}


def test_each_key(checkpoint):
    clean = json.loads(json.dumps(checkpoint.config))
    for *parents, last in paths(clean):
        key = next(step for step in reversed([*parents, last]) if isinstance(step, str))
        for value in ABSENT, None, "text", [[1]], {"a": 1}, 1.5, np.nan, True, 0, -7, 10**30:
            owner = config = copy.deepcopy(clean)
            for step in parents:
                owner = owner[step]
            is_mistyped = type(value) is not type(owner[last]) and value not in (ABSENT, None)
            is_mistyped &= (last, value) != ("quantizer", "text")  # One name needs no list.
            owner[last] = value
            if value is ABSENT:
                del owner[last]
            text = json.dumps({"quantization_config": config})
            (checkpoint.folder / "config.json").write_text(text)
            if (message := checkpoint.refusal()) is not None:
                # A value that could be right is found out by the tensors that do not fit it.
                assert f"{key}: " in message or not is_mistyped, (key, value)
                assert key in message or "config.json" in message, (key, value)
            elif is_mistyped or key not in LABELS:
                assert checkpoint.has_its_values(), (key, value)
                assert checkpoint.has_its_activations(), (key, value)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_files_that_end_early_or_have_a_wrong_byte(tmp_path, name):
    checkpoint, file = Checkpoint(tmp_path, "packed4-act-order"), tmp_path / name
    whole, rng = file.read_bytes(), checkpoint.rng
    header = len(whole) if name == "config.json" else 8 + int.from_bytes(whole[:8], "little")
    for size in 0, 1, header - 1, len(whole) - 1, *rng.sample(range(len(whole)), 20):
        file.unlink()
        file.write_bytes(whole[:size])
        assert checkpoint.refusal().startswith(str(file))
    for at in rng.sample(range(header), 200):
        file.unlink()
        file.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << rng.randrange(8)]) + whole[at + 1 :])
        assert checkpoint.refusal() or checkpoint.has_its_values(), at


def test_a_layer_past_the_compilers_limits_is_refused_at_load(tmp_path):
    config, tensors = oracle.export(paroquant, FORMATS["awq-gemm"].make(K, N))
    tensors |= {name: tensors[name].repeat(129, 1) for name in ("proj.pairs", "proj.theta")}
    with pytest.raises(CheckpointError, match=r"^proj: .*64.*258"):
        load_linears(oracle.save(tmp_path, config | {"krot": 258}, tensors))
