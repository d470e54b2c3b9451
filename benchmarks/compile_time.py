"""Times compilation, cold and from the cache, of one decoder layer and of many; and tuning."""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import torch

import quant_opt
from decoder_ir import decoder
from formats import FORMATS
from ours import quantized
from report import markdown
from weights import random_weight
from workloads import MODELS, Shapes

DTYPE = torch.float16
HITS = 5


def decoder_layer(shapes: Shapes, device: torch.device) -> torch.nn.ModuleDict:
    weights = [quantized(random_weight(FORMATS["int4"], k, n, device)) for k, n in shapes]
    qkv, output, gate_up, down = (quant_opt.Linear(weight.to("cpu")) for weight in weights)
    norm = quant_opt.RMSNorm(torch.ones(qkv.in_features, dtype=DTYPE))
    return torch.nn.ModuleDict(
        {
            "Norm and QKV": quant_opt.Projections([qkv], norm=norm),
            "Output and residual": quant_opt.ResidualLinear(output),
            "MLP": quant_opt.GatedMLP(gate_up, None, down, norm=norm, residual=True),
        }
    ).to(device)


def load(ir: str, device: torch.device) -> tuple[float, float]:
    """Wall and CPU seconds from text to loaded kernels."""
    start, used = time.perf_counter(), sum(os.times()[:4])
    # `compile` would return the same object again, without asking the disk.
    function = quant_opt.CompiledFunction(ir)
    function.load(device)
    return time.perf_counter() - start, sum(os.times()[:4]) - used


def measure(name: str, ir: str, device: torch.device, cache: Path) -> list[str]:
    known = set(cache.glob("kernels/*"))
    wall, cpu = load(ir, device)
    kernels = len(set(cache.glob("kernels/*")) - known)
    hit = statistics.median(load(ir, device)[0] for _ in range(HITS))
    each = f"{cpu / kernels:.2f}" if kernels else "-"
    return [name, str(kernels), f"{wall:.2f}", each, f"{1000 * hit:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, default="llama-3-8b")
    parser.add_argument("--layers", type=int, default=300, help="of the long function")
    parser.add_argument("--tune", action="store_true", help="also time the tuning of each function")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("expected a CUDA GPU")
    device = torch.device("cuda", torch.cuda.current_device())
    layer = decoder_layer(MODELS[options.model], device)
    sources = {name: module.ir(DTYPE) for name, module in layer.items()}  # type: ignore[operator]
    sources["MLP, under another name"] = sources["MLP"].replace("func.func @", "func.func @other_")
    sources[f"{options.layers} layers"] = decoder(options.layers)
    sources[f"{options.layers} layers, raised"] = decoder(options.layers, upstream=True)

    print(f"{torch.cuda.get_device_name()}, {len(os.sched_getaffinity(0))} cores\n")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["QUANT_OPT_CACHE_DIR"] = cache
        headers = ["Function", "New kernels", "Cold, s", "CPU s a kernel", "From the cache, ms"]
        lines = [measure(name, ir, device, Path(cache)) for name, ir in sources.items()]
        print(markdown(headers, lines), flush=True)
        if not options.tune:
            return
        lines = []
        for name, module in layer.items():
            start = time.perf_counter()
            ranges = quant_opt.tune(module, DTYPE)
            seconds = time.perf_counter() - start
            gains = [each.default_us / each.tuned_us for each in ranges]
            mean = statistics.geometric_mean(gains)
            lines.append([name, f"{seconds:.1f}", f"{mean:.2f}x", f"{max(gains):.2f}x"])
        print(f"\n{markdown(['Function', 'Tuning, s', 'Mean gain', 'Largest gain'], lines)}")


if __name__ == "__main__":
    main()
