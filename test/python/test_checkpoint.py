"""Checkpoints load as their writers meant them, or are refused by name."""

import json
import re

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import oracle
from formats import FORMATS
from oracle import export, random_layer, save
from quant_opt import CheckpointError, load_linears


def assert_loads(folder, **layers):
    linears = load_linears(folder)
    assert linears.keys() == layers.keys()
    for name, layer in layers.items():
        assert np.allclose(linears[name].dequantize(torch.float32), layer.weight.T, 2**-22, 0)
    return linears


def assert_refused(folder, message):
    with pytest.raises(CheckpointError, match=re.escape(message)):
        load_linears(folder)


@pytest.mark.parametrize("word", ["int8", "int16", "int32"])
def test_gptqmodel_borrows_are_undone(tmp_path, word):
    layer = random_layer(n=21, zeros=(0, 2))
    assert_loads(save(tmp_path, *export(oracle.gptqmodel_v1, layer, word=word)), proj=layer)


@pytest.mark.parametrize("bits", [2, 3, 8])
@pytest.mark.parametrize("version", ["4.2.5", "7.0.0", "7.3.4+dev"])
def test_each_gptqmodel_release_is_read_its_own_way(tmp_path, bits, version):
    layer = random_layer(n=70, zeros=(0, 2), bits=bits)
    assert_loads(save(tmp_path, *export(oracle.gptqmodel_v1, layer, version=version)), proj=layer)


@pytest.mark.parametrize(
    ("bits", "column"), [(4, 0), (4, 6), (4, 16), (4, 19), (2, 14), (3, 9), (3, 11), (8, 2)]
)
def test_overwritten_zero_points_are_refused(tmp_path, bits, column):
    layer = random_layer(n=21, bits=bits)
    layer.zeros[3, column] = 0
    save(tmp_path, *export(oracle.gptq_v1, layer))
    assert_refused(tmp_path, f"proj.qzeros: word [3, {column * bits // 32}] is damaged")


@pytest.mark.parametrize(("bits", "column"), [(2, 15), (3, 10), (4, 7), (8, 3)])
def test_a_zero_point_of_0_in_a_last_lane_is_harmless(tmp_path, bits, column):
    layer = random_layer(n=21, bits=bits)
    layer.zeros[1, [column, 20]] = 0
    assert_loads(save(tmp_path, *export(oracle.gptq_v1, layer)), proj=layer)


def test_v1_wraps_within_a_lane(tmp_path):
    layer = random_layer(n=21)
    layer.zeros[1, [2, 9]] = 0
    config, tensors = export(oracle.gptq_v1, layer)
    tensors["proj.qzeros"] = oracle.pack((layer.zeros - 1) % 16)
    assert_loads(save(tmp_path, config, tensors), proj=layer)


