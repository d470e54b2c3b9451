"""The lit suite. Run all of it with `ninja check-quant-opt`, or part with `lit build/test/DIR`."""

# ruff: noqa: F821 (lit defines `config`)

import os
import shlex
from pathlib import Path

import lit.formats

tests = Path(config.project_root) / "test"
inputs = tests / "Inputs"

config.name = "quant-opt"
config.test_format = lit.formats.ShTest()
config.test_source_root = str(tests)
config.suffixes = [".mlir", ".py", ".test"]
config.excludes = ["Inputs", "Runtime", "python", "lit.cfg.py"]

python = shlex.quote(config.python)
config.substitutions += [
    ("%python", python),
    ("%project", shlex.quote(config.project_root)),
    ("%bin", shlex.quote(config.tool_dirs[0])),
    ("%layer", f"{python} {shlex.quote(str(inputs / 'layer.py'))}"),
]

config.environment |= {
    "PATH": os.pathsep.join([*config.tool_dirs, config.environment["PATH"]]),
    "PYTHONPATH": os.pathsep.join(map(str, [inputs, tests / "python"])),
    "QUANT_OPT_CACHE_DIR": str(Path(config.test_exec_root) / "cache"),
    # A capture then ends with its case, unless its name starts with $.
    "FILECHECK_OPTS": "--enable-var-scope",
}
for name in ("CUDA_HOME", "QUANT_OPT_PTXAS"):
    if name in os.environ:
        config.environment[name] = os.environ[name]

if config.built_in_ptxas:
    config.available_features.add("built-in-ptxas")
