"""Times the default schedules against the tuner's best, on other models' shapes."""

import argparse
import json
import os
import statistics
import tempfile
from dataclasses import asdict
from pathlib import Path

import torch

import quant_opt
from formats import FORMATS
from ours import quantized
from report import markdown
from weights import random_weight
from workloads import MODEL_ROWS, MODELS, OTHER_MODELS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=OTHER_MODELS)
    parser.add_argument("--rows", nargs="+", type=int, default=MODEL_ROWS)
    parser.add_argument("--json", type=Path, help="where to write every plan's time")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("expected a CUDA GPU")
    device = torch.device("cuda", torch.cuda.current_device())

    lines, ratios, trials = [], [], []
    with tempfile.TemporaryDirectory() as cache:
        os.environ["QUANT_OPT_CACHE_DIR"] = cache
        for k, n in dict.fromkeys(shape for model in options.models for shape in MODELS[model]):
            layer = quant_opt.Linear(quantized(random_weight(FORMATS["int4"], k, n, device)))
            ranges = quant_opt.tune(layer, rows=options.rows, margin=0, progress=None)
            own = [each.default_us / each.tuned_us for each in ranges]
            lines.append([f"{k} x {n}", *(f"{ratio:.2f}" for ratio in own)])
            ratios += own
            trials += [["int4", k, n, asdict(each)] for each in ranges]
            if options.json:
                options.json.write_text(json.dumps(trials))
    print(torch.cuda.get_device_name())
    print(markdown(["Default over tuned, at rows", *map(str, sorted(options.rows))], lines))
    print(f"geometric mean {statistics.geometric_mean(ratios):.3f}, worst {max(ratios):.2f}")


if __name__ == "__main__":
    main()