@pytest.mark.parametrize("writer", [oracle.gptq_v1, oracle.gptqmodel_v1, oracle.gptq_v2])
@pytest.mark.parametrize("label", ["gptq", "gptq_v2"])
@pytest.mark.parametrize("bits", [2, 3, 4, 8])
def test_symmetric_layers_survive_a_wrong_label(tmp_path, writer, label, bits):
    layer = random_layer(n=21, zeros=(2 ** (bits - 1),) * 2, bits=bits)
    config, tensors = export(writer, layer)
    assert_loads(save(tmp_path, config | {"sym": True, "format": label}, tensors), proj=layer)


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_a_wrong_label_is_refused_if_some_layers_are_asymmetric(tmp_path, names):
    layers = dict(zip(names, [random_layer(zeros=(8, 8)), random_layer()], strict=True))
    tensors = {}
    for name, layer in layers.items():
        config, own = export(oracle.gptq_v2, layer, name)
        tensors |= own
    config |= {"dynamic": {names[0]: {"sym": True}}}
    assert_loads(save(tmp_path, config, tensors), **layers)
    save(tmp_path, config | {"checkpoint_format": "gptq"}, tensors)
    assert_refused(tmp_path, f'checkpoint_format: {names[0]} shows that "gptq" is wrong')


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
        "model.k": random_layer(group_size=-1, bits=3),
        "lm_head": random_layer(zeros=(8, 8)),
    }
    config, tensors = export(oracle.gptq_v2, layers["lm_head"], "lm_head")
    tensors |= export(oracle.gptq_v2, layers["model.q"], "model.q", word="int16")[1]
    tensors |= export(oracle.gptq_v2, layers["model.k"], "model.k")[1]
    tensors["model.v.weight"] = torch.ones(24, 128)
    dynamic = {
        r"+:.*\.q": {"group_size": 64, "sym": False, "pack_dtype": "int16"},
        "model": {"bits": 3, "group_size": -1, "sym": False},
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
    (tmp_path / "model.safetensors").rename(tmp_path / "consolidated.safetensors")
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
        ("model.safetensors.index.json", b"{}", "index.json: weight_map: expected a file for each"),
        ("config.json", b"[" * 100_000, "config.json: not valid JSON"),
        ("config.json", None, "not a quantized checkpoint"),
        ("config.json", b'{"a": ', "config.json: not valid JSON"),
        ("config.json", b"[]", "config.json: expected an object, got list"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_damaged_files_are_refused(tmp_path, sharded, file, contents, message):
    (tmp_path / file).unlink()
    if contents:
        (tmp_path / file).write_bytes(contents)
    assert_refused(tmp_path, message)


def test_a_tensor_that_the_index_lists_must_be_there(tmp_path, sharded):
    save_file({"other": torch.ones(1)}, tmp_path / "part-3.safetensors")
    assert_refused(tmp_path, f"proj.bias: missing from {tmp_path}/part-3.safetensors")


@pytest.mark.parametrize("name", ["../copy.safetensors", "{parent}/copy.safetensors", "model.bin"])
def test_an_index_names_only_safetensors_in_its_folder(tmp_path, name):
    (folder := tmp_path / "model").mkdir()
    config, tensors = export(oracle.awq_gemm, random_layer())
    name = name.format(parent=tmp_path)
    (save(folder, config, tensors) / "model.safetensors").rename(folder / name)
    index = {"weight_map": dict.fromkeys(tensors, name)}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    assert_refused(folder, "expected a .safetensors file within the folder")


def test_a_shard_is_missed_without_an_index(tmp_path):
    save(tmp_path, *export(oracle.awq_gemm, random_layer()))
    (tmp_path / "model.safetensors").rename(tmp_path / "model-00001-of-00002.safetensors")
    assert_refused(tmp_path, "model-00001-of-00002.safetensors: expected 2 such files, got 1")


def test_other_files_in_the_folder_are_passed_over(tmp_path):
    layer = random_layer()
    config, tensors = export(oracle.awq_gemm, layer)
    save(tmp_path, config, tensors)
    for name in "consolidated", "adapter_model":
        save_file(tensors, tmp_path / f"{name}.safetensors")
    stale = {"weight_map": {"proj.weight": "model-00001-of-00001.safetensors"}}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(stale))
    assert_loads(tmp_path, proj=layer)


def test_sizes_past_the_limits_are_refused(tmp_path):
    save(tmp_path, *export(oracle.awq_gemm, random_layer(), "a." * 600))
    assert_refused(tmp_path, "expected a name of at most 1024 characters")
    with (tmp_path / "config.json").open("r+b") as file:
        file.truncate(2**28 + 1)
    assert_refused(tmp_path, "config.json: cannot be read: expected at most 268435456 bytes")


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("(a|aa)+$", "takes too long on aaaa"),
        ("((a{999}){999}){999}", "its counts are too large"),
        ("(?x)(a{9 9 9}){9 9 9}", "expected no verbose flag"),
        ("a" * 70_000, "expected at most 65536 characters"),
        ("(" * 5000, ""),
    ],
    ids=lambda text: text[:20],
)
def test_patterns_are_bounded(tmp_path, pattern, message):
    config, tensors = export(oracle.gptq_v2, random_layer(), "a" * 200 + "b")
    save(tmp_path, config | {"dynamic": {pattern: {}}}, tensors)
    assert_refused(tmp_path, f"dynamic: {pattern[:200]}: bad pattern: {message}")


