"""Checkpoints load as their writers meant them, or are refused by name."""

import json
import re

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

import oracle
from oracle import export, random_layer, save
from quant_opt import CheckpointError, load_linears


def assert_loads(folder, **layers):
    linears = load_linears(folder)
    assert linears.keys() == layers.keys()
    for name, layer in layers.items():
        assert torch.equal(linears[name].dequantize(), torch.from_numpy(layer.weight.T).half())
    return linears


def assert_refused(folder, message):
    with pytest.raises(CheckpointError, match=re.escape(message)):
        load_linears(folder)


@pytest.mark.parametrize("word", ["int8", "int16", "int32"])
def test_gptqmodel_borrows_are_undone(tmp_path, word):
    layer = random_layer(n=21, zeros=(0, 2))
    assert_loads(save(tmp_path, *export(oracle.gptqmodel_v1, layer, word=word)), proj=layer)


@pytest.mark.parametrize("column", [0, 6, 16, 19])
def test_overwritten_zero_points_are_refused(tmp_path, column):
    layer = random_layer(n=21)
    layer.zeros[3, column] = 0
    save(tmp_path, *export(oracle.gptq_v1, layer))
    assert_refused(tmp_path, f"proj.qzeros: word [3, {column // 8}] is damaged")


def test_a_zero_point_of_0_in_a_last_lane_is_harmless(tmp_path):
    layer = random_layer(n=21)
    layer.zeros[1, [7, 20]] = 0
    assert_loads(save(tmp_path, *export(oracle.gptq_v1, layer)), proj=layer)


def test_v1_wraps_within_a_lane(tmp_path):
    layer = random_layer(n=21)
    layer.zeros[1, [2, 9]] = 0
    config, tensors = export(oracle.gptq_v1, layer)
    tensors["proj.qzeros"] = oracle.pack((layer.zeros - 1) % 16)
    assert_loads(save(tmp_path, config, tensors), proj=layer)


@pytest.mark.parametrize("writer", [oracle.gptq_v1, oracle.gptqmodel_v1, oracle.gptq_v2])
@pytest.mark.parametrize("label", ["gptq", "gptq_v2"])
def test_symmetric_layers_survive_a_wrong_label(tmp_path, writer, label):
    layer = random_layer(n=21, zeros=(8, 8))
    config, tensors = export(writer, layer)
    assert_loads(save(tmp_path, config | {"sym": True, "format": label}, tensors), proj=layer)


@pytest.mark.parametrize("zeros", [(7, 8), (9, 9), (3, 3)], ids=str)
def test_symmetric_layers_with_other_zero_points_are_refused(tmp_path, zeros):
    config, tensors = export(oracle.gptq_v2, random_layer(zeros=zeros))
    save(tmp_path, config | {"sym": True}, tensors)
    assert_refused(tmp_path, "proj.qzeros: expected zero points of 8 as sym is true")


@pytest.mark.parametrize("writer", [oracle.gptq_v1, oracle.awq_gemm, oracle.awq_gemv])
def test_equal_zero_points_need_no_tensor(tmp_path, writer):
    layer = random_layer(zeros=(5, 5))
    linears = assert_loads(save(tmp_path, *export(writer, layer)), proj=layer)
    assert linears["proj"].quantized.zeros is None


def test_dynamic_overrides_and_a_quantized_head(tmp_path):
    layers = {
        "model.q": random_layer(group_size=64),
        "model.k": random_layer(group_size=-1),
        "lm_head": random_layer(zeros=(8, 8)),
    }
    config, tensors = export(oracle.gptq_v2, layers["lm_head"], "lm_head")
    tensors |= export(oracle.gptq_v2, layers["model.q"], "model.q", word="int16")[1]
    tensors |= export(oracle.gptq_v2, layers["model.k"], "model.k")[1]
    tensors["model.v.weight"] = np.ones((24, 128), np.float16)
    dynamic = {
        r"+:.*\.q": {"group_size": 64, "sym": False, "pack_dtype": "int16"},
        "model": {"group_size": -1, "sym": False},
        "head": {"bits": 8},
        r"-:.*\.v": {},
    }
    config |= {"sym": True, "lm_head": True, "dynamic": dynamic}
    assert_loads(save(tmp_path, config, tensors), **layers)


@pytest.mark.parametrize(
    ("writer", "file", "keys"),
    [
        (oracle.gptq_v1, "quantize_config.json", {"bits": 4, "group_size": 32.0}),
        (oracle.awq_gemv, "quant_config.json", {"w_bit": 4, "q_group_size": 32, "version": "GEMV"}),
    ],
)
@pytest.mark.parametrize("model", [None, {}, {"quantization_config": {"bits": 8}}], ids=str)
def test_a_config_file_of_its_own_goes_first(tmp_path, writer, file, keys, model):
    layer = random_layer()
    save_file(export(writer, layer)[1], tmp_path / "model-4bit-32g.safetensors")
    (tmp_path / file).write_text(json.dumps(keys), encoding="utf-8-sig")
    if model is not None:
        (tmp_path / "config.json").write_text(json.dumps(model))
    assert_loads(tmp_path, proj=layer)


@pytest.mark.parametrize("desc_act", [False, True])
def test_only_act_order_needs_g_idx(tmp_path, desc_act):
    layer = random_layer()
    config, tensors = export(oracle.gptq_v2, layer)
    assert_loads(save(tmp_path, config | {"desc_act": desc_act}, tensors), proj=layer)
    del tensors["proj.g_idx"]
    save(tmp_path, config | {"desc_act": desc_act}, tensors)
    if desc_act:
        assert_refused(tmp_path, "proj.g_idx: missing")
    else:
        assert_loads(tmp_path, proj=layer)


