"""What the benchmark programs share: options, and the way that results come out."""

import argparse
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from journal import Journal
from reference import FILES, add_reference_folder

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

R = TypeVar("R", bound="DataclassInstance")


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive integer, got '{text}'")
    return int(text)


def new_file(text: str) -> Path:
    path = Path(text)
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"expected a folder at '{path.parent}', found none")
    return path


def add_common_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--reference",
        type=add_reference_folder,
        metavar="DIR",
        help=f"also time this folder's {', '.join(FILES)}",
    )
    add("--json", type=new_file, metavar="FILE", help="write the results here as they come")
    add(
        "--patience",
        type=positive,
        default=900,
        metavar="SECONDS",
        help="take a step that lasts longer to hang, and go on without it (default: %(default)s)",
    )


def run_benchmark(
    options: argparse.Namespace,
    measure: Callable[[Journal[R]], None],
    tables: Callable[[Sequence[R]], Iterable[str]],
) -> list[R]:
    """Prints what was measured and what was skipped, even if it is interrupted."""
    journal: Journal[R] = Journal()

    def write_json() -> None:
        if options.json:
            records = [asdict(result) for result in journal.results.values()]
            options.json.write_text(json.dumps(records, indent=2) + "\n")

    try:
        journal.supervise(lambda: measure(journal), write_json, options.patience)
    finally:
        results = list(journal.results.values())
        for table in tables(results):
            print(f"\n{table}\n")
        for subject, cause in journal.failures.items():
            print(f"skipped {subject}: {cause}")
    return results
