import pytest
import torch

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


@pytest.fixture(params=[pytest.param("cuda", marks=needs_gpu)])
def gpu(request):
    return request.param


@pytest.fixture(params=[torch.float16, torch.bfloat16], ids=["f16", "bf16"])
def dtype(request):
    return request.param


@pytest.fixture(scope="session", autouse=True)
def empty_kernel_cache(tmp_path_factory):
    """Makes the tests compile, and keeps their modules out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("QUANT_OPT_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
        yield
