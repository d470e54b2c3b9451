"""Every plan that the tuner tries is right, and calls follow what it records."""

import json
import os
from pathlib import Path

import pytest
import torch

import quant_opt
from formats import FORMATS
from oracle import assert_product, random_input

F16, BF16 = torch.float16, torch.bfloat16


@pytest.fixture(autouse=True)
def records(tmp_path, monkeypatch):
    """The records of one test, which other tests must not follow."""
    monkeypatch.setenv("QUANT_OPT_CACHE_DIR", str(tmp_path))
    yield lambda: list(Path(os.environ["QUANT_OPT_CACHE_DIR"]).glob("tuning/*/*.json"))
    quant_opt.clear_tuning()


@pytest.fixture
def make(load):
    def make(name, k=512, n=256):
        layer = FORMATS[name].make(k, n, bias=True)
        return load(layer, FORMATS[name].writer), layer

    return make


def trials_of(ranges):
    return [trial for one in ranges for launch in one.launches for trial in launch.trials]


def assert_all_ran(ranges):
    assert {trial.rejection for trial in trials_of(ranges)} <= {None, "short of registers"}
    assert all(0 < one.tuned_us <= one.default_us for one in ranges)


def record(path, rows, plan):
    """Has the record at `path` hold just `plan`."""
    entry = {"rows": rows, "plan": {"schedules": plan.schedules, "decode_once": plan.decode_once}}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"plans": [entry]}))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("gptq3-act-order", F16), ("hqq4", BF16), ("nvfp4-modelopt", BF16), ("fp8-channel", F16)],
    ids=str,
)
def test_a_bound_layer_follows_a_plan_that_decodes_once(make, records, gpu, name, dtype):
    linear, layer = make(name, 576, 200)
    x = random_input((130, len(layer.weight)), dtype, gpu)
    call = linear.to(gpu).specialize(dtype, 130)
    ranges = quant_opt.tune(linear, dtype, rows=[130], candidates=2, progress=None)
    assert_all_ran(ranges)
    (path,), plan = records(), trials_of(ranges)[-1].plan
    assert plan.decode_once

    def count_launches():
        with quant_opt.Trace() as trace:
            y = call(x)
        assert_product(y, x, layer.weight, layer.bias)
        return trace.summary().count(" blocks on ")

    record(path, 130, plan)
    launches = count_launches()
    quant_opt.clear_tuning()
    assert not records()
    assert count_launches() == launches - 1


def test_a_model_tunes_each_shape_once_and_its_kernels_together(make, records, gpu):
    def block():
        gate, up, down = (make("gptq4", *shape)[0] for shape in [(256, 512)] * 2 + [(512, 256)])
        norm = quant_opt.RMSNorm(torch.ones(256, dtype=F16))
        return quant_opt.GatedMLP(gate, up, down, norm=norm, residual=True)

    model, lines = torch.nn.Sequential(block(), block()).to(gpu), []
    ranges = quant_opt.tune(model, rows=[130, 1], candidates=2, progress=lines.append)
    assert [(one.rows, len(one.launches)) for one in ranges] == [(1, 2), (130, 2)]
    assert len(lines) == len(records()) == 2
    assert_all_ran(ranges)


def test_matmuls_of_one_launch_change_together(make, gpu):
    layer = quant_opt.Projections([make(name)[0] for name in ("gptq4", "mxfp4")]).to(gpu)
    ranges = quant_opt.tune(layer, BF16, rows=[8, 130], candidates=2, progress=None)
    assert {len(trial.plan.schedules) for trial in trials_of(ranges)} == {2}
    assert_all_ran(ranges)


def test_inputs_of_8_bits(make, gpu):
    linear = quant_opt.Linear(make("fp8-channel")[0].quantized, activations=quant_opt.Scheme.fp8())
    ranges = quant_opt.tune(linear.to(gpu), rows=[3, 130], candidates=2, progress=None)
    assert [len(one.launches) for one in ranges] == [1, 1]
    assert_all_ran(ranges)


@pytest.mark.parametrize("name", ["nvfp4-compressed", "fp8-block", "gptq8-act-order"])
def test_random_weights_give_finite_results(make, gpu, name):
    function = quant_opt.compile(make(name)[0].ir(F16, rows=5))
    ranges = quant_opt.tune(function, candidates=1, progress=None)
    assert [one.rows for one in ranges] == [5]
    assert_all_ran(ranges)
    with pytest.raises(ValueError, match="are static"):
        quant_opt.tune(function, rows=[5])


def test_an_exception_in_progress_stops_it(make, records, gpu):
    with pytest.raises(ZeroDivisionError):
        quant_opt.tune(
            make("gptq4")[0].to(gpu), rows=[1, 8], candidates=1, progress=lambda _: 1 / 0
        )
    assert [entry["rows"] for entry in json.loads(records()[0].read_text())["plans"]] == [1]


def test_refuses_during_a_capture(make, gpu):
    linear, x = make("gptq4")[0].to(gpu), torch.ones(1, device=gpu)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        x += 1
        with pytest.raises(ValueError, match="being captured"):
            quant_opt.tune(linear)
    graph.replay()
    assert x.item() == 2


def test_refuses_what_it_cannot_tune(make):
    linear = make("gptq4")[0]
    for subject, options, message in [
        (linear, {}, "on a GPU to tune, got one on cpu"),
        (torch.nn.ReLU(), {}, "layers of quant_opt, got ReLU"),
        (linear, {"rows": []}, "at least one count"),
        (linear, {"candidates": -1}, "0 or more, got -1"),
    ]:
        with pytest.raises(ValueError, match=message):
            quant_opt.tune(subject, **options)
