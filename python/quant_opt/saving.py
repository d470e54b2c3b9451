"""Writes files so that a full disk or a killed process costs none of those that they replace."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from .config import SETTING_FILES

_CHECKPOINT_FILE = re.compile(r"model(-\d+-of-\d+)?\.safetensors(\.index\.json)?")


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """An empty folder of the same name, whose files move to `folder` if the body succeeds."""
    with TemporaryDirectory(prefix=".saving-", dir=folder) as parent:
        stage = Path(parent, folder.resolve().name)
        stage.mkdir(exist_ok=True)
        yield stage
        # An index goes after the files that it lists.
        files = sorted(filter(Path.is_file, stage.rglob("*")), key=lambda f: f.suffix == ".json")
        for file in files:
            with file.open("rb") as opened:
                os.fsync(opened.fileno())
        for file in files:
            target = folder / file.relative_to(stage)
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)


@contextmanager
def staged_checkpoint(folder: Path) -> Iterator[Path]:
    """As `staged`, and then deletes what of an earlier checkpoint would be read in its place."""
    folder.mkdir(parents=True, exist_ok=True)
    with staged(folder) as stage:
        yield stage
        saved = {file.name for file in stage.iterdir()}
    if any(map(_CHECKPOINT_FILE.fullmatch, saved)):
        for name in {file.name for file in folder.iterdir()} - saved:
            if name in SETTING_FILES or _CHECKPOINT_FILE.fullmatch(name):
                (folder / name).unlink()