def test_patterns_may_look_ahead_and_count(tmp_path):
    layers = {"layers.12.q": random_layer(bits=8), "layers.12.k": random_layer()}
    config, tensors = export(oracle.gptq_v2, layers["layers.12.k"], "layers.12.k")
    tensors |= export(oracle.gptq_v2, layers["layers.12.q"], "layers.12.q")[1]
    dynamic = {r"(?!.*\.k$)layers\.\d{1,2}\.": {"bits": 8}}
    assert_loads(save(tmp_path, config | {"dynamic": dynamic}, tensors), **layers)


# A format, and what some release or tool makes of its clean config.
SPELLINGS = {
    "in text_config": ("gptq4", lambda c: {"text_config": {"quantization_config": c}}),
    "wbits": ("gptq4", lambda c: c | {"bits": None, "wbits": 4, "is_marlin_format": False}),
    "one quantizer": ("gptq8", lambda c: c | {"meta": {"quantizer": "gptqmodel:0.9.9"}}),
    "capitals": ("awq-gemm", lambda c: c | {"quant_method": "AWQ", "version": "GEMM"}),
    "early auto-round": ("gptq4", lambda c: c | {"quant_method": "intel/auto-round"}),
    "an underscore": ("packed8", lambda c: c | {"quant_method": "compressed_tensors"}),
    "stored densely": (
        "packed8",
        lambda c: c | {"sparsity_config": {"format": "dense", "global_sparsity": 0.14}},
    ),
    "a server's name": ("nvfp4-modelopt", lambda c: c | {"quant_method": "modelopt_fp4"}),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_settings_as_other_tools_spell_them(tmp_path, spelling):
    name, respell = SPELLINGS[spelling]
    layer = FORMATS[name].make(128, 24)
    config, tensors = export(FORMATS[name].writer, layer)
    save(tmp_path, config := respell(config), tensors)
    if "text_config" in config:
        (tmp_path / "config.json").write_text(json.dumps(config))
    assert_loads(tmp_path, proj=layer)


def test_folders_without_layers_are_refused(tmp_path):
    assert_refused(tmp_path / "absent", "absent: no such folder")
    config, _ = export(oracle.gptq_v2, random_layer())
    save(tmp_path, config, {"proj.weight": np.ones((2, 2))})
    assert_refused(tmp_path, "expected tensors named qweight, got none")
    (tmp_path / "model.safetensors").unlink()
    assert_refused(tmp_path, "expected .safetensors files, got none")
    torch.save({}, tmp_path / "pytorch_model.bin")
    assert_refused(tmp_path, "pytorch_model.bin is a pickle, which could run code")


@pytest.mark.parametrize(
    ("writer", "keys", "message"),
    [
        (oracle.gptq_v2, {"quant_method": "aqlm"}, 'quant_method: expected "gptq" or "awq"'),
        (oracle.gptq_v2, {"bits": 5}, "config: bits: expected 2 or 3 or 4 or 8, got 5"),
        (oracle.gptq_v2, {"group_size": None}, "group_size: expected an integer, got null"),
        (oracle.gptq_v2, {"group_size": 0}, "group_size: expected -1 or a positive size, got 0"),
        (oracle.awq_gemm, {"group_size": 64}, "proj.scales: expected shape [2, 24], got [4, 24]"),
        (oracle.gptq_v2, {"bits": 8}, "proj.g_idx: expected shape [64] to match qweight"),
        (oracle.gptq_v2, {"sym": "false"}, 'sym: expected true or false, got "false"'),
        (oracle.gptq_v2, {"format": "marlin"}, 'format: expected "gptq" or "gptq_v2"'),
        (oracle.gptq_v2, {"is_marlin_format": True}, "is_marlin_format: expected false"),
        (oracle.gptq_v2, {"checkpoint_format": "gptq_p"}, "checkpoint_format: expected"),
        (oracle.gptq_v2, {"pack_dtype": "int16"}, "proj.qweight: expected torch.int16"),
        (oracle.gptq_v2, {"rotation": "spin"}, 'rotation: expected "hadamard" or "random"'),
        (oracle.awq_gemm, {"rotation": "hadamard"}, "rotation: expected null"),
        (oracle.gptq_v2, {"dynamic": {"p": {"bits": 6}}}, "dynamic: p: bits: expected 2 or"),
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


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    "damage",
    [lambda t: t.expand(2, 1, *t.shape), lambda t: t.flatten()[:0], lambda t: t.double()],
    ids=["rank", "size", "type"],
)
def test_tensors_that_do_not_fit_are_refused(tmp_path, name, damage):
    config, tensors = export(FORMATS[name].writer, FORMATS[name].make(256, 24, bias=True))
    for key, tensor in tensors.items():
        save(tmp_path, config, tensors | {key: damage(tensor)})
        assert_refused(tmp_path, f"{key}: expected")


@pytest.mark.parametrize("name", FORMATS)
def test_missing_tensors_are_refused(tmp_path, name):
    config, tensors = export(FORMATS[name].writer, FORMATS[name].make(256, 24))
    for key in tensors:
        if not key.endswith("g_idx"):
            save(tmp_path, config, {other: t for other, t in tensors.items() if other != key})
            assert_refused(tmp_path, f"{key}: missing")


@pytest.mark.parametrize(
    ("writer", "g_idx", "message"),
    [
        (oracle.gptq_v2, np.arange(128) % 5, "expected groups from -4 to 3, got 4 at [4]"),
        (oracle.gptq_v2, np.arange(128) % 4 - 5, "expected groups from -4 to 3, got -5 at [0]"),
        (oracle.gptq_v2, np.arange(120) // 32, "expected shape [128] to match qweight, got [120]"),
        (oracle.pack_quantized, np.arange(128) % 5, "expected groups from -4 to 3, got 4 at [4]"),
        (oracle.pack_quantized, np.arange(128) % 4 - 1, "expected groups from 0, got -1 at [0]"),
        (oracle.pack_quantized, np.full(128, -2), "expected groups from 0, got -2 at [0]"),
    ],
)
def test_bad_group_indices_are_refused(tmp_path, writer, g_idx, message):
    config, tensors = export(writer, random_layer(order="shuffled"))
    name = next(name for name in tensors if name.endswith("g_idx"))
    assert_refused(save(tmp_path, config, tensors | {name: g_idx}), f"{name}: {message}")


@pytest.mark.parametrize("writer", [oracle.gptq_v2, oracle.pack_quantized])
@pytest.mark.parametrize(
    ("g_idx", "kind"),
    [
        (np.arange(72) // 32 + 1, "natural"),
        (np.arange(72)[::-1] // 32, "even"),
        (np.arange(72) % 4, "uneven"),
        ((np.arange(72) + 24) // 32, "uneven"),
    ],
)
def test_a_shard_gets_the_cheapest_group_index(tmp_path, writer, g_idx, kind):
    layer = random_layer()
    layer.codes, layer.g_idx = layer.codes[:72], g_idx
    weight = assert_loads(save(tmp_path, *export(writer, layer)), proj=layer)["proj"].quantized
    assert (weight.groups is None, weight.format.uneven) == (kind == "natural", kind == "uneven")


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("version", ["0.9.2", "0.12.2"])
def test_both_layouts_of_compressed_zero_points(tmp_path, bits, version):
    layer = random_layer(100, 21, zeros=(0, 2**bits - 1), bits=bits)
    assert_loads(save(tmp_path, *export(oracle.pack_quantized, layer, version=version)), proj=layer)


def test_older_compressed_checkpoints_omit_what_is_trivial(tmp_path):
    layer = random_layer(zeros=(8, 8))
    config, tensors = export(oracle.pack_quantized, layer, version="0.9.2")
    config["config_groups"]["group_0"]["weights"] |= {"symmetric": False, "actorder": "group"}
    save(tmp_path, config, tensors | {"proj.weight_g_idx": np.full(128, -1, np.int32)})
    (tmp_path / "config.json").write_text(json.dumps({"compression_config": config}))
    assert_loads(tmp_path, proj=layer)


def test_compressed_groups_go_by_name_then_pattern_then_class(tmp_path):
    modules = {
        "mlp.up": ("Linear", "packed8"),
        "attn.q": ("re:attn", "nvfp4-compressed"),
        "attn.k": ("attn.k", "fp8-channel"),
        "embed_tokens": ("Embedding", "int8-channel"),
    }
    layers, groups, tensors = {}, {}, {"head.weight": np.ones((24, 128), np.float16)}
    for module, (target, name) in modules.items():
        layers[module] = FORMATS[name].make(256, 24)
        config, own = export(FORMATS[name].writer, layers[module], module)
        keys = {"targets": [target], "format": config["format"]}
        groups[name] = config["config_groups"]["group_0"] | keys
        tensors |= own | {f"{module}.input_scale": np.float32([3])}
    config |= {"format": "mixed-precision", "config_groups": groups}
    assert_loads(save(tmp_path, config, tensors), **layers)


@pytest.mark.parametrize("model", [{}, {"quantization_config": {"quant_algo": "NVFP4"}}], ids=str)
@pytest.mark.parametrize("flat", [False, True])
def test_modelopt_has_a_file_of_its_own(tmp_path, model, flat):
    layer = oracle.random_nvfp4()
    save_file(export(oracle.modelopt, layer)[1], tmp_path / "model.safetensors")
    settings = {"quant_algo": "W4A16_NVFP4", "group_size": 16, "exclude_modules": ["lm_head*"]}
    own = settings if flat else {"quantization": settings}
    (tmp_path / "hf_quant_config.json").write_text(json.dumps(own))
    (tmp_path / "config.json").write_text(json.dumps(model))
    assert_loads(tmp_path, proj=layer)


@pytest.mark.parametrize(("block", "shape"), [((-1, -1), ()), ((1, -1), (24,))], ids=str)
def test_fp8_without_blocks(tmp_path, block, shape):
    layer = oracle.random_fp8(block=block)
    tensors = {
        "p.weight": oracle.as_e4m3(layer.codes),
        "p.weight_scale": layer.scales.reshape(shape),
    }
    assert_loads(save(tmp_path, {"quant_method": "fp8"}, tensors), p=layer)


def test_fp8_blocks_come_from_the_config(tmp_path):
    layer = oracle.random_fp8(576, 576, scale=np.uint8)
    config, tensors = export(oracle.block_fp8, layer)
    tensors["proj.weight_scale_inv"] = tensors["proj.weight_scale_inv"].view(torch.float8_e8m0fnu)
    assert_loads(save(tmp_path, config | {"scale_fmt": "ue8m0"}, tensors), proj=layer)


@pytest.mark.parametrize(
    ("name", "tensor", "byte", "message"),
    [
        ("fp8-block", "weight", 0x7F, "expected numbers, got nan at [1, 0]"),
        ("fp8-channel", "weight", 0xFF, "expected numbers, got nan at [1, 0]"),
        ("fp8-block-e8m0", "weight_scale_inv", 0xFF, "expected numbers that are not negative"),
        ("mxfp4", "weight_scale", 0xFF, "expected numbers that are not negative, got nan"),
        ("nvfp4-modelopt", "weight_scale", 0x7F, "expected numbers that are not negative, got nan"),
        (
            "nvfp4-compressed",
            "weight_scale",
            0xB8,
            "expected numbers that are not negative, got -1",
        ),
    ],
)
def test_bad_8_bit_floats_are_refused(tmp_path, name, tensor, byte, message):
    config, tensors = export(FORMATS[name].writer, FORMATS[name].make(128, 136))
    tensors[f"proj.{tensor}"].view(torch.uint8)[1, 0] = byte
    assert_refused(save(tmp_path, config, tensors), f"proj.{tensor}: {message}")


@pytest.mark.parametrize(
    ("name", "tensor", "value", "message"),
    [
        ("nvfp4-modelopt", "weight_scale_2", np.float32("nan"), "expected a finite scale"),
        ("nvfp4-compressed", "weight_global_scale", np.float32(0), "expected a finite scale other"),
        ("packed8", "weight_global_scale", np.float32(2), "expected only in NVFP4"),
        ("mxfp4", "weight_g_idx", np.arange(128) % 4, "expected only in layers of integers"),
        ("fp8-tensor", "weight_zero_point", np.int8([3]), "expected 0"),
        ("packed4-act-order", "weight_zero_point", np.full((24, 4), 8, "i1"), "expected values"),
        ("nvfp4-modelopt", "pre_quant_scale", np.ones(128), "present, but smoothed inputs"),
        ("hqq4", "axis", np.array(0), "expected 1, got 0"),
    ],
)
def test_values_that_cannot_apply_are_refused(tmp_path, name, tensor, value, message):
    config, tensors = export(FORMATS[name].writer, FORMATS[name].make(128, 24))
    save(tmp_path, config, tensors | {f"proj.{tensor}": value})
    assert_refused(tmp_path, f"proj.{tensor}: {message}")


@pytest.mark.parametrize(
    ("name", "keys", "scheme", "message"),
    [
        ("packed8", {"format": "marlin-24"}, {}, 'format: expected "pack-quantized" or'),
        ("packed8", {"transform_config": {"u": {}}}, {}, "transform_config: expected nothing"),
        ("packed8", {"sparsity_config": {"format": "x"}}, {}, "sparsity_config: expected nothing"),
        ("packed8", {"config_groups": {}}, {}, "proj.weight_scale: present, but no single one"),
        ("packed8", {}, {"num_bits": 5}, "group_0: weights: num_bits: expected 2 or 4 or 8, got 5"),
        (
            "packed8",
            {},
            {"num_bits": 4},
            "proj.weight_packed: expected shape [24, 32], got [24, 64]",
        ),
        (
            "packed8",
            {},
            {"group_size": 64},
            "proj.weight_scale: expected shape [24, 4], got [24, 2]",
        ),
        ("packed8", {}, {"strategy": "token"}, 'strategy: expected "tensor" or'),
        ("fp8-channel", {}, {"strategy": "block"}, "block_structure: expected two positive sizes"),
        ("mxfp4", {}, {"group_size": 16}, "group_size: expected 32, got 16"),
        ("nvfp4-modelopt", {"quant_algo": "NVFP4_AWQ"}, {}, 'quant_algo: expected "NVFP4" or'),
        ("fp8-block", {"fmt": "e5m2"}, {}, 'fmt: expected "e4m3", got "e5m2"'),
        ("fp8-block", {"weight_block_size": [128]}, {}, "weight_block_size: expected two positive"),
        ("fp8-block", {"weight_block_size": [64, 64]}, {}, "proj.weight_scale_inv: expected shape"),
    ],
)
def test_bad_schemes_are_refused(tmp_path, name, keys, scheme, message):
    config, tensors = export(FORMATS[name].writer, FORMATS[name].make(256, 24))
    if scheme:
        config["config_groups"]["group_0"]["weights"] |= scheme
    assert_refused(save(tmp_path, config | keys, tensors), message)


def test_stacked_experts_are_refused(tmp_path):
    tensors = {
        "mlp.experts.down_proj_blocks": np.zeros((4, 8, 2, 16), np.uint8),
        "mlp.experts.down_proj_scales": np.zeros((4, 8, 2), np.uint8),
    }
    save(tmp_path, {"quant_method": "mxfp4"}, tensors)
    assert_refused(tmp_path, "mlp.experts.down_proj_blocks: expected one layer's matrix")
