"""Whole models load through transformers, and compute what their dequantized weights do."""

import copy
import json
import pickle
import re
import resource
import shutil

import numpy as np
import peft
import pytest
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from transformers import AutoModelForSequenceClassification, StaticCache
from transformers.models.llama.modeling_llama import LlamaDecoderLayer

import oracle
import oracle_ops
from quant_opt import CheckpointError, Linear, from_pretrained
from quant_opt.tuning import _outermost
from tiny_models import IDS, assert_same_logits, tiny

BLOCK = "model.layers.0"
PROJECTIONS = [
    *(f"{BLOCK}.self_attn.{name}_proj" for name in "qkvo"),
    *(f"{BLOCK}.mlp.{name}_proj" for name in ("gate", "up", "down")),
]
FUSED = {
    "llama": {"attention_bias": True, "mlp_bias": True},
    "mistral": {"sliding_window": 4},
    "qwen2": {"use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1},
    "qwen3": {"head_dim": 64},
}
OTHERS = {
    "gemma2": {},
    "phi3": {},
    "opt": {"ffn_dim": 256, "word_embed_proj_dim": 128},
    "gpt2": {},
    "gpt_neox": {},
    "falcon": {"head_dim": "default"},
}
# One for each reader.
FORMATS = ["gptq3-act-order", "awq-gemm", "hqq4", "packed8", "nvfp4-modelopt", "fp8-block"]


def assert_loads(folder, model, **options):
    loaded = from_pretrained(model.save(folder), **options)
    assert_same_logits(loaded, model.dense)
    return loaded


def assert_refused(folder, message, **options):
    with pytest.raises(CheckpointError, match=re.escape(message)):
        from_pretrained(folder, **options)


def assert_same_bits(folder, tensors):
    saved = {k: t for file in folder.glob("*.safetensors") for k, t in load_file(file).items()}
    assert saved.keys() == tensors.keys()
    for name, tensor in tensors.items():
        assert (saved[name].dtype, saved[name].shape) == (tensor.dtype, tensor.shape), name
        assert saved[name].flatten().view(torch.uint8).equal(tensor.flatten().view(torch.uint8))


def modules_called(model):
    """The names of the `Linear`s of the first block that run on their own."""
    called = set()
    for name, module in model.get_submodule(BLOCK).named_modules():
        if isinstance(module, Linear):
            module.register_forward_hook(lambda *_, name=name: called.add(name.split(".")[1]))
    model(IDS)
    return called


@pytest.mark.parametrize("architecture", FUSED)
def test_fused_blocks(tmp_path, architecture):
    model = tiny(architecture, **FUSED[architecture])
    loaded = assert_loads(tmp_path, model)
    assert not modules_called(loaded)

    padded = {"attention_mask": (torch.arange(7) >= torch.tensor([[0], [3]])).long()}
    options = {"max_new_tokens": 4, "output_logits": True, "return_dict_in_generate": True}
    for inputs in {}, padded, padded | {"cache_implementation": "static"}:
        actual, expected = (m.generate(IDS, **inputs, **options) for m in (loaded, model.dense))
        torch.testing.assert_close(actual.logits, expected.logits, rtol=0, atol=2e-5)


def test_16_bit_types(tmp_path, device, dtype):
    model = tiny()
    assert assert_loads(tmp_path, model, dtype=dtype).to(device).dtype == dtype
    assert_loads(tmp_path, model, dtype=dtype, device_map=device)


def test_f32_comes_with_a_warning_unless_asked_for(tmp_path, caplog):
    from_pretrained(tiny().save(tmp_path), dtype=torch.float32)
    assert "float32" not in caplog.text
    from_pretrained(tmp_path)
    assert "is in float32, which a GPU runs slowly" in caplog.text


def test_autocast(tmp_path):
    model = tiny()
    loaded = from_pretrained(model.save(tmp_path))
    with torch.autocast("cpu", torch.float16):
        logits = loaded(IDS).logits
    assert logits.dtype == torch.float16
    oracle.assert_close(logits, oracle.to_float64(model.dense(IDS).logits), chained=True)


def test_a_model_moves_after_it_has_run(tmp_path, gpu):
    model = tiny()
    loaded = assert_loads(tmp_path, model, dtype=torch.float16)
    assert_same_logits(loaded.to(gpu), model.dense)
    assert_same_logits(loaded.cpu(), model.dense)


def test_decoding_in_a_cuda_graph(tmp_path, gpu):
    model = tiny()
    loaded = from_pretrained(model.save(tmp_path), dtype=torch.float16, device_map=gpu)
    cache, ids = StaticCache(loaded.config, max_cache_len=16), IDS.to(gpu)
    loaded(ids[:, :4], past_key_values=cache)
    token = ids[:, 4:5].clone()
    loaded(token, past_key_values=cache)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        logits = loaded(token, past_key_values=cache).logits
    for position in 5, 6:
        token.copy_(ids[:, position, None])
        graph.replay()
    expected = oracle.to_float64(model.dense(IDS).logits[:, -1:])
    assert oracle.relative_error(oracle.to_float64(logits), expected) < 5e-3


@pytest.mark.parametrize("architecture", OTHERS)
def test_other_architectures_get_their_linears_replaced(tmp_path, architecture):
    model = tiny(architecture, num_hidden_layers=1, **OTHERS[architecture])
    loaded = assert_loads(tmp_path, model)
    ours = {name for name, module in loaded.named_modules() if isinstance(module, Linear)}
    assert ours == {key.removesuffix(".qweight") for key in model.tensors if "qweight" in key}


@pytest.mark.parametrize("fmt", FORMATS)
def test_formats_load_and_are_saved_bit_for_bit(tmp_path, fmt):
    model = tiny(fmt=fmt, num_hidden_layers=1, attention_bias=True)
    model.tensors[f"{BLOCK}.self_attn.k_scale"] = torch.tensor(0.5)
    assert_loads(tmp_path / "in", model).save_pretrained(tmp_path / "out", max_shard_size="50KB")
    assert_same_bits(tmp_path / "out", model.tensors)
    settings = [json.loads((tmp_path / f / "config.json").read_text()) for f in ("in", "out")]
    assert settings[0]["quantization_config"] == settings[1]["quantization_config"]
    assert (tmp_path / "out" / "model.safetensors.index.json").exists()
    assert_same_logits(from_pretrained(tmp_path / "out"), model.dense)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def test_saving_over_the_files_that_were_loaded(tmp_path):
    model = tiny()
    loaded = from_pretrained(model.save(tmp_path))
    (tmp_path / "tokenizer.json").write_text("{}")
    (tmp_path / "quantize_config.json").write_text('{"bits": 8}')
    for size in "50KB", "100KB", "1GB":
        loaded.save_pretrained(tmp_path, max_shard_size=size)
        assert_same_bits(tmp_path, model.tensors)
        assert_same_logits(from_pretrained(tmp_path), model.dense)
    assert_same_logits(loaded, model.dense)
    names = {"config.json", "generation_config.json", "model.safetensors", "tokenizer.json"}
    assert {file.name for file in tmp_path.iterdir()} == names


@pytest.mark.parametrize("limit", [100, 60_000])
def test_saving_on_a_full_disk_loses_nothing(tmp_path, limit):
    from_pretrained(tiny().save(tmp_path)).save_pretrained(tmp_path, max_shard_size="50KB")
    loaded, before = from_pretrained(tmp_path), contents(tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limits[1]))
    try:
        with pytest.raises((OSError, SafetensorError), match="too large"):
            loaded.save_pretrained(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == before
    assert len(list(tmp_path.iterdir())) == len(before)


def test_nothing_changes_until_all_shards_are_written(tmp_path, monkeypatch):
    """So a process that is killed on the way leaves the old checkpoint."""
    loaded = from_pretrained(tiny().save(tmp_path))
    before, seen = contents(tmp_path), []

    def save_shard(*args, **options):
        save_file(*args, **options)
        seen.append(contents(tmp_path) == before)

    monkeypatch.setattr("transformers.modeling_utils.safe_save_file", save_shard)
    loaded.save_pretrained(tmp_path, max_shard_size="50KB")
    assert len(seen) > 1
    assert all(seen)


def test_a_hadamard_rotation(tmp_path):
    model = tiny(num_hidden_layers=1)
    model.settings["rotation"] = "hadamard"
    down = model.dense.get_submodule(f"{BLOCK}.mlp.down_proj")
    down.weight.data = down.weight @ torch.from_numpy(oracle_ops.hadamard(np.eye(256))).float().T
    assert_loads(tmp_path, model)


def test_activations_are_quantized_if_the_checkpoint_says_so(tmp_path):
    model = tiny(fmt="fp8-block", num_hidden_layers=1)
    model.settings["activation_scheme"] = "dynamic"
    assert_loads(tmp_path, model, quantize_activations=False)

    def to_fp8(module, inputs):
        groups = inputs[0].unflatten(-1, (-1, 128))
        scales = groups.abs().amax(-1, keepdim=True) / 448
        return ((groups / scales).to(torch.float8_e4m3fn).float() * scales).flatten(-2)

    for module in model.dense.model.modules():
        if isinstance(module, torch.nn.Linear):
            module.register_forward_pre_hook(to_fp8)
    assert_loads(tmp_path, model)


def test_paroquant(tmp_path):
    model = tiny(fmt="awq-gemm", num_hidden_layers=1)
    model.settings = {"quant_method": "paroquant"}
    for seed, (name, module) in enumerate(model.dense.named_modules()):
        if f"{name}.qweight" in model.tensors:
            givens = oracle_ops.random_givens(module.in_features, seed=seed)
            tables = {
                "pairs": givens.pairs,
                "theta": givens.angles,
                "channel_scales": givens.scales,
            }
            model.tensors |= {f"{name}.{key}": torch.from_numpy(t) for key, t in tables.items()}
            rotation = torch.from_numpy(givens(np.eye(module.in_features))).float()
            module.weight.data = module.weight @ rotation.T
    assert_loads(tmp_path, model)


@pytest.mark.parametrize("writer", [oracle.gptq_v1, oracle.gptqmodel_v1, oracle.gptq_v2])
def test_a_symmetric_model_with_the_wrong_label(tmp_path, writer):
    model = tiny(num_hidden_layers=1, skip=("proj",))
    for name in PROJECTIONS:
        model.settings = model.quantize(name, writer=writer, zeros=(8, 8))
    label = "gptq" if writer is oracle.gptq_v2 else "gptq_v2"
    model.settings |= {"sym": True, "checkpoint_format": label}
    assert not modules_called(assert_loads(tmp_path, model))


def test_fused_gptq_projections_keep_their_own_settings(tmp_path, device):
    model = tiny(num_hidden_layers=1, skip=("proj",), mlp_bias=True)
    model.dense.get_submodule(PROJECTIONS[1]).bias = torch.nn.Parameter(torch.zeros(64), False)
    model.settings = {"quant_method": "gptq", "format": "gptq_v2", "dynamic": {}}
    kinds = [(4, 32, "shuffled"), (8, -1, None), (2, 16, "uneven"), (3, 64, None)] * 2
    for name, (bits, group_size, order) in zip(PROJECTIONS, kinds, strict=False):
        options = {"bits": bits, "group_size": group_size, "order": order, "zeros": None}
        model.settings["dynamic"][name] = model.quantize(name, writer=oracle.gptq_v2, **options)
    loaded = assert_loads(tmp_path, model, dtype=torch.float16, device_map=device)
    assert len(loaded.get_submodule(BLOCK).fused.functions) == 3


@pytest.mark.parametrize("fmt", ["nvfp4-modelopt", "nvfp4-compressed", "fp8-tensor"])
def test_fused_projections_keep_their_own_scales(tmp_path, fmt, device):
    model = tiny(fmt=fmt, num_hidden_layers=1)
    names = "weight_scale_2", "weight_global_scale", "weight_scale"
    scales = [next(t for n in names if (t := model.tensors.get(f"{p}.{n}"))) for p in PROJECTIONS]
    assert len({float(scale) for scale in scales}) == len(PROJECTIONS)
    assert_loads(tmp_path, model, dtype=torch.bfloat16, device_map=device)


def test_fused_projections_keep_their_own_input_scales(tmp_path):
    model = tiny(fmt="fp8-tensor", num_hidden_layers=1)
    model.settings = {"quant_method": "fp8", "activation_scheme": "static"}
    for i, name in enumerate(PROJECTIONS):
        scale = model.tensors[f"{name}.input_scale"] = torch.tensor(0.002 * (1 + i % 3) ** 2)
        model.dense.get_submodule(name).register_forward_pre_hook(
            lambda _, x, s=scale: (x[0] / s).clamp(-448, 448).to(torch.float8_e4m3fn).float() * s
        )
    assert not modules_called(assert_loads(tmp_path, model))


def test_an_activation_divides_by_awqs_scales(tmp_path):
    model, mlp = tiny("gpt_neox", "awq-gemm", num_hidden_layers=1), "gpt_neox.layers.0.mlp"
    scales = model.tensors[f"{mlp}.act.scales"] = torch.linspace(0.25, 4, 256)
    model.dense.get_submodule(f"{mlp}.dense_4h_to_h").weight.div_(scales)
    assert_loads(tmp_path / "in", model).save_pretrained(tmp_path / "out")
    assert load_file(tmp_path / "out" / "model.safetensors")[f"{mlp}.act.scales"].equal(scales)


def test_a_model_that_multiplies_by_a_weight_itself(tmp_path, device):
    unused = dict.fromkeys(["intermediate_size", "head_dim"], "default")
    model = tiny("mamba", num_hidden_layers=1, time_step_rank=16, **unused)
    assert_loads(tmp_path, model, dtype=torch.float16, device_map=device)


def test_overrides_and_skipped_modules(tmp_path):
    model = tiny(skip=("0.self_attn.v_proj", "1.mlp.up_proj", "down_proj"))
    model.quantize(f"{BLOCK}.mlp.down_proj", "gptq3")
    model.settings["dynamic"] = {r".*\.0\.mlp\.down": {"bits": 3, "group_size": 128}}
    assert modules_called(assert_loads(tmp_path, model)) == {"q_proj", "k_proj"}


def test_without_fusing(tmp_path):
    assert len(modules_called(assert_loads(tmp_path, tiny(), fuse=False))) == 7


def test_blocks_with_an_unknown_parameter_are_not_fused(tmp_path, monkeypatch, caplog):
    original = LlamaDecoderLayer.forward

    def forward(self, hidden_states, novelty=None, **kwargs):
        return original(self, hidden_states, **kwargs)

    monkeypatch.setattr(LlamaDecoderLayer, "forward", forward)
    assert len(modules_called(assert_loads(tmp_path, tiny()))) == 7
    assert "also take novelty" in caplog.text


def test_an_activation_that_is_not_fused(tmp_path):
    called = modules_called(assert_loads(tmp_path, tiny(hidden_act="relu")))
    assert called == {"gate_proj", "up_proj", "down_proj"}


@pytest.mark.parametrize(
    ("tied", "quantized"),
    [
        (True, []),
        (False, ["lm_head"]),
        (False, ["model.embed_tokens"]),
        (True, ["model.embed_tokens"]),
    ],
    ids=str,
)
def test_heads_and_embeddings(tmp_path, tied, quantized):
    model = tiny(num_hidden_layers=1, tie_word_embeddings=tied)
    for name in quantized:
        model.quantize(name)
    loaded = assert_loads(tmp_path / "in", model)
    assert isinstance(loaded.lm_head, Linear) == (
        "lm_head" in quantized or (tied and bool(quantized))
    )
    loaded.save_pretrained(tmp_path / "out")
    assert_same_bits(tmp_path / "out", model.tensors)


@pytest.mark.parametrize("stores_embedding", [True, False])
def test_a_quantized_head_that_the_config_ties(tmp_path, stores_embedding):
    model = tiny(num_hidden_layers=1)
    model.quantize("lm_head")
    model.dense.config.tie_word_embeddings = True
    if not stores_embedding:
        model.dense.model.embed_tokens.weight = model.dense.lm_head.weight
        del model.tensors["model.embed_tokens.weight"]
    loaded = assert_loads(tmp_path, model)
    loaded.tie_weights()
    assert isinstance(loaded.lm_head, Linear)
    assert_same_logits(loaded, model.dense)


def test_names_without_the_base_prefix(tmp_path):
    model = tiny("gpt2", num_hidden_layers=1)
    model.tensors = {key.removeprefix("transformer."): t for key, t in model.tensors.items()}
    assert_loads(tmp_path, model)


def test_the_class_is_the_one_that_was_saved(tmp_path):
    model = tiny(num_hidden_layers=1, num_labels=3)
    classifier = AutoModelForSequenceClassification.from_config(model.dense.config).eval()
    classifier.model, model.dense = model.dense.model, classifier
    classifier.config.architectures = [type(classifier).__name__]
    model.tensors["score.weight"] = classifier.score.weight.data
    del model.tensors["lm_head.weight"]
    assert type(assert_loads(tmp_path, model)) is type(classifier)


def test_an_early_gptq_folder(tmp_path):
    model, folder = tiny(), tmp_path / "in"
    settings, model.settings = model.settings, None
    del settings["quant_method"]
    (model.save(folder) / "quantize_config.json").write_text(json.dumps(settings))
    (folder / "model.safetensors").rename(folder / "gptq_model-4bit-64g.safetensors")
    from_pretrained(folder).save_pretrained(tmp_path / "out")
    assert json.loads((tmp_path / "out" / "quantize_config.json").read_text()) == settings
    assert_same_logits(from_pretrained(tmp_path / "out"), model.dense)


def test_a_name_on_the_hub(tmp_path):
    model, repository, commit = tiny(), tmp_path / "models--someone--tiny", "ab" * 20
    (repository / "snapshots").mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "int4").write_text(commit)
    shutil.move(model.save(tmp_path / "int4"), model.save(repository / "snapshots" / commit))
    options = {"revision": "int4", "cache_dir": tmp_path, "local_files_only": True}
    for subfolder in "", "int4":
        loaded = from_pretrained("someone/tiny", subfolder=subfolder, **options)
        assert loaded.name_or_path == "someone/tiny"
        assert_same_logits(loaded, model.dense)


