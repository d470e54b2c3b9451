"""Chooses plans by measuring them on the GPU, and keeps the choices on disk."""

import json
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from . import _native
from .compiler import CompiledFunction
from .layer import Layer


@dataclass(frozen=True)
class Plan:
    schedules: tuple[str, ...]
    """One for each matmul of a launch, as `Linear` takes them."""
    decode_once: bool
    """The weight is first decoded into the workspace, and the schedules are a dense matmul's."""


@dataclass(frozen=True)
class Trial:
    plan: Plan
    us: float | None
    """The whole function's time in the first measurement, with defaults in its other launches."""
    rejection: str | None


@dataclass(frozen=True)
class TunedLaunch:
    problem: str
    plan: Plan
    trials: tuple[Trial, ...]
    """The default comes first."""


@dataclass(frozen=True)
class TunedRange:
    """What was measured at the upper end of a range of rows."""

    rows: int
    default_us: float
    tuned_us: float
    launches: tuple[TunedLaunch, ...]


def _show(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def tune(
    subject: torch.nn.Module | CompiledFunction,
    dtype: torch.dtype = torch.float16,
    *,
    rows: Iterable[int] | None = None,
    candidates: int | None = None,
    margin: float | None = None,
    progress: Callable[[str], object] | None = _show,
) -> list[TunedRange]:
    """Tunes a function on the current GPU, or each distinct layer of a module on its own.

    Layers are tuned for input of `dtype`, with their real weights. Every function with the same
    launches follows the result from its next call, which compiles; captured graphs do not change.

    `rows` are the counts to measure, by default 19 from 1 to 4096. `candidates` is the number of
    plans to try for each launch at each count. The default plans stay unless others save the
    share `margin` of the time.
    """
    counts = None if rows is None else list(rows)
    if counts == []:
        raise ValueError("rows: expected at least one count")
    if candidates is not None and candidates < 0:
        raise ValueError(f"candidates: expected 0 or more, got {candidates}")

    def run(
        source: tuple[str, str | None, str | None],
        device: torch.device,
        held: Mapping[int, torch.Tensor],
    ) -> list[TunedRange]:
        ir, function, target = source
        # The copy to the host would be captured too.
        if torch.cuda.is_current_stream_capturing():
            raise ValueError("cannot tune while a CUDA graph is being captured; tune first")
        weights = {position: tensor.detach().cpu() for position, tensor in held.items()}
        program = _native.Program(ir, function)
        text = _native.tune(program, device, target, weights, counts, candidates, margin, progress)
        return [_read_range(entry) for entry in json.loads(text)]

    if isinstance(subject, CompiledFunction):
        if not torch.cuda.is_available():
            raise ValueError("expected a GPU to tune on")
        return run(subject.source, torch.device("cuda", torch.cuda.current_device()), {})
    layers = list(_outermost(subject))
    if not layers:
        raise ValueError(
            f"expected a module with layers of quant_opt, got {type(subject).__name__}"
        )
    for layer in layers:
        if layer.device.type != "cuda":
            raise ValueError(f"expected layers on a GPU to tune, got one on {layer.device}")
    ranges, seen = [], set()
    for layer in layers:
        function, ir = layer._build(dtype, None)
        if (key := (ir, layer.device, layer.target)) not in seen:
            seen.add(key)
            ranges += run((ir, None, layer.target), layer.device, function.held)
    return ranges


def clear_tuning() -> None:
    """Deletes the records of all GPUs. Functions return to their defaults at their next call."""
    _native.clear_tuning()


def _outermost(module: torch.nn.Module) -> Iterable[Layer]:
    if isinstance(module, Layer):
        return [module]
    # A fused block of a whole model runs its linears inside functions that are no children.
    fused = list(getattr(getattr(module, "fused", None), "functions", {}).values())
    inside = {part for function in fused for part in function.modules()}
    layers = [layer for child in module.children() for layer in _outermost(child)]
    return fused + [layer for layer in layers if layer not in inside]


def _read_plan(entry: dict[str, Any]) -> Plan:
    return Plan(tuple(entry["schedules"]), entry["decode_once"])


def _read_launch(entry: dict[str, Any]) -> TunedLaunch:
    trials = (Trial(_read_plan(t["plan"]), t["us"], t["rejection"]) for t in entry["trials"])
    return TunedLaunch(entry["problem"], _read_plan(entry["plan"]), tuple(trials))


def _read_range(entry: dict[str, Any]) -> TunedRange:
    launches = tuple(map(_read_launch, entry["launches"]))
    return TunedRange(entry["rows"], entry["default_us"], entry["tuned_us"], launches)
