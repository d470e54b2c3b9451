"""Quantized layers in NumPy and float64, and their checkpoints. Shares no code with quant_opt."""

import json
from dataclasses import dataclass

import numpy as np
import torch
from safetensors.torch import save_file

TOLERANCES = {torch.float16: 1e-3, torch.bfloat16: 8e-3, torch.float32: 1e-5}
AWQ_ORDER = [0, 2, 4, 6, 1, 3, 5, 7]


def _floats(exponent_bits, fraction_bits):
    """The value of each bit pattern of a float with a sign and subnormals."""
    exponent, fraction = np.divmod(
        np.arange(2 ** (exponent_bits + fraction_bits)), 2**fraction_bits
    )
    significand = (exponent > 0) + fraction / 2**fraction_bits
    magnitudes = significand * 2.0 ** (np.maximum(exponent, 1) + 1 - 2 ** (exponent_bits - 1))
    return np.concatenate([magnitudes, -magnitudes])


E2M1 = _floats(2, 1)
E4M3 = np.where(np.arange(256) % 128 == 127, np.nan, _floats(4, 3))
E8M0 = np.append(2.0 ** np.arange(-127, 128), np.nan)


@dataclass
class Layer:
    codes: np.ndarray  # [K, N]
    zeros: np.ndarray  # [G, N], integers or floats
    scales: np.ndarray  # [G, N]
    group_size: int
    bias: np.ndarray | None = None
    bits: int = 4
    g_idx: np.ndarray | None = None

    @property
    def groups(self):
        if self.g_idx is not None:
            return self.g_idx
        k = len(self.codes)
        return np.arange(k) // (k if self.group_size == -1 else self.group_size)

    @property
    def weight(self):
        """[K, N]"""
        steps = self.codes.astype(np.float64) - self.zeros[self.groups]
        return steps * self.scales[self.groups]


@dataclass
class FloatLayer:
    codes: np.ndarray  # [N, K], the bits of E2M1 or E4M3 values
    scales: np.ndarray  # One for each block: floats, or bytes that index `scale_values`
    block: tuple[int, int]  # -1 is the whole axis
    bits: int
    scale_values: np.ndarray | None = None
    factor: float = 1.0
    bias: np.ndarray | None = None

    @property
    def weight(self):
        """[K, N]"""
        scales = self.scales if self.scale_values is None else self.scale_values[self.scales]
        rows, columns = (
            np.arange(size) // (size if step == -1 else step)
            for size, step in zip(self.codes.shape, self.block, strict=True)
        )
        values = (E2M1 if self.bits == 4 else E4M3)[self.codes]
        return (values * scales[np.ix_(rows, columns)] * self.factor).T


