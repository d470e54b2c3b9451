"""The examples in the ops' and attributes' descriptions parse and verify."""

# RUN: %python %s %project/include

import re
import subprocess
import sys
from pathlib import Path

ALIASES = """
#gptq = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16,
                          zero_packing = <axis = 1>>
#symmetric = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16,
                               zero_offset = 8>
#nvfp4 = #quant_ext.format<code = f4E2M1FN, packing = <axis = 1>, block = [1, 16],
                           scale = f8E4M3FN, global = multiply>
#record = #quant_ext.record<{record}>
#schedule = #quant_ext.schedule<family = stream, rows = 8, records = 2, warps_n = 4, scaling = sum>
"""
# What `#record` stands for, by a part of the example. The first match counts.
RECORDS = {
    "tensor_memory": "code = f4E2M1FN, group = 16, scale = f8E4M3FN",
    "quant_gpu.": "code = ui4, group = 128, scale = f16, zeros = ui4",
    "": "code = ui4, group = 128, scale = f16, zero = 8",
}


def parse(text):
    return subprocess.run(["quant-opt"], input=text, capture_output=True, text=True)


def declare(example, types):
    """A function around `example`, with an argument of each of `types`."""
    arguments = ", ".join(f"{name}: {type}" for name, type in types.items())
    return f"func.func @example({arguments}) {{\n{example}\nreturn\n}}"


def check(example):
    if example.lstrip().startswith("#"):
        return parse(example)
    aliases = ALIASES.format(record=next(RECORDS[part] for part in RECORDS if part in example))
    defined = re.findall(r"%\w+(?=(?:, %\w+)* =|:)", example)
    types = {name: "none" for name in re.findall(r"%\w+", example) if name not in defined}
    # The parser names the type that it wants for each value in turn.
    while True:
        result = parse(aliases + declare(example, types))
        wanted = re.search(r"'(%\w+)' expects different type .*: '(.*)' vs 'none'", result.stderr)
        if not wanted:
            return result
        types[wanted[1]] = wanted[2]


examples = [
    example
    for path in Path(sys.argv[1]).rglob("*.td")
    for example in re.findall(r"```mlir\n(.*?)```", path.read_text(), re.DOTALL)
]
assert examples
errors = [result.stderr for result in map(check, examples) if result.returncode != 0]
assert not errors, "\n".join(errors)
