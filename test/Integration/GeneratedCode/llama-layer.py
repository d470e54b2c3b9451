"""The example layer is four matmuls, with its norms in them at one row. None spills."""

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
    expected = ["norm", "2048x2560", "2048x2048", "norm", "2048x11264", "5632x2048"]
    shapes = [name.split("_")[1] if name.startswith("matmul") else "norm" for name in names]
    assert shapes == [shape for shape in expected if rows > 1 or shape != "norm"], (rows, names)
