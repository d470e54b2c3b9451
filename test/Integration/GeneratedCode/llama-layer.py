"""The example of a decoder layer is four launches up to 16 rows, and none of its kernels spills."""

# RUN: quant-compile %project/examples/llama_layer.mlir --report | %python %s

import math
import re
import sys

report = sys.stdin.read()
assert not re.search("spilled bytes: [1-9]|serialized", report), report
launch = r"^  (\w+)(?:, rows (?:from )?(\d+)(?: to (\d+))?)?$"
launches = re.findall(launch, report.split("@layer\n")[1], re.MULTILINE)
for rows in range(1, 17):
    names = [
        name for name, low, high in launches if int(low or 0) <= rows <= float(high or math.inf)
    ]
    # q, k and v; the output; gate and up; down.
    shapes = [name.split("_")[1] for name in names]
    assert shapes == ["2048x2560", "2048x2048", "2048x11264", "5632x2048"], (rows, names)