def test_options_reach_transformers(tmp_path):
    model = tiny()
    loaded = from_pretrained(model.save(tmp_path), num_hidden_layers=1, attn_implementation="eager")
    model.dense.config.num_hidden_layers = 1
    model.dense.set_attn_implementation("eager")
    assert len(loaded.model.layers) == 1
    for key in "hidden_states", "attentions":
        actual, expected = (m(IDS, **{f"output_{key}": True})[key] for m in (loaded, model.dense))
        torch.testing.assert_close(actual, expected, rtol=0, atol=2e-5)


def test_a_replaced_module_is_not_fused_away(tmp_path):
    model = tiny()
    loaded = assert_loads(tmp_path, model)
    for name in "self_attn.k_proj", "self_attn.o_proj", "mlp.down_proj":
        for each in loaded, model.dense:
            layer = each.get_submodule(f"{BLOCK}.{name}")
            each.set_submodule(f"{BLOCK}.{name}", torch.nn.Sequential(layer, torch.nn.Tanh()))
    assert_same_logits(loaded, model.dense)


def test_a_copy_is_independent(tmp_path):
    model = tiny()
    loaded = assert_loads(tmp_path, model)
    copies = copy.deepcopy(loaded), pickle.loads(pickle.dumps(loaded))
    loaded.model.layers[0].mlp.down_proj = None
    for copied in copies:
        assert_same_logits(copied, model.dense)


