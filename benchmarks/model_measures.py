"""What `model.py` measures, each in a process of its own."""

import statistics
import time
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.cuda import CUDAGraph
from transformers import StaticCache

from humming_peer import Humming
from implementation import OURS
from journal import Journal, log
from model_weights import FORMAT, RandomLlama
from peers import Cublas
from quant_opt import from_pretrained
from steps import relative_error, require_within
from timing import Turns, median_times, open_device, poison

# Of the logits against transformers' own model in f16, over all blocks' rounding in both.
TOLERANCE = 2e-2
CALLS = 200
GENERATED = 32
MB = 1e6


def forward(model: Any, ids: Tensor, positions: Tensor, mask: Tensor | None, cache: Any) -> Tensor:
    """The last token's logits. During a capture, the model itself would always make a mask."""
    x = model.model.embed_tokens(ids)
    rotary = model.model.rotary_emb(x, positions)
    for block in model.model.layers:
        x = block(x, attention_mask=mask, position_embeddings=rotary, past_key_values=cache)
    logits: Tensor = model.lm_head(model.model.norm(x[:, -1]))
    return logits


class Step:
    """The work for the next token of each of `batch` sequences, which can be repeated.

    With `decodes`, all tokens but the last are in the cache. Otherwise they are the prompt.
    """

    def __init__(self, llama: RandomLlama, batch: int, tokens: int, decodes: bool) -> None:
        config, device = llama.config, llama.device
        start = tokens - 1 if decodes else 0
        self.ids = torch.randint(config.vocab_size, (batch, tokens - start), device=device)
        self.positions = torch.arange(start, tokens, device=device)[None]
        self.mask: Tensor | None = None
        self.cache: Any = StaticCache(config, max_cache_len=tokens)
        if start:
            like = partial(torch.empty, dtype=FORMAT.activations, device=device)
            self.mask = like(batch, 1, 1, tokens).zero_()
            past = like(2, batch, config.num_key_value_heads, start, config.head_dim).normal_()
            for i in range(config.num_hidden_layers):
                self.cache.update(*past, i)

    def run(self, model: Any) -> tuple[Tensor, Tensor]:
        """The logits, and the token that they choose."""
        logits = forward(model, self.ids, self.positions, self.mask, self.cache)
        self._rewind()
        return logits, logits.argmax(-1)

    def expected(self, dense: Any) -> Tensor:
        logits: Tensor = dense(self.ids, past_key_values=self.cache, logits_to_keep=1).logits
        self._rewind()
        return logits[:, 0].float()

    def _rewind(self) -> None:
        lengths = [layer.cumulative_length for layer in self.cache.layers]
        torch._foreach_sub_(lengths, self.ids.shape[1])


def seconds(work: Callable[[], object], *, waits: bool = True) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    work()
    if waits:
        torch.cuda.synchronize()
    return time.perf_counter() - start


