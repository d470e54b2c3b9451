"""Seeds each fuzzer from the tests' files, and runs it. `make fuzz` calls this."""

import argparse
import io
import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np

TESTS = Path(__file__).resolve().parents[1]
STORED = TESTS / "Stored" / "Inputs"


def functions(pattern: str) -> Iterator[str]:
    """Each function of those dialect tests, with its aliases spelled out."""
    for path in sorted(TESTS.glob(f"Dialect/*/{pattern}.mlir")):
        for case in path.read_text().split("// -----"):
            aliases: dict[str, str] = {}
            for item in re.split(r"\n(?=[#!]|func\.func)", re.sub(r"\s*//.*", "", f"\n{case}")):
                name, _, value = item.partition(" = ")
                is_alias = item.startswith(("#", "!"))
                text = value if is_alias else item
                for alias, meaning in aliases.items():
                    text = re.sub(rf"{alias}\b(?!\.)", meaning, text)
                if is_alias:
                    aliases[name] = text
                yield text


def ops() -> Iterator[bytes]:
    for name in "ops", "invalid", "limits":
        yield from (text.encode() for text in functions(name) if text.startswith("func"))


def attributes() -> Iterator[bytes]:
    pattern = r"(?:#quant_ext|!quant_gpu)\.\w+<(?:[^<>]|<[^<>]*>)*>"
    for text in functions("*"):
        yield from (" ".join(found.split()).encode() for found in re.findall(pattern, text))


def module() -> Iterator[bytes]:
    yield from (path.read_bytes() for path in STORED.glob("*.module"))


def record() -> Iterator[bytes]:
    for path in TESTS.glob("*/Inputs/tuning/*/*.json"):
        yield json.dumps(json.loads(path.read_text()) | {"problem": "problem"}).encode()


def npy() -> Iterator[bytes]:
    for dtype in "<f2", ">f4", "<i4", "u1", "V2":
        for shape, version in ((), (1, 0)), ((0, 3), (2, 0)), ((2, 3, 2), (1, 0)):
            file = io.BytesIO()
            np.lib.format.write_array(file, np.zeros(shape, dtype, order="F"), version)
            yield file.getvalue()


SEEDS = {seeds.__name__: seeds for seeds in (attributes, ops, module, record, npy)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--seconds", type=int, required=True, help="for each fuzzer")
    parser.add_argument("--only", choices=SEEDS, nargs="+", default=SEEDS)
    options = parser.parse_args()
    for name in options.only:
        corpus = options.build / "fuzz" / name
        corpus.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(sorted(set(SEEDS[name]()))):
            (corpus / f"seed-{number}").write_bytes(seed)
        flags = {
            "dict": Path(__file__).with_name("fuzz.dict"),
            "max_total_time": options.seconds,
            "timeout": 10,
            "use_counters": 0,  # Or else each length of a list or a message would be news.
            "artifact_prefix": f"{corpus}-",
            "verbosity": 0,
            "close_fd_mask": 2,  # The product's warnings. Reports of findings still show.
            "print_final_stats": 1,
        }
        print(f"fuzz-{name}", flush=True)
        program = options.build / "bin" / f"fuzz-{name}"
        subprocess.run([program, corpus, *(f"-{k}={v}" for k, v in flags.items())], check=True)


if __name__ == "__main__":
    main()