@pytest.mark.parametrize(
    ("name", "tensor", "message"),
    [
        ("model.norm.weight", None, "model.norm.weight: missing from the checkpoint"),
        ("lm_head.weight", None, "lm_head.weight: missing from the checkpoint"),
        (f"{BLOCK}.mlp.up_proj.scales", None, "up_proj.scales: missing from the checkpoint"),
        (f"{BLOCK}.mlp.up_proj.bias", None, "up_proj.bias: missing from the checkpoint"),
        ("model.norm.weight", torch.ones(128).int(), "model.norm.weight: expected torch.float16"),
        ("model.norm.weight", torch.ones(1), "model.norm.weight: expected shape [128], got [1]"),
    ],
)
def test_bad_tensors_are_refused(tmp_path, name, tensor, message):
    model = tiny(mlp_bias=True)
    del model.tensors[name]
    model.tensors |= {} if tensor is None else {name: tensor}
    assert_refused(model.save(tmp_path), message)


def test_a_config_of_another_model_is_refused(tmp_path):
    folder = tiny().save(tmp_path)
    message = "down_proj: expected a weight of shape [128, 384], got [128, 256]"
    assert_refused(folder, message, intermediate_size=384)
    assert_refused(folder, "model.layers.2.input_layernorm.weight: missing", num_hidden_layers=3)


