"""Poisoned memory between guard bands, for all that a compiled function reads and writes."""

import math
import os

import torch

# All ones is a NaN in each float type, so a stray read spoils the result.
POISON = 0xFF
# Without PyTorch's pool each buffer is an allocation of its own, whose very ends memcheck watches.
BAND = 0 if os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING") else 4096


class GuardedMemory:
    def __init__(self):
        self.buffers = []

    def empty_strided(self, shape, strides, *, dtype, device):
        """Stands in for PyTorch's, from which results, workspaces and repacked weights come."""
        size = math.prod(shape) * dtype.itemsize
        buffer = torch.full([size + 2 * BAND], POISON, dtype=torch.uint8, device=device)
        self.buffers.append(buffer)
        return buffer[BAND : BAND + size].view(dtype).view(shape)

    def copy(self, tensor, device):
        copy = self.empty_strided(tensor.shape, None, dtype=tensor.dtype, device=device)
        return copy.copy_(tensor)

    def check(self):
        for buffer in self.buffers:
            size = len(buffer) - 2 * BAND
            for side, band in ("before", buffer[:BAND]), ("after", buffer[BAND + size :]):
                assert (band == POISON).all(), f"a write {side} a buffer of {size} bytes"
