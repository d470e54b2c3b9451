"""Times Llama-3-8B's MLP in IREE's runtime, with IREE's own kernels and with ours.

Both come from the same export. `compile` needs IREE's compiler, iree-turbine and quant-opt, and
no GPU; `run` needs a GPU and IREE's runtime.
"""

import argparse
import copy
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.profiler import ProfilerActivity, profile

from timing import open_device

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "examples" / "turbine"))

from mlp import Mlp  # noqa: E402

QUANT_OPT = ROOT / "build" / "bin" / "quant-opt"
CALLS = 30
TOLERANCE = 2e-3
# IREE 3.14 does not know Hopper. The driver compiles Ampere's PTX for it.
IREE_FLAGS = ["--iree-hal-target-device=cuda", "--iree-cuda-target=sm_80"]


def compile_both(args: argparse.Namespace, rows: int) -> None:
    from export import export

    def step(program: str | Path, source: str, result: str, *flags: str) -> None:
        command = [program, f"{rows}.{source}", *flags, "-o", f"{rows}.{result}"]
        subprocess.run(command, cwd=args.folder, check=True)

    hidden, intermediate = args.sizes
    export(hidden, intermediate, rows, args.folder / f"{rows}.torch.mlir")
    generic = ["--compile-to=input", "--mlir-print-op-generic"]
    step("iree-compile", "torch.mlir", "input.mlir", *generic)
    passes = ["--quant-raise", f"--quant-to-iree=chip={args.target}"]
    step(QUANT_OPT, "input.mlir", "ours.mlir", "--allow-unregistered-dialect", *passes)
    step("iree-compile", "input.mlir", "iree.vmfb", *IREE_FLAGS)
    step("iree-compile", "ours.mlir", "ours.vmfb", *IREE_FLAGS)


def load(path: Path, model: Mlp, x: Tensor) -> Callable[[], Any]:
    """A call of the module in `path` with `x`, which is already on the GPU."""
    from iree import runtime

    config = runtime.Config("cuda")
    weights = runtime.ParameterIndex()
    for name, tensor in model.state_dict().items():
        weights.add_buffer(name, tensor.numpy())
    modules = runtime.load_vm_modules(
        runtime.create_io_parameters_module(config.vm_instance, weights.create_provider("model")),
        runtime.VmModule.mmap(config.vm_instance, str(path)),
        config=config,
    )
    return partial(modules[-1].main, runtime.asdevicearray(config.device, x.numpy()))


def call_time(call: Callable[[], Any]) -> float:
    """The median microseconds until the caller has the result, on the GPU."""
    return 1e6 * statistics.median(timeit.repeat(call, repeat=CALLS, number=1))


def gpu_time(call: Callable[[], Any]) -> float:
    """The mean microseconds of a call's kernels and copies, without the gaps between them."""
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        for _ in range(CALLS):
            call()
    events = [e for e in profiler.key_averages() if e.device_type.name == "CUDA"]
    for event in events:
        print(f"  {event.key}: {event.count} of {event.device_time:.1f} us", file=sys.stderr)
    if not events:
        raise SystemExit("expected PyTorch's profiler to see IREE's kernels")
    return float(sum(event.device_time_total for event in events)) / CALLS


def run_both(args: argparse.Namespace, rows: int, model: Mlp) -> bool:
    """Prints a line of the table, and returns whether our result is right."""
    x = torch.randn(rows, args.sizes[0]).half()
    expected = copy.deepcopy(model).cuda()(x.cuda()).float().cpu()
    calls = [load(args.folder / f"{rows}.{name}.vmfb", model, x) for name in ("iree", "ours")]
    errors = [
        float(torch.dist(torch.tensor(call().to_host()).float(), expected) / expected.norm())
        for call in calls
    ]
    cells = [str(rows), *(f"{error:.1e}" for error in errors)]
    for measure in call_time, gpu_time:
        theirs, ours = map(measure, calls)
        cells += [f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.2f}x"]
    print("|", " | ".join(cells), "|", flush=True)
    return errors[1] < TOLERANCE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["compile", "run"])
    parser.add_argument("folder", type=Path, help="for the compiled modules")
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 16, 512])
    parser.add_argument("--sizes", type=int, nargs=2, default=[4096, 14336], metavar="N")
    parser.add_argument("--target", default="sm_90a")
    args = parser.parse_args()
    if args.step == "compile":
        args.folder.mkdir(parents=True, exist_ok=True)
        for rows in args.rows:
            compile_both(args, rows)
        return

    device = open_device()
    model = Mlp(*args.sizes)
    print(f"{torch.cuda.get_device_name(device)}; relative L2 errors, and microseconds\n")
    times = [f"{what}: IREE | ours | ratio" for what in ("Call", "GPU")]
    print(f"| Rows | Error: IREE | ours | {' | '.join(times)} |\n" + "|--:" * 9 + "|")
    wrong = [rows for rows in args.rows if not run_both(args, rows, model)]
    if wrong:
        raise SystemExit(f"expected errors below {TOLERANCE}, got more at {wrong} rows")


if __name__ == "__main__":
    main()