def edit_config(folder, encoding="utf-8", **keys):
    config = json.loads((folder / "config.json").read_text()) | keys
    (folder / "config.json").write_text(json.dumps(config), encoding)
    return folder


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"num_hidden_layers": 10**9}, "config.json: num_hidden_layers: expected at most 4096"),
        ({"vocab_size": 10**10}, "embed_tokens.weight: expected shape [10000000000, 128], got [96"),
        ({"num_labels": 10**9}, "config.json: num_labels: expected at most 1048576"),
        ({"num_hidden_layers": "two"}, "num_hidden_layers"),
        ({"model_type": "novel"}, "model type `novel`"),
    ],
)
def test_a_bad_model_config_is_refused(tmp_path, keys, message):
    assert_refused(edit_config(tiny().save(tmp_path), **keys), message)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_that_was_edited_on_windows(tmp_path, encoding):
    model = tiny(num_hidden_layers=1)
    assert_same_logits(from_pretrained(edit_config(model.save(tmp_path), encoding)), model.dense)


def test_no_code_of_a_checkpoint_runs_unless_it_is_trusted(tmp_path, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda prompt: "yes")
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "m"))
    monkeypatch.syspath_prepend(tmp_path / "m")
    model, mark = tiny(num_hidden_layers=1), tmp_path / "ran"
    folder = model.save(tmp_path / "model")
    (folder / "own.py").write_text(
        f"open({str(mark)!r}, 'w').close()\n"
        "from transformers import LlamaConfig, LlamaForCausalLM\n"
        "class Config(LlamaConfig):\n    model_type = 'own'\n"
        "class Model(LlamaForCausalLM):\n    config_class = Config\n"
    )
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    edit_config(folder, auto_map=classes, attn_implementation="someone/kernel")
    assert_same_logits(from_pretrained(folder), model.dense)
    assert_refused(edit_config(folder, model_type="own"), "trust_remote_code=True")
    assert not mark.exists()
    assert_same_logits(from_pretrained(folder, trust_remote_code=True), model.dense)
    assert mark.exists()


