"""Captures work as CUDA graphs and times the graphs in turns."""

import math
import random
import statistics
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor
from torch.cuda import CUDAGraph

T = TypeVar("T")

ROUNDS = 7
TURN_US = 20_000
# After this many rounds, a slow graph sits out once it has had twice its share of the time.
LEAST_ROUNDS = 3
INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32}


class BrokenCaptureError(Exception):
    """A capture could not be ended, which leaves torch unable to begin another."""


def open_device() -> torch.device:
    if not torch.cuda.is_available():
        raise SystemExit("expected a CUDA GPU, found none")
    torch.manual_seed(0)
    torch.set_num_threads(1)  # The cores are for the compilers.
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    return torch.device("cuda", torch.cuda.current_device())


def device_works() -> bool:
    """After a kernel has faulted, every call to CUDA fails."""
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


def l2_bytes() -> int:
    size: int = torch.cuda.get_device_properties().L2_cache_size
    return size


def bits(tensor: Tensor) -> Tensor:
    return tensor.view(INTEGERS[tensor.element_size()])


def poison(tensors: Iterable[Tensor]) -> None:
    """Sets every bit, which is NaN in all float types."""
    for tensor in tensors:
        bits(tensor).fill_(-1)


@cache
def capture_stream() -> torch.cuda.Stream:
    new_stream: Callable[[], torch.cuda.Stream] = torch.cuda.Stream
    return new_stream()


class Turns:
    """Graphs that are timed against each other.

    They share their memory, so a graph's outputs hold only until the next graph is captured,
    and before a replay they may hold another graph's correct results.
    """

    def __init__(self) -> None:
        torch.cuda.empty_cache()  # Nothing can be released during a capture.
        self._pool = torch.cuda.graph_pool_handle()
        # The pool ends with its last graph, so even those that are not timed stay.
        self._graphs: list[CUDAGraph] = []

    def capture(self, work: Callable[[], T]) -> tuple[CUDAGraph, T]:
        """Returns the graph of `work`, and the outputs that a replay fills."""
        graph = CUDAGraph()
        self._graphs.append(graph)
        torch.cuda.synchronize()
        with torch.cuda.stream(capture_stream()):
            work()  # Compiling and tuning must not happen during the capture.
            torch.cuda.synchronize()
            graph.capture_begin(self._pool)
            try:
                return graph, work()
            finally:
                try:
                    graph.capture_end()
                except RuntimeError as error:
                    raise BrokenCaptureError(error.__context__ or error) from error


def replay_times(graphs: Sequence[CUDAGraph]) -> list[float]:
    """The microseconds that each graph takes when they run back to back."""
    new_event: Callable[..., torch.cuda.Event] = torch.cuda.Event
    events = [new_event(enable_timing=True) for _ in range(len(graphs) + 1)]
    events[0].record()
    for graph, event in zip(graphs, events[1:], strict=True):
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return [1000 * start.elapsed_time(end) for start, end in pairwise(events)]


def median_times(
    graphs: Sequence[CUDAGraph],
    turn_us: float = TURN_US,
    before_each: Sequence[CUDAGraph] = (),
    briefly: Sequence[CUDAGraph] = (),
) -> list[float]:
    """Each graph's median microseconds, which do not include the graphs `before_each` replay.

    A card at its power limit changes its clock with the load, so the graphs take short turns,
    in a new order each round. Those that are to be timed only `briefly` stop after a few.
    """
    overhead = sum(replay_times(before_each))
    estimates = {
        graph: overhead + time for graph, time in zip(graphs, replay_times(graphs), strict=True)
    }
    shuffler = random.Random(0)
    order = [
        replayed
        for past_rounds in range(ROUNDS)
        for graph in shuffler.sample(graphs, len(graphs))
        if past_rounds < LEAST_ROUNDS
        or (graph not in briefly and past_rounds * estimates[graph] < 2 * ROUNDS * turn_us)
        for replayed in [*before_each, graph] * math.ceil(turn_us / estimates[graph])
    ]
    samples: dict[CUDAGraph, list[float]] = {graph: [] for graph in order}
    for graph, time in zip(order, replay_times(order), strict=True):
        samples[graph].append(time)
    return [statistics.median(samples[graph]) for graph in graphs]
