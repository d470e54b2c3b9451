import os
from functools import partial

import pytest
import torch

import oracle
import quant_opt
from guarded import GuardedMemory

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def pytest_addoption(parser):
    parser.addoption("--programs", type=int, default=40, help="how many random programs to test")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


@pytest.fixture(params=[pytest.param("cuda", marks=needs_gpu)])
def gpu(request):
    return request.param


@pytest.fixture
def hopper(gpu):
    if torch.cuda.get_device_capability(gpu) != (9, 0):
        pytest.skip("needs a Hopper GPU")
    return gpu


@pytest.fixture(
    params=[
        pytest.param(("cpu", None), id="cpu"),
        pytest.param(("cuda", None), id="cuda", marks=needs_gpu),
        pytest.param(("cuda", "sm_80"), id="cuda-sm_80", marks=needs_gpu),
    ]
)
def backend(request):
    """A device, and the target of the code for it."""
    device, target = request.param
    if target and torch.cuda.get_device_properties().shared_memory_per_multiprocessor < 164 << 10:
        pytest.skip("needs a GPU with the shared memory of sm_80")
    return device, target


@pytest.fixture
def ops_device(backend, monkeypatch):
    """A device on which `quant_opt.ops` compile for the back end's target."""
    device, target = backend
    if not target:
        yield device
        return
    monkeypatch.setattr(quant_opt.dispatch, "compile", partial(quant_opt.compile, target=target))
    quant_opt.dispatch._load.cache_clear()
    yield device
    quant_opt.dispatch._load.cache_clear()


@pytest.fixture
def load(tmp_path_factory):
    """Makes a `Linear` of one of the oracle's layers, by way of a checkpoint."""

    def load(layer, writer=oracle.gptq_v2, **options):
        exported = oracle.export(writer, layer, **options)
        return quant_opt.load_linears(oracle.save(tmp_path_factory.mktemp("m"), *exported))["proj"]

    return load


@pytest.fixture
def memory(monkeypatch):
    memory = GuardedMemory()
    monkeypatch.setattr(torch, "empty_strided", memory.empty_strided)
    return memory


@pytest.fixture(params=[torch.float16, torch.bfloat16], ids=["f16", "bf16"])
def dtype(request):
    return request.param


@pytest.fixture(scope="session", autouse=True)
def empty_kernel_cache(tmp_path_factory):
    """Makes the tests compile, and keeps their modules out of the user's cache."""
    # The workers of pytest-xdist have their folders side by side, and can share kernels.
    own = tmp_path_factory.getbasetemp()
    folder = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("QUANT_OPT_CACHE_DIR", str(folder / "kernels"))
        yield