def test_an_adapter_beside_the_model(tmp_path):
    model = tiny(num_hidden_layers=1)
    settings = peft.LoraConfig(target_modules=["v_proj"], init_lora_weights=False)
    dense = peft.get_peft_model(copy.deepcopy(model.dense), settings)
    dense.save_pretrained(model.save(tmp_path), safe_serialization=False)
    assert_refused(tmp_path, "adapter_config.json: expected adapter_model.safetensors beside it")
    dense.save_pretrained(tmp_path)
    assert_same_logits(from_pretrained(tmp_path), dense)
    del model.tensors["model.norm.weight"]
    assert_refused(model.save(tmp_path), "model.norm.weight: missing from the checkpoint")


def test_the_older_name_of_dtype(tmp_path):
    assert from_pretrained(tiny().save(tmp_path), torch_dtype=torch.float16).dtype == torch.float16


def test_quantized_experts_are_refused(tmp_path):
    model = tiny("qwen3_moe", num_experts=2, num_experts_per_tok=1, moe_intermediate_size=128)
    model.tensors = {key: t for key, t in model.tensors.items() if ".experts." not in key}
    expert = f"{BLOCK}.mlp.experts.0.down_proj"
    model.tensors |= oracle.export(oracle.gptq_v1, oracle.random_layer(128, 128, 64), expert)[1]
    assert_refused(model.save(tmp_path), f"{expert}: transformers stacks or splits this layer")


