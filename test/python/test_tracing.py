"""Traces leave results alone, and put the blocks of several functions on one time axis."""

import json

import pytest
import torch

import quant_opt
from oracle import random_input, random_layer


@pytest.fixture
def calls(load, gpu):
    """Calls of a stream kernel, a tile kernel and a general one."""
    linear = load(random_layer(512, 256, 128)).to(gpu)
    few, many = (random_input((rows, 512), torch.float16, gpu) for rows in (3, 130))
    stream, tile = (linear.specialize(torch.float16, rows) for rows in (3, 130))
    return lambda: [stream(few), tile(many), quant_opt.ops.silu_and_mul(many)]


def read_blocks(trace, path):
    """For each launch, the slices that span its blocks."""
    trace.save(path)
    launches = {}
    for event in json.loads(path.read_text())["traceEvents"]:
        if "launch" in event.get("args", {}):
            launches.setdefault(event["args"]["launch"], []).append(event)
    return [launches[number] for number in sorted(launches)]


def test_calls_follow_each_other(calls, tmp_path):
    expected = calls()
    with quant_opt.Trace() as trace:
        results = calls()
    calls()
    assert all(map(torch.equal, results, expected))
    launches = read_blocks(trace, tmp_path / "trace.json")
    assert [blocks[0]["name"].split("_")[0] for blocks in launches] == ["matmul"] * 2 + ["general"]
    for blocks in launches:
        assert sorted(block["args"]["block"] for block in blocks) == list(range(len(blocks)))
    ends = [max(block["ts"] + block["dur"] for block in blocks) for blocks in launches]
    assert ends == sorted(ends)
    assert trace.summary().count("last step") == 2


def test_a_graph_records_its_last_replay(calls, tmp_path):
    expected, graph = calls(), torch.cuda.CUDAGraph()
    with quant_opt.Trace() as trace, torch.cuda.graph(graph):
        results = calls()
    with pytest.raises(ValueError, match="replay the graph"):
        trace.summary()
    for _ in range(3):
        graph.replay()
    assert len(read_blocks(trace, tmp_path / "trace.json")) == 3
    assert all(map(torch.equal, results, expected))


def test_the_cpu_is_not_traced():
    with quant_opt.Trace() as trace:
        quant_opt.ops.silu_and_mul(torch.ones(2, 16, dtype=torch.float16))
    with pytest.raises(ValueError, match="no launch on a GPU"):
        trace.summary()


def test_traces_do_not_nest():
    with quant_opt.Trace(), pytest.raises(RuntimeError, match="already recording"):
        quant_opt.Trace().__enter__()
