"""A timeline of the GPU's blocks, over any number of compiled functions."""

import os
from pathlib import Path
from typing import Self

from . import _native
from .saving import staged


class Trace:
    """Inside a `with`, this thread's calls on a GPU run kernels that record their phases.

    Those are compiled at a function's first such call, and use the weights that it has bound.
    Calls that are captured in a CUDA graph record on every replay, and the last one counts.
    """

    def __init__(self) -> None:
        self._trace = _native.Trace()

    def __enter__(self) -> Self:
        self._trace.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._trace.stop()

    def summary(self) -> str:
        """For each launch, when its blocks reached each phase and where they ran."""
        return self._trace.describe(json=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes Chrome's trace events, which Perfetto opens."""
        file = Path(path).resolve()
        if file.exists() and not file.is_file():
            raise ValueError(f"{path}: expected the name of a regular file")
        with staged(file.parent) as stage:
            (stage / file.name).write_text(self._trace.describe(json=True))