def test_dense_experts_load(tmp_path, monkeypatch):
    monkeypatch.setattr("quant_opt.vetted._MAX_UNSTORED", 0)  # As for a model of real size.
    model = tiny("qwen3_moe", num_experts=4, num_experts_per_tok=1, moe_intermediate_size=128)
    model.dense.save_pretrained(tmp_path)
    unstacked = {k: t for k, t in load_file(tmp_path / "model.safetensors").items() if "exp" in k}
    model.tensors = {k: t for k, t in model.tensors.items() if "exp" not in k}
    model.tensors |= {key: tensor.clone() for key, tensor in unstacked.items()}
    assert_loads(tmp_path / "in", model).save_pretrained(tmp_path / "out")
    assert_same_bits(tmp_path / "out", model.tensors)


def test_what_is_no_checkpoint_is_refused(tmp_path):
    assert_refused(tmp_path / "absent", "absent: no such folder, and not a name on the hub")
    model = tiny()
    model.dense.save_pretrained(tmp_path)
    assert_refused(tmp_path, "not a quantized checkpoint")
    save_file({"lm_head.weight": torch.ones(96, 128)}, model.save(tmp_path) / "model.safetensors")
    assert_refused(tmp_path, "expected quantized layers, got none")
    save_file({"other": torch.ones(1)}, model.save(tmp_path) / "other.safetensors")
    (tmp_path / "model.safetensors").rename(tmp_path / "first.safetensors")
    assert_refused(
        tmp_path, "expected one index or one file of weights, got first.safetensors, oth"
    )


