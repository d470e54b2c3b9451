"""Runs a Llama-like block of a transformers model as three compiled functions and attention."""

import inspect
import logging
import operator
from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS
from transformers.models.llama.modeling_llama import eager_attention_forward

from .fused import GatedMLP, Projections, ResidualLinear, RMSNorm
from .layer import Layer
from .linear import Linear

_BLOCKS = {
    f"transformers.models.{name.lower()}.modeling_{name.lower()}.{name}DecoderLayer"
    for name in ("Llama", "Mistral", "Qwen2", "Qwen3")
}
_ACTIVATIONS = {"silu": "silu", "swish": "silu", "gelu": "gelu", "gelu_pytorch_tanh": "gelu_tanh"}
# Later releases of transformers say `cache`. Earlier ones keep that name for a paged cache, which
# is the attention function's to update.
_CACHES = {"past_key_values", "cache"}
_PARAMETERS = _CACHES | {
    "hidden_states",
    "attention_mask",
    "position_ids",
    "position_embeddings",
    "use_cache",
    "kwargs",
}


def fuse_blocks(model: nn.Module) -> None:
    """Changes how the blocks run, but no module's name, so adapters and saving are unaffected."""
    for block in list(model.modules()):
        if f"{type(block).__module__}.{type(block).__name__}" in _BLOCKS:
            if unknown := _parameters(block) - _PARAMETERS:
                message = "not fusing: the blocks of this release of transformers also take %s"
                logging.getLogger(__name__).warning(message, ", ".join(sorted(unknown)))
                return
            block.fused = fused = FusedBlock(block)
            block.forward = fused.forward


class FusedBlock(nn.Module):
    """The forward pass of `block`, which owns this module.

    A function is left out if one of its layers is not quantized. It is passed over while one of
    its modules is replaced, as by PEFT, and the block's own modules run in its place.
    """

    def __init__(self, block: Any) -> None:
        super().__init__()
        # Neither is registered: the block's tensors would be in `state_dict` twice.
        self.owner = (block,)
        self.functions: dict[str, Callable[..., Any]] = {}
        self.members = {
            "qkv": _with_weight(_qkv_modules(block)),
            "output": (block.self_attn.o_proj,),
            "mlp": _with_weight(_mlp_modules(block)),
        }
        self.takes_cache = "cache" in _parameters(block)

        norm, *linears = _qkv_modules(block)
        if _are_ours(*linears):
            self.functions["qkv"] = Projections(linears, norm=_norm(norm))
        if _are_ours(block.self_attn.o_proj):
            self.functions["output"] = ResidualLinear(block.self_attn.o_proj)
        norm, gate, up, down = _mlp_modules(block)
        activation = _ACTIVATIONS.get(block.self_attn.config.hidden_act)
        if activation and _are_ours(gate, up, down):
            self.functions["mlp"] = GatedMLP(
                gate, up, down, activation=activation, norm=_norm(norm), residual=True
            )

    def forward(self, hidden_states: Tensor, *args: Any, **options: Any) -> Any:
        (block,), x = self.owner, hidden_states
        attention = block.self_attn
        # transformers collects the attention's weights with a hook on its module.
        records = options.get("output_attentions", attention.config.output_attentions)
        if args or records or block.training:
            return type(block).forward(block, x, *args, **options)

        norm, *linears = members = _qkv_modules(block)
        if qkv := self._function("qkv", _with_weight(members)):
            q, k, v = qkv(x)
        else:
            normed = norm(x)
            q, k, v = (linear(normed) for linear in linears)
        if self.takes_cache and "cache" in options:
            options["past_key_values"] = options.pop("cache")
        mixed = _attend(attention, q, k, v, **options)
        output = self._function("output", (attention.o_proj,))
        # Under autocast, the residual is wider.
        x = output(mixed, x) if output and mixed.dtype == x.dtype else x + attention.o_proj(mixed)
        mlp = self._function("mlp", _with_weight(_mlp_modules(block)))
        return mlp(x) if mlp else x + block.mlp(block.post_attention_layernorm(x))

    def extra_repr(self) -> str:
        return ", ".join(self.functions)

    def _function(self, name: str, members: tuple[Any, ...]) -> Callable[..., Any] | None:
        unchanged = all(map(operator.is_, members, self.members[name]))
        return self.functions.get(name) if unchanged else None

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        for function in self.functions.values():
            if isinstance(function, Layer):
                function._apply(fn)
        return self


def _parameters(block: nn.Module) -> set[str]:
    return set(inspect.signature(block.forward).parameters)


def _qkv_modules(block: Any) -> tuple[Any, ...]:
    attention = block.self_attn
    return block.input_layernorm, attention.q_proj, attention.k_proj, attention.v_proj


def _mlp_modules(block: Any) -> tuple[Any, ...]:
    mlp = block.mlp
    return block.post_attention_layernorm, mlp.gate_proj, mlp.up_proj, mlp.down_proj


def _with_weight(modules: tuple[Any, ...]) -> tuple[Any, ...]:
    """A function holds the weight of its norm, the first module, which can be replaced alone."""
    return *modules, getattr(modules[0], "weight", None)


def _are_ours(*modules: nn.Module) -> bool:
    return all(isinstance(module, Linear) for module in modules)


def _norm(module: Any) -> RMSNorm:
    # Unlike a view of a file, a copy is aligned, so a function reads it in place and sees changes.
    module.weight.data = module.weight.data.clone()
    return RMSNorm(module.weight, module.variance_epsilon)


def _attend(
    attention: Any,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    position_embeddings: tuple[Tensor, Tensor],
    attention_mask: Any = None,
    past_key_values: Any = None,
    **options: Any,
) -> Tensor:
    """What the `attention` module does between its projections, on [batch, tokens, width]."""
    shape = q.shape
    q, k, v = (torch.unflatten(x, -1, (-1, attention.head_dim)) for x in (q, k, v))
    if hasattr(attention, "q_norm"):
        q, k = attention.q_norm(q), attention.k_norm(k)
    q, k = (_rotate(x, *position_embeddings) for x in (q, k))
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    if past_key_values is not None:
        k, v = past_key_values.update(k, v, attention.layer_idx, kwargs=options)

    config = attention.config
    kind = config._attn_implementation
    if (
        kind == "sdpa"
        and shape[1] == 1
        and attention_mask is not None
        and attention_mask.shape[1] == 1
    ):
        # Given a mask, transformers copies the whole cache for each head that shares it. For one
        # token, those heads can stand in for tokens instead.
        grouped = q.reshape(shape[0], k.shape[1], -1, attention.head_dim)
        return nn.functional.scaled_dot_product_attention(
            grouped, k, v, attention_mask, scale=attention.scaling
        ).reshape(shape)
    if type(attention).__name__ != "LlamaAttention":
        options["sliding_window"] = getattr(attention, "sliding_window", config.sliding_window)
    attend = ALL_ATTENTION_FUNCTIONS.get_interface(kind, eager_attention_forward)
    mixed: Tensor = attend(
        attention, q, k, v, attention_mask, dropout=0.0, scaling=attention.scaling, **options
    )[0]
    return mixed.reshape(shape)


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """The rotary embedding of [batch, tokens, heads, size], in three kernels rather than five."""
    half = x.shape[-1] // 2
    cos, sin = cos.unsqueeze(2), sin.unsqueeze(2)
    y: Tensor = x * cos
    y[..., :half].addcmul_(x[..., half:], sin[..., :half], value=-1)
    y[..., half:].addcmul_(x[..., :half], sin[..., half:])
    return y