@pytest.fixture
def sharded(tmp_path):
    """A layer with each tensor in its own file, beside a whole copy that the index omits."""
    layer = random_layer(bias=True)
    config, tensors = export(oracle.awq_gemm, layer)
    save(tmp_path, config, tensors)
    files = {name: f"part-{i}.safetensors" for i, name in enumerate(tensors)}
    for name, file in files.items():
        save_file({name: tensors[name]}, tmp_path / file)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    return layer


def test_shards(tmp_path, sharded):
    linears = assert_loads(tmp_path, proj=sharded)
    assert np.array_equal(linears["proj"].bias.numpy(), sharded.bias)


@pytest.mark.parametrize(
    ("file", "contents", "message"),
    [
        ("part-1.safetensors", None, "part-1.safetensors: cannot be read"),
        ("part-1.safetensors", b"version https://git-lfs", "part-1.safetensors: cannot be read"),
        ("model.safetensors.index.json", None, "proj.qweight: stored twice"),
        ("config.json", None, "not a quantized checkpoint"),
        ("config.json", b'{"a": ', "config.json: not valid JSON"),
        ("config.json", b"[]", "config.json: expected an object, got list"),
    ],
)
def test_damaged_files_are_refused(tmp_path, sharded, file, contents, message):
    (tmp_path / file).unlink()
    if contents:
        (tmp_path / file).write_bytes(contents)
    assert_refused(tmp_path, message)


def test_folders_without_layers_are_refused(tmp_path):
    assert_refused(tmp_path / "absent", "absent: no such folder")
    config, _ = export(oracle.gptq_v2, random_layer())
    save(tmp_path, config, {"proj.weight": np.ones((2, 2))})
    assert_refused(tmp_path, "expected tensors named qweight, got none")
    (tmp_path / "model.safetensors").unlink()
    assert_refused(tmp_path, "expected .safetensors files, got none")


@pytest.mark.parametrize(
    ("writer", "keys", "message"),
    [
        (oracle.gptq_v2, {"quant_method": "hqq"}, 'quant_method: expected "gptq" or "awq"'),
        (oracle.gptq_v2, {"bits": 8}, "quantization_config: bits: expected 4, got 8"),
        (oracle.gptq_v2, {"group_size": None}, "group_size: expected an integer, got null"),
        (oracle.gptq_v2, {"group_size": 0}, "group_size: expected -1 or a positive size, got 0"),
        (oracle.gptq_v2, {"group_size": 64}, "proj.scales: expected shape [2, 24], got [4, 24]"),
        (oracle.gptq_v2, {"sym": "false"}, 'sym: expected true or false, got "false"'),
        (oracle.gptq_v2, {"format": "marlin"}, 'format: expected "gptq" or "gptq_v2"'),
        (oracle.gptq_v2, {"checkpoint_format": "gptq_p"}, "checkpoint_format: expected"),
        (oracle.gptq_v2, {"pack_dtype": "int16"}, "proj.qweight: expected torch.int16"),
        (oracle.gptq_v2, {"rotation": "hadamard"}, "rotation: expected null"),
        (oracle.gptq_v2, {"dynamic": {"p": {"bits": 3}}}, "dynamic: p: bits: expected 4, got 3"),
        (oracle.gptq_v2, {"dynamic": {"(": {}}}, "dynamic: (: bad pattern"),
        (oracle.gptq_v2, {"dynamic": {"p": {}, "-:p": {}}}, "proj.qweight: present, but dynamic"),
        (oracle.awq_gemm, {"bits": 3}, "bits: expected 4, got 3"),
        (oracle.awq_gemm, {"version": "gemv_fast"}, 'version: expected "gemm" or "gemv"'),
        (oracle.awq_gemm, {"backend": "llm-awq"}, "backend: expected"),
        (oracle.awq_gemm, {"version": "gemv"}, "proj.qzeros: expected shape [128, Z], got [4, 3]"),
        (oracle.awq_gemv, {"group_size": 2}, "proj.qzeros: expected 8 words for each output"),
    ],
)
def test_bad_keys_are_refused(tmp_path, writer, keys, message):
    config, tensors = export(writer, random_layer())
    assert_refused(save(tmp_path, config | keys, tensors), message)


@pytest.mark.parametrize("writer", [oracle.gptq_v1, oracle.awq_gemm, oracle.awq_gemv])
@pytest.mark.parametrize(
    "damage",
    [lambda t: t[None], lambda t: t[:0], lambda t: t.astype(np.float64)],
    ids=["rank", "size", "type"],
)
def test_tensors_that_do_not_fit_are_refused(tmp_path, writer, damage):
    config, tensors = export(writer, random_layer(bias=True))
    for name, tensor in tensors.items():
        save(tmp_path, config, tensors | {name: damage(tensor)})
        assert_refused(tmp_path, f"{name}: expected")


@pytest.mark.parametrize("writer", [oracle.gptq_v2, oracle.awq_gemm])
@pytest.mark.parametrize("name", ["proj.qweight", "proj.scales", "proj.qzeros"])
def test_missing_tensors_are_refused(tmp_path, writer, name):
    config, tensors = export(writer, random_layer())
    del tensors[name]
    assert_refused(save(tmp_path, config, tensors), f"{name}: missing")


@pytest.mark.parametrize(
    ("g_idx", "message"),
    [
        (np.arange(128) % 4, "expected group 0 for input 1, got 1; act-order"),
        (np.arange(120) // 32, "expected shape [128] to match qweight, got [120]"),
    ],
)
def test_other_group_indices_are_refused(tmp_path, g_idx, message):
    config, tensors = export(oracle.gptq_v2, random_layer())
    save(tmp_path, config, tensors | {"proj.g_idx": g_idx.astype(np.int32)})
    assert_refused(tmp_path, f"proj.g_idx: {message}")
