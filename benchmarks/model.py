"""Times a whole Llama-3-8B with random 4-bit weights: loading, memory, and tokens per second.

The checkpoint is written to a temporary folder, which needs 6 GB. It is loaded by one process
with an empty kernel cache, then by another with the cache that the first has filled.
"""

import argparse
import json
import os
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tabulate import tabulate

from command import add_common_options, positive
from journal import Journal

LLAMA_3_8B = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "num_hidden_layers": 32,
    "vocab_size": 128256,
    "max_position_embeddings": 8192,
    "rope_theta": 500000.0,
}
PEERS = ["humming", "f16"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--batches", type=positive, nargs="+", default=[1, 16], help="(default: %(default)s)")
    add(
        "--tokens",
        type=positive,
        default=512,
        help="the length of the prompt, and of the context when decoding (default: %(default)s)",
    )
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="(default: all)")
    add(
        "--config",
        type=json.loads,
        default={},
        metavar="JSON",
        help="other values for keys of Llama-3-8B's config, such as num_hidden_layers",
    )
    add_common_options(parser)
    return parser.parse_args()


def measure(options: argparse.Namespace, journal: Journal[float], folder: Path, cold: bool) -> None:
    # Importing transformers may open the GPU, after which a process cannot fork.
    from model_measures import Measures

    measures = Measures(options, LLAMA_3_8B | options.config, journal, folder / "model")
    if cold:
        measures.load_cold()
    else:
        measures.load_warm_and_run()


def main() -> int:
    options = parse_options()
    journal: Journal[float] = Journal()

    def write_json() -> None:
        if options.json:
            options.json.write_text(json.dumps(journal.results, indent=2) + "\n")

    with TemporaryDirectory() as folder:
        os.environ["QUANT_OPT_CACHE_DIR"] = str(Path(folder, "kernels"))
        try:
            for cold in True, False:
                work = partial(measure, options, journal, Path(folder), cold)
                journal.supervise(work, write_json, options.patience)
        finally:
            print(tabulate(list(journal.results.items()), floatfmt=".5g"))
            for subject, cause in journal.failures.items():
                print(f"skipped {subject}: {cause}", flush=True)
    return 1 if journal.failures else 0


if __name__ == "__main__":
    sys.exit(main())
