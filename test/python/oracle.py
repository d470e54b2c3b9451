"""Quantized layers in NumPy and float64, and their checkpoints. Shares no code with quant_opt."""

import json
from dataclasses import dataclass

import numpy as np
import torch
from safetensors.numpy import save_file

TOLERANCES = {torch.float16: 1e-3, torch.bfloat16: 8e-3, torch.float32: 1e-5}
AWQ_ORDER = [0, 2, 4, 6, 1, 3, 5, 7]


@dataclass
class Layer:
    codes: np.ndarray  # [K, N]
    zeros: np.ndarray  # [G, N]
    scales: np.ndarray  # [G, N]
    group_size: int
    bias: np.ndarray | None = None

    @property
    def groups(self):
        k = len(self.codes)
        return np.arange(k) // (k if self.group_size == -1 else self.group_size)

    @property
    def weight(self):
        """[K, N]"""
        return (self.codes - self.zeros[self.groups]) * self.scales[self.groups].astype(np.float64)


def random_layer(k=128, n=24, group_size=32, zeros=(1, 15), bias=False, seed=0):
    """A layer whose zero points lie in the closed range `zeros`."""
    rng = np.random.default_rng(seed)
    groups = 1 if group_size == -1 else -(-k // group_size)
    signs = rng.choice([-1, 1], (groups, n))
    return Layer(
        codes=rng.integers(0, 16, (k, n)),
        zeros=rng.integers(*zeros, (groups, n), endpoint=True),
        scales=(signs * rng.uniform(0.002, 0.02, (groups, n))).astype(np.float16),
        group_size=group_size,
        bias=rng.normal(size=n).astype(np.float16) if bias else None,
    )


def random_input(shape, dtype, device="cpu", seed=0):
    values = np.random.default_rng(seed).standard_normal(shape, np.float32)
    return torch.from_numpy(values).to(dtype).to(device)


def to_float64(tensor):
    return tensor.cpu().double().numpy()


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def assert_product(y, x, weight, bias=None):
    """Checks `y` against `x @ weight + bias`."""
    expected = to_float64(x) @ weight + (0 if bias is None else bias)
    assert (y.shape, y.dtype, y.device) == (expected.shape, x.dtype, x.device)
    if expected.size:
        actual, tolerance = to_float64(y), TOLERANCES[x.dtype]
        assert relative_error(actual, expected) < tolerance, f"input {list(x.shape)}"
        # The norm of a large output would hide a few wrong elements.
        worst = np.abs(actual - expected).max() / np.abs(expected).max()
        assert worst < 2 * tolerance, f"input {list(x.shape)}"


def pack(values, word="int32", order=None):
    """ORs each row's values into words, four bits apart. A value of -1 sets all higher bits."""
    lanes = 2 * np.dtype(word).itemsize
    values = np.pad(values, [(0, 0), (0, -values.shape[1] % lanes)])
    words = np.zeros((len(values), values.shape[1] // lanes), np.int64)
    for lane, element in enumerate(order or range(lanes)):
        words |= values[:, element::lanes] << 4 * lane
    return words.astype(word)


def unpack(words, order=range(8)):
    """The values in each row of 32-bit words."""
    values = np.empty((len(words), 8 * words.shape[1]), np.int64)
    for lane, element in enumerate(order):
        values[:, element::8] = (words >> 4 * lane) & 15
    return values


def _gptq(layer, qzeros, **keys):
    word = qzeros.dtype.name
    config = {"quant_method": "gptq", "sym": False, "desc_act": False, "pack_dtype": word, **keys}
    qweight, g_idx = pack(layer.codes.T, word).T, layer.groups.astype(np.int32)
    return config, {"qweight": qweight, "qzeros": qzeros, "scales": layer.scales, "g_idx": g_idx}


def gptq_v2(layer, word="int32"):
    return _gptq(layer, pack(layer.zeros, word), checkpoint_format="gptq_v2")


def gptq_v1(layer, word="int32"):
    """As AutoGPTQ writes it."""
    return _gptq(layer, pack(layer.zeros - 1, word))


def gptqmodel_v1(layer, word="int32"):
    qzeros = pack(layer.zeros, word) - pack(np.ones((1, 8), int), word)[0, 0]
    return _gptq(layer, qzeros, checkpoint_format="gptq", meta={"quantizer": ["gptqmodel:4.2.5"]})


def awq_gemm(layer):
    qweight, qzeros = pack(layer.codes, order=AWQ_ORDER), pack(layer.zeros, order=AWQ_ORDER)
    config = {"quant_method": "awq", "version": "gemm", "zero_point": True}
    return config, {"qweight": qweight, "qzeros": qzeros, "scales": layer.scales}


def awq_gemv(layer):
    padding = [(0, 0), (0, -len(layer.scales) % {32: 32, 64: 16}.get(layer.group_size, 8))]
    qzeros, scales = pack(np.pad(layer.zeros.T, padding)), np.pad(layer.scales.T, padding)
    config = {"quant_method": "awq", "version": "gemv", "zero_point": True}
    return config, {"qweight": pack(layer.codes.T), "qzeros": qzeros, "scales": scales}


def export(writer, layer, module="proj", **options):
    """The config and the named tensors that `writer` makes of a layer."""
    config, tensors = writer(layer, **options)
    if layer.bias is not None:
        tensors["bias"] = layer.bias
    config |= {"bits": 4, "group_size": layer.group_size}
    return config, {f"{module}.{name}": np.ascontiguousarray(t) for name, t in tensors.items()}


def save(folder, config, tensors):
    (folder / "config.json").write_text(json.dumps({"quantization_config": config}))
    save_file(tensors, folder / "model.safetensors")
    return folder
