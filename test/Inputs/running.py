"""Runs IR on NumPy arrays with quant-run."""

import subprocess

import numpy as np
import torch


def run_on_cpu(ir, arrays, folder):
    (folder / "layer.mlir").write_text(ir)
    command = ["quant-run", "layer.mlir", "--device=cpu", "--output=y.npy"]
    for i, array in enumerate(arrays):
        np.save(folder / f"{i}.npy", array)
        command.append(f"--input={i}.npy")
    subprocess.run(command, cwd=folder, check=True)
    return torch.from_numpy(np.load(folder / "y.npy"))