def test_several_devices_are_refused(tmp_path):
    with pytest.raises(ValueError, match="device_map: expected a single device"):
        from_pretrained(tiny().save(tmp_path), device_map={"model": "cpu", "lm_head": "disk"})


def test_another_state_dict_replaces_weights_and_norms(tmp_path):
    first, second = tiny(), tiny(skip=("up_proj",))
    for i in 0, 1:
        second.quantize(f"model.layers.{i}.mlp.up_proj", zeros=(4, 9))
    loaded = assert_loads(tmp_path, first)
    assert loaded.state_dict().keys() == first.tensors.keys()
    loaded.load_state_dict(second.tensors)
    assert_same_logits(loaded, second.dense)

    norm = {f"{BLOCK}.post_attention_layernorm.weight": torch.linspace(-1, 2, 128)}
    for each in loaded, second.dense:
        each.load_state_dict(norm, strict=False)
    assert_same_logits(loaded, second.dense)


def test_a_norms_weight_can_be_replaced_or_cast(tmp_path):
    model, name = tiny(num_hidden_layers=1), f"{BLOCK}.input_layernorm"
    loaded = assert_loads(tmp_path, model)
    for each in loaded, model.dense:
        each.to(torch.float64).to(torch.float32).get_submodule(name).weight.add_(1)
    assert_same_logits(loaded, model.dense)
    for each in loaded, model.dense:
        each.load_state_dict({f"{name}.weight": torch.ones(128)}, strict=False, assign=True)
    assert_same_logits(loaded, model.dense)


def test_a_model_is_tuned_by_the_functions_that_it_runs(tmp_path):
    loaded = from_pretrained(tiny(num_hidden_layers=1, skip=("up_proj",)).save(tmp_path))
    kinds = sorted(type(layer).__name__ for layer in _outermost(loaded))
    assert kinds == ["Linear", "Linear", "Projections", "ResidualLinear"]


@pytest.mark.parametrize("training", [True, False])
def test_a_step_of_training(tmp_path, training):
    model = tiny()
    loaded = assert_loads(tmp_path, model)
    for each in loaded, model.dense:
        weight = each.model.layers[0].input_layernorm.weight.requires_grad_()
        each.train(training)(IDS, labels=IDS).loss.backward()
        torch.optim.SGD([weight], lr=10).step()
        each.eval().requires_grad_(False)
    assert_same_logits(loaded, model.dense)


def test_torch_compile(tmp_path):
    model = tiny(num_hidden_layers=1)
    loaded = from_pretrained(model.save(tmp_path))
    assert_same_logits(torch.compile(loaded, fullgraph=True, backend="aot_eager"), model.dense)


def test_generate_compiles_itself_with_a_static_cache(tmp_path, gpu):
    loaded = from_pretrained(tiny().save(tmp_path), dtype=torch.float16, device_map=gpu)
    options = {"max_new_tokens": 6, "output_logits": True, "return_dict_in_generate": True}
    compiled = loaded.generate(IDS.to(gpu), cache_implementation="static", **options)
    expected = loaded(compiled.sequences[:, :-1]).logits[:, -6:]
    actual = torch.stack(compiled.logits, 1)
    assert oracle.relative_error(oracle.to_float64(actual), oracle.to_float64(expected)) < 5e-3


def test_a_peft_adapter_trains_and_loads(tmp_path):
    model = tiny()
    settings = {"target_modules": ["v_proj", "down_proj"], "init_lora_weights": False}
    dense = peft.get_peft_model(model.dense, peft.LoraConfig(**settings))
    dense.save_pretrained(tmp_path / "adapter")
    loaded = from_pretrained(model.save(tmp_path))
    adapted = peft.PeftModel.from_pretrained(loaded, tmp_path / "adapter", is_trainable=True)
    for each in adapted, dense:
        each.train()(IDS, labels=IDS).loss.backward()
        torch.optim.SGD([p for p in each.parameters() if p.requires_grad], lr=1).step()
    with torch.no_grad():
        assert_same_logits(adapted.eval(), dense.eval())

        adapted.save_pretrained(tmp_path / "trained")
        again = from_pretrained(tmp_path)
        again.load_adapter(tmp_path / "trained")
        assert_same_logits(again, dense)
