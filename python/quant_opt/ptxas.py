"""Points the compiler at the ptxas that pip installs with this package."""

import os
from importlib import metadata
from pathlib import Path


def use_packaged_ptxas() -> None:
    """Does nothing if QUANT_OPT_PTXAS is set, or if NVIDIA's package is absent."""
    for package in metadata.distributions(name="nvidia-cuda-nvcc"):
        for file in package.files or []:
            if file.name == "ptxas":
                os.environ.setdefault("QUANT_OPT_PTXAS", str(Path(file.locate()).absolute()))
