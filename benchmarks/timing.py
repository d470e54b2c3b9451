"""Captures work as CUDA graphs and times the graphs in turns."""

import math
import random
import statistics
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor
from torch.cuda import CUDAGraph

ROUNDS = 7
TURN_US = 20_000
# A slow graph sits out the later rounds once it has had this long.
BUDGET_US = 500_000


class Turns:
    """Graphs that are timed against each other.

    They share their memory, so a graph's outputs hold only until the next graph is captured.
    """

    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()
        # The pool ends with its last graph, so even those that are not timed stay.
        self._graphs: list[CUDAGraph] = []

    def capture(self, work: Callable[[], list[Tensor]]) -> tuple[CUDAGraph, list[Tensor]]:
        """Returns the graph of `work`, and the outputs of a replay."""
        work()  # Compiling and repacking must not happen during the capture.
        graph = CUDAGraph()
        self._graphs.append(graph)
        with torch.cuda.graph(graph, pool=self._pool):
            outputs = work()
        # The memory may still hold another graph's correct results.
        for output in outputs:
            output.fill_(math.nan)
        graph.replay()
        torch.cuda.synchronize()
        return graph, outputs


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


def median_times(graphs: Sequence[CUDAGraph], turn_us: float = TURN_US) -> list[float]:
    """Each graph's median microseconds.

    A card at its power limit changes its clock with the load, so the graphs take short turns,
    in a new order each round.
    """
    estimates = dict(zip(graphs, replay_times(graphs), strict=True))
    shuffler = random.Random(0)
    order = [
        graph
        for past_rounds in range(ROUNDS)
        for graph in shuffler.sample(graphs, len(graphs))
        if past_rounds * estimates[graph] < BUDGET_US
        for _ in range(math.ceil(turn_us / estimates[graph]))
    ]
    samples: dict[CUDAGraph, list[float]] = {graph: [] for graph in graphs}
    for graph, time in zip(order, replay_times(order), strict=True):
        samples[graph].append(time)
    return [statistics.median(samples[graph]) for graph in graphs]
