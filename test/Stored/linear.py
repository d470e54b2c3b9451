"""The first release's files still compute what the oracle does."""

# RUN: %python %s %t cpu %S/Inputs/linear-1.mlir %S/Inputs/linear-1.mlirbc
# RUN: %if hopper %{ %python %s %t cuda %S/Inputs/linear-1.module %}

import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

import oracle

folder, device, *files = sys.argv[1:]
Path(folder).mkdir(exist_ok=True)
layer = oracle.random_layer(256, 64, 128)
_, tensors = oracle.gptq_v2(layer)

for rows in 3, 200:
    x = oracle.random_input((rows, 256), torch.float16)
    flags = [f"--device={device}", "--output=y.npy"]
    for i, array in enumerate([x, *(tensors[name] for name in ("qweight", "scales", "qzeros"))]):
        np.save(f"{folder}/{i}.npy", array)
        flags.append(f"--input={i}.npy")
    for file in files:
        subprocess.run(["quant-run", file, *flags], cwd=folder, check=True)
        oracle.assert_product(torch.from_numpy(np.load(f"{folder}/y.npy")), x, layer.weight)
