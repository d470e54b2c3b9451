"""Checks and times the implementations of one workload against each other."""

import gc
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

from torch import Tensor
from torch.cuda import CUDAGraph

from blocks import Run
from implementation import OURS, Implementation
from journal import Journal, log
from report import Result
from steps import TOLERANCES, Step, require_within, step_errors
from timing import Turns, l2_bytes, median_times, poison, replay_times
from workloads import Workload

# A setting is not timed if its trial takes this many times that of the same library's best.
HOPELESS = 2.0
# A peer whose trial takes this many times the best peer's has no part in any ratio.
OUTRUN = 1.5
# Below this the card keeps its clock, so short turns will do.
POWER_LIMITED_ROWS = 128

# The blocks of a layer, for each copy of the weights.
Layers = list[list[Run]]


class Entry(NamedTuple):
    """One setting. If its results are wrong it has no `error`, and its time is only logged."""

    name: str
    label: str
    graph: CUDAGraph
    error: float | None
    trial_us: float


class Comparison:
    """Leaves out whatever fails, at that row count or altogether."""

    def __init__(
        self, name: str, workload: Workload, row_counts: Sequence[int], journal: Journal[Result]
    ) -> None:
        self.name = name
        self.workload = workload
        self.row_counts = row_counts
        self._journal = journal
        self._copies = max(8, math.ceil(8 * l2_bytes() / workload.weight_bytes))
        self._loaded: list[tuple[str, Implementation, dict[str, Layers]]] = []

    def precompile(self, name: str, implementation: Implementation, pool: Executor) -> None:
        """Nothing may be captured or timed until the pool is done, as its tasks use the GPU."""
        subject = f"compiling {name} on {self.name}"

        def submit() -> None:
            tasks = implementation.compilations(self.workload.blocks, self.row_counts)
            for index, task in enumerate(tasks):
                pool.submit(self._journal.spare, f"{subject}, part {index}", task)

        if implementation.takes_format(self.workload.problem.format):
            self._journal.spare(subject, submit)

    def load(self, implementations: Mapping[str, Implementation]) -> None:
        for name, each in implementations.items():
            if each.takes_format(self.workload.problem.format):
                self._journal.attempt(f"{name} on {self.name}", partial(self._load, name, each))
        log(f"{self.name}: loaded {self._copies} copies")

    def measure(self, rows: int, turn_us: float) -> dict[str, float]:
        """The microseconds per layer of each correct implementation, at its best setting."""
        gc.collect()  # Destroying an earlier graph during a capture would spoil it.
        inputs = self.workload.random_inputs(rows)
        turns = Turns()
        point = f"{self.name} at {rows} rows"
        entries: list[Entry] = []
        for name, implementation, settings in self._loaded:
            own: list[Entry] = []
            for setting, layers in settings.items():
                label = f"{name} ({setting})" if setting else name
                subject = f"{label} on {point}"
                if implementation.takes_rows(setting, rows) and (
                    trial := self._try(subject, layers, inputs, turns)
                ):
                    own.append(Entry(name, label, *trial))
            best_us = min((e.trial_us for e in own if e.error is not None), default=math.inf)
            entries += [entry for entry in own if entry.trial_us <= HOPELESS * best_us]

        turn_us /= 1 if rows >= POWER_LIMITED_ROWS else 4
        peers = [entry for entry in entries if entry.name != OURS]
        best_us = min((e.trial_us for e in peers if e.error is not None), default=math.inf)
        outrun = [entry.graph for entry in peers if entry.trial_us > OUTRUN * best_us]
        time_all = partial(median_times, [e.graph for e in entries], turn_us, briefly=outrun)
        totals = self._journal.attempt(f"timing {point}", time_all) or []
        best: dict[str, float] = {}
        for entry, total in zip(entries, totals, strict=False):
            per_layer = total / self._copies
            verdict = "WRONG" if entry.error is None else f"error {entry.error:.1e}"
            log(f"{point}: {entry.label:38}{per_layer:9.1f} us, {verdict}")
            if entry.error is not None:
                best[entry.name] = min(per_layer, best.get(entry.name, math.inf))
        return best

    def _load(self, name: str, implementation: Implementation) -> None:
        copies = [implementation.load(self.workload.blocks) for _ in range(self._copies)]
        settings = {setting: [copy[setting] for copy in copies] for setting in copies[0]}
        self._loaded.append((name, implementation, settings))

    def _try(
        self, subject: str, layers: Layers, inputs: Sequence[Tensor], turns: Turns
    ) -> tuple[CUDAGraph, float | None, float] | None:
        """The rest of an `Entry`, if the layers run."""

        def run() -> list[Step]:
            return [step for layer in layers for step in self.workload.connect(layer, inputs)]

        def capture() -> tuple[CUDAGraph, list[Step], float]:
            graph, steps = turns.capture(run)
            graph.replay()  # The first replay also uploads the graph.
            poison(step.output for step in steps)
            return graph, steps, replay_times([graph])[0]

        if not (captured := self._journal.attempt(subject, capture)):
            return None
        graph, steps, trial_us = captured
        check = partial(require_within, step_errors(steps), TOLERANCES[inputs[0].dtype])
        return graph, self._journal.attempt(f"the time of {subject}", check), trial_us