class Measures:
    def __init__(
        self, options: Namespace, sizes: dict[str, Any], journal: Journal[float], folder: Path
    ) -> None:
        self.options, self.journal, self.folder = options, journal, folder
        self.llama = RandomLlama(sizes, open_device())
        self.models: dict[str, Any] = {}
        torch.set_grad_enabled(False)
        log(f"opened {torch.cuda.get_device_name()}")

    def load_cold(self) -> None:
        self._attempt("the checkpoint", partial(self.llama.save, self.folder))
        self._attempt("cold load", partial(self._load, "cold"))

    def load_warm_and_run(self) -> None:
        self._attempt("warm load", partial(self._load, "warm"))
        for name in self.options.peers:
            self._attempt(name, partial(self._load_peer, name))
        dense = self.llama.dense()
        for batch in self.options.batches:
            self._attempt(f"batch {batch}", partial(self._time, dense, batch, decodes=True))
        self._attempt("first token", partial(self._time, dense, 1, decodes=False))
        if OURS in self.models:
            self._attempt("generate", self._time_generate)
            self._attempt("eager calls", partial(self._time_calls, dense))

    def _attempt(self, subject: str, action: Callable[[], object]) -> None:
        self.journal.attempt(subject, action)
        log(subject)

    def _record(self, name: str, value: float) -> None:
        log(f"{name}: {value:.5g}")
        self.journal.record(name, value)

    def _load(self, cache: str) -> None:
        """Up to the first token, since the first call compiles the layers and repacks them."""
        device = self.llama.device
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        start = time.perf_counter()
        model = from_pretrained(self.folder, device_map=device)
        log(f"from_pretrained took {time.perf_counter() - start:.2f} s")
        model(torch.zeros(1, 1, dtype=torch.long, device=device)).logits.argmax().item()
        self._record(f"load, {cache} kernel cache, s", time.perf_counter() - start)
        self.models[OURS] = model

        stored = sum(file.stat().st_size for file in self.folder.glob("*.safetensors"))
        self._record("checkpoint, MB", stored / MB)
        self._record("GPU memory, MB", (torch.cuda.memory_allocated() - before) / MB)
        peak = torch.cuda.max_memory_allocated() - before
        self._record("GPU memory while loading, MB", peak / MB)

    def _load_peer(self, name: str) -> None:
        peer = Humming(None, quick=False) if name == "humming" else Cublas(None)
        rows = [*self.options.batches, self.options.tokens]
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda task: task(), peer.compilations(self.llama.blocks, rows)))
        copies = [peer.load(self.llama.blocks) for _ in range(self.llama.config.num_hidden_layers)]
        for setting in copies[0]:
            model = self.llama.on_kernels([copy[setting] for copy in copies])
            self.models[f"{name} ({setting})"] = model

    def _time(self, dense: Any, batch: int, *, decodes: bool) -> None:
        step = Step(self.llama, batch, self.options.tokens, decodes)
        expected, turns = step.expected(dense), Turns()
        label = f"tokens per second, batch {batch}" if decodes else "first token, ms"
        errors: dict[str, Tensor] = {}

        def capture(name: str) -> CUDAGraph:
            graph, (logits, _) = turns.capture(partial(step.run, self.models[name]))
            poison([logits])
            graph.replay()
            errors[name] = relative_error(logits, expected)
            return graph

        def record(name: str, value: float) -> None:
            log(f"{label}, {name}: {value:.5g}, with an error of {errors[name]:.1e}")
            require_within([errors[name]], TOLERANCE)
            self.journal.record(f"{label}, {name}", value)

        graphs = {
            name: graph
            for name in self.models
            if (graph := self.journal.attempt(f"{label}, {name}", partial(capture, name)))
        }
        for name, us in zip(graphs, median_times(list(graphs.values())), strict=True):
            value = 1e6 * batch / us if decodes else us / 1e3
            self.journal.attempt(f"{label}, {name}", partial(record, name, value))

    def _time_generate(self) -> None:
        ids = torch.zeros(1, 1, dtype=torch.long, device=self.llama.device)
        lengths = {"min_new_tokens": GENERATED, "max_new_tokens": GENERATED}
        generate = partial(self.models[OURS].generate, ids, **lengths)
        generate()
        self._record(
            "tokens per second, batch 1, ours without graphs", GENERATED / seconds(generate)
        )

    def _time_calls(self, dense: Any) -> None:
        """The host's share of one row through a module. The calls all fit in the GPU's queue."""
        x = dense.lm_head.weight[:1].clone()

        def call(module: Any) -> None:
            for _ in range(CALLS):
                module(x)

        for name, model in (OURS, self.models[OURS]), ("torch", dense):
            calls = partial(call, model.model.layers[0].self_attn.o_proj)
            times = [seconds(calls, waits=False) for _ in range(9)]
            self._record(f"eager call, {name}, µs", 1e6 * statistics.median(times) / CALLS)
