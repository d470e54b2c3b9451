"""The IR after each pass of --quant-to-nvvm parses and verifies, and compiles to the same code."""

# RUN: %python %s

import re
import subprocess
from collections import Counter

from layer import layer_ir

SCHEDULES = {
    "mma.sync": "family = stream, rows = 8, records = 1, warps_n = 2, warps_k = 2, split = 2, "
    "scaling = sum",
    "wgmma.mma_async": "family = tile, rows = 16, records = 1, warps_n = 4, scaling = fragment, "
    "blocks = 4, band = 2",
}
DUMP = [
    "--mlir-print-ir-after-all",
    "--mlir-print-ir-after-change",
    "--mlir-print-ir-module-scope",
    "--mlir-disable-threading",
]


def get_levels(source):
    """Each pass that changes the module, with the module after it."""
    command = ["quant-opt", "--quant-to-nvvm", *DUMP]
    log = subprocess.run(command, input=source, capture_output=True, text=True, check=True).stderr
    parts = re.split(r"^// -----// IR Dump After \S+ \((\S+)\).*$", log, flags=re.MULTILINE)
    return list(zip(parts[1::2], parts[2::2], strict=True))


def run(command, ir):
    done = subprocess.run(command, input=ir, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def summarize(ir):
    """What the code does, leaving out the arithmetic that a second cleanup may change."""
    effects = "mma|wgmma|ldmatrix|cp|st|mbarrier|bar|barrier|fence|griddepcontrol"
    pattern = rf"\b(?:{effects})\.[\w.:]+|\.entry \w+|\.maxntid.*"
    return Counter(re.findall(pattern, run(["quant-compile", "-"], ir)))


def check(ir, expected):
    run(["quant-opt", "--verify-roundtrip"], ir)
    actual = summarize(ir)
    assert actual == expected, f"extra: {actual - expected}, missing: {expected - actual}"


failures = []
for instruction, schedule in SCHEDULES.items():
    source = layer_ir(512, 72, group=64, bias=True, schedule=schedule)
    expected = summarize(source)
    assert any(line.startswith(instruction) for line in expected)
    levels = get_levels(source)
    assert {"quant-lay-out", "quant-gpu-distribute", "quant-kernel-to-llvm"} <= dict(levels).keys()
    for name, ir in levels:
        try:
            check(ir, expected)
        except AssertionError as error:
            failures.append(f"{instruction}, after {name}: {error}")
assert not failures, "\n".join(failures)
