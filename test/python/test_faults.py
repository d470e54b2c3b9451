"""When a GPU's memory runs out, a call raises, and the next one with room is right."""

import contextlib
import os

import pytest
import torch

from oracle import assert_product, random_input, random_layer

pytestmark = pytest.mark.skipif(
    "PYTEST_XDIST_WORKER" in os.environ, reason="would take the GPU from the other workers"
)


@contextlib.contextmanager
def no_memory(device):
    """Holds all that torch can get, down to its smallest blocks."""
    held = []
    size = torch.cuda.get_device_properties(device).total_memory
    try:
        while size >= 512:
            try:
                held.append(torch.empty(size, dtype=torch.uint8, device=device))
            except torch.OutOfMemoryError:
                size //= 2
        yield
    finally:
        held.clear()
        torch.cuda.empty_cache()


@pytest.mark.parametrize("is_loaded", [False, True], ids=["first-call", "later-call"])
def test_a_layer_recovers_from_a_full_gpu(load, gpu, is_loaded):
    layer = random_layer(1024, 1000, 128, seed=1)
    linear = load(layer).to(gpu)
    x = random_input((8, 1024), torch.float16, gpu)
    if is_loaded:
        linear(x)
    with no_memory(gpu), pytest.raises(RuntimeError, match="out of memory"):
        linear(x)
    assert_product(linear(x), x, layer.weight)