def _count_blocks(size, step):
    return 1 if step == -1 else -(-size // step)


def _random_bias(rng, n, wanted):
    return rng.normal(size=n).astype(np.float16) if wanted else None


def random_layer(k=128, n=24, group_size=32, zeros=None, bias=False, seed=0, bits=4, order=None):
    """A layer whose zero points are "float", or lie in the closed range `zeros`.

    `order` makes a group index: "shuffled", "negative" (also shuffled) or "uneven".
    """
    rng = np.random.default_rng(seed)
    grid = _count_blocks(k, group_size), n
    top = 2**bits - 1
    signs = rng.choice([-1, 1], grid)
    layer = Layer(
        codes=rng.integers(0, top + 1, (k, n)),
        zeros=rng.uniform(0, top, grid).astype(np.float16)
        if zeros == "float"
        else rng.integers(*(zeros or (1, top)), grid, endpoint=True),
        scales=(signs * rng.uniform(0.002, 0.02, grid)).astype(np.float16),
        group_size=group_size,
        bias=_random_bias(rng, n, bias),
        bits=bits,
    )
    if order:
        layer.g_idx = (
            rng.integers(0, grid[0], k) if order == "uneven" else rng.permutation(layer.groups)
        )
    if order == "negative":
        layer.g_idx -= grid[0] * rng.integers(0, 2, k)
    return layer


def random_nvfp4(k=128, n=24, bias=False, seed=0):
    rng = np.random.default_rng(seed)
    scales = rng.integers(0x50, 0x7F, (n, _count_blocks(k, 16)), np.uint8)
    codes, factor = rng.integers(0, 16, (n, k)), float(np.float32(rng.uniform(2e-5, 2e-4)))
    return FloatLayer(codes, scales, (1, 16), 4, E4M3, factor, _random_bias(rng, n, bias))


def random_mxfp4(k=128, n=24, bias=False, seed=0):
    rng = np.random.default_rng(seed)
    scales = rng.integers(118, 124, (n, _count_blocks(k, 32)), np.uint8)
    codes = rng.integers(0, 16, (n, k))
    return FloatLayer(codes, scales, (1, 32), 4, E8M0, bias=_random_bias(rng, n, bias))


def random_fp8(k=128, n=24, block=(128, 128), scale=np.float32, bias=False, seed=0):
    """Scales are of the type `scale`, where uint8 is E8M0. As usual, many are subnormal in f16."""
    rng = np.random.default_rng(seed)
    grid = _count_blocks(n, block[0]), _count_blocks(k, block[1])
    codes = rng.choice(np.flatnonzero(~np.isnan(E4M3)), (n, k))
    powers = scale == np.uint8
    scales = rng.integers(110, 116, grid) if powers else 10 ** rng.uniform(-5, -3.5, grid)
    values = E8M0 if powers else None
    return FloatLayer(
        codes, scales.astype(scale), block, 8, values, bias=_random_bias(rng, n, bias)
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
    assert (y.dtype, y.device) == (x.dtype, x.device)
    assert_close(y, expected)


def assert_close(y, expected, chained=False):
    """`chained` allows for the rounding of several ops' results on the way, not just one's."""
    assert y.shape == expected.shape
    if expected.size:
        actual, tolerance = to_float64(y), TOLERANCES[y.dtype] * (2 if chained else 1)
        error, label = relative_error(actual, expected), f"{y.dtype} {list(y.shape)}"
        assert error < tolerance, f"{label}: relative error {error}"
        # The norm of a large output would hide a few wrong elements.
        worst = np.abs(actual - expected).max() / np.abs(expected).max()
        assert worst < 2 * tolerance, f"{label}: worst error {worst}"


def pack(values, word="int32", order=None, bits=4):
    """ORs each row's values into words, `bits` apart. A value of -1 fills the rest of its word."""
    width, count = 8 * np.dtype(word).itemsize, values.shape[1]
    words = np.zeros((len(values), -(-count * bits // width)), np.int64)
    for i in range(count):
        place = i - i % 8 + order.index(i % 8) if order else i
        at, shift = divmod(place * bits, width)
        value = values[:, i].astype(np.int64)
        words[:, at] |= value << shift
        if shift + bits > width:
            words[:, at + 1] |= value % 2**bits >> (width - shift)
    return words.astype(word)


def unpack(words, order=range(8)):
    """The values in each row of 32-bit words."""
    values = np.empty((len(words), 8 * words.shape[1]), np.int64)
    for lane, element in enumerate(order):
        values[:, element::8] = (words >> 4 * lane) & 15
    return values


def _gptq(layer, qzeros, **keys):
    word, reordered = qzeros.dtype.name, layer.g_idx is not None
    config = {"quant_method": "gptq", "sym": False, "desc_act": reordered, "pack_dtype": word}
    qweight, g_idx = pack(layer.codes.T, word, bits=layer.bits).T, layer.groups.astype(np.int32)
    tensors = {"qweight": qweight, "qzeros": qzeros, "scales": layer.scales, "g_idx": g_idx}
    return config | {"bits": layer.bits, "group_size": layer.group_size} | keys, tensors


def gptq_v2(layer, word="int32"):
    return _gptq(layer, pack(layer.zeros, word, bits=layer.bits), checkpoint_format="gptq_v2")


def gptq_v1(layer, word="int32"):
    """As AutoGPTQ writes it."""
    return _gptq(layer, pack(layer.zeros - 1, word, bits=layer.bits))


def gptqmodel_v1(layer, word="int32", version="4.2.5"):
    qzeros = pack(layer.zeros, word, bits=layer.bits)
    if layer.bits != 3:
        qzeros -= pack(np.ones((1, 16), int), word, bits=layer.bits)[0, 0]
    elif version < "7":
        qzeros -= np.resize([0x24924924, 0x92492492, 0x49249249], qzeros.shape[1]).astype(word)
    else:
        qzeros = pack((layer.zeros - 1) % 8, word, bits=3)
    meta = {"quantizer": [f"gptqmodel:{version}"]}
    return _gptq(layer, qzeros, checkpoint_format="gptq", meta=meta)


def _awq(layer, version):
    keys = {"version": version, "bits": 4, "group_size": layer.group_size}
    return {"quant_method": "awq", "zero_point": True, **keys}


def awq_gemm(layer):
    qweight, qzeros = pack(layer.codes, order=AWQ_ORDER), pack(layer.zeros, order=AWQ_ORDER)
    return _awq(layer, "gemm"), {"qweight": qweight, "qzeros": qzeros, "scales": layer.scales}


def awq_gemv(layer):
    padding = [(0, 0), (0, -len(layer.scales) % {32: 32, 64: 16}.get(layer.group_size, 8))]
    qzeros, scales = pack(np.pad(layer.zeros.T, padding)), np.pad(layer.scales.T, padding)
    return _awq(layer, "gemv"), {"qweight": pack(layer.codes.T), "qzeros": qzeros, "scales": scales}


def hqq(layer):
    k, n = layer.codes.shape
    rows = layer.codes.T.reshape(-1, layer.group_size)
    lanes, word = (10, np.int32) if layer.bits == 3 else (8 // layer.bits, np.uint8)
    words = 0
    for run in np.split(np.pad(rows, [(0, -len(rows) % lanes), (0, 0)]), lanes):
        words = words << layer.bits | run
    settings = {"nbits": layer.bits, "axis": 1, "shape": [n, k]}
    return {"quant_method": "hqq"}, {
        "W_q": words.astype(word),
        "scale": layer.scales.T.reshape(-1, 1),
        "zero": layer.zeros.T.reshape(-1, 1),
        **{name: np.array(value) for name, value in settings.items()},
    }


def _compressed(name, block, version="0.12.2", **weights):
    strategies = {(-1, -1): {"strategy": "tensor"}, (1, -1): {"strategy": "channel"}}
    if block[0] == 1:
        strategies.setdefault(block, {"strategy": "group", "group_size": block[1]})
    weights = strategies.get(block, {"strategy": "block", "block_structure": block}) | weights
    return {
        "quant_method": "compressed-tensors",
        "format": name,
        "version": version,
        "config_groups": {"group_0": {"targets": ["Linear"], "weights": weights}},
        "ignore": ["lm_head"],
        "transform_config": {},
    }


def _compressed_integers(layer, name, tensors, zero_point, **keys):
    symmetric = bool((layer.zeros == 2 ** (layer.bits - 1)).all())
    tensors["weight_scale"] = layer.scales.T
    if not symmetric:
        tensors["weight_zero_point"] = zero_point
    if layer.g_idx is not None:
        tensors["weight_g_idx"], keys["actorder"] = layer.g_idx.astype(np.int32), "group"
    keys |= {"type": "int", "num_bits": layer.bits, "symmetric": symmetric}
    return _compressed(name, (1, layer.group_size), **keys), tensors


def _signed(values, bits):
    return (values.T - 2 ** (bits - 1)).astype(np.int8)


def pack_quantized(layer, version="0.12.2"):
    tensors = {
        "weight_packed": pack(layer.codes.T, bits=layer.bits),
        "weight_shape": np.array(layer.codes.T.shape),
    }
    zero_point = pack(layer.zeros, bits=layer.bits).T
    if version == "0.9.2":
        zero_point = _signed(layer.zeros, layer.bits)
    return _compressed_integers(layer, "pack-quantized", tensors, zero_point, version=version)


def int_quantized(layer):
    tensors, zero_point = {"weight": _signed(layer.codes, 8)}, _signed(layer.zeros, 8)
    return _compressed_integers(layer, "int-quantized", tensors, zero_point)


def as_e4m3(bits):
    return torch.from_numpy(bits.astype(np.uint8)).view(torch.float8_e4m3fn)


def modelopt(layer):
    return {"quant_method": "modelopt", "quant_algo": "NVFP4"}, {
        "weight": pack(layer.codes, "uint8"),
        "weight_scale": as_e4m3(layer.scales),
        "weight_scale_2": np.array(layer.factor, np.float32),
    }


def nvfp4_pack_quantized(layer):
    keys = {"type": "float", "num_bits": 4, "strategy": "tensor_group"}
    return _compressed("nvfp4-pack-quantized", layer.block, **keys), {
        "weight_packed": pack(layer.codes, "uint8"),
        "weight_scale": as_e4m3(layer.scales),
        "weight_global_scale": np.array([1 / layer.factor], np.float32),
    }


def mxfp4_pack_quantized(layer):
    config = _compressed("mxfp4-pack-quantized", layer.block, type="float", num_bits=4)
    return config, {"weight_packed": pack(layer.codes, "uint8"), "weight_scale": layer.scales}


def float_quantized(layer):
    scales = layer.scales[0] if layer.block == (-1, -1) else layer.scales
    config = _compressed("float-quantized", layer.block, type="float", num_bits=8)
    return config, {"weight": as_e4m3(layer.codes), "weight_scale": scales}


def block_fp8(layer):
    config = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": layer.block}
    return config, {"weight": as_e4m3(layer.codes), "weight_scale_inv": layer.scales}


def export(writer, layer, module="proj", **options):
    """The config and the named torch tensors that `writer` makes of a layer."""
    config, tensors = writer(layer, **options)
    if layer.bias is not None:
        tensors["bias"] = layer.bias
    return config, {f"{module}.{name}": _to_torch(tensor) for name, tensor in tensors.items()}


def _to_torch(tensor):
    return torch.as_tensor(tensor).clone(memory_format=torch.contiguous_format)


def save(folder, config, tensors):
    (folder / "config.json").write_text(json.dumps({"quantization_config": config}))
    save_file({name: _to_torch(t) for name, t in tensors.items()}, folder / "model.safetensors")
    return folder
