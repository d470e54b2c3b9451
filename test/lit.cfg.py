"""The lit suite. Run all of it with `ninja check-quant-opt`, or part with `lit build/test/DIR`."""

# ruff: noqa: F821 (lit defines `config`)

import ctypes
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
config.excludes = ["Fuzz", "Inputs", "Runtime", "python", "lit.cfg.py"]

python = shlex.quote(config.python)
config.substitutions += [
    ("%python", python),
    ("%project", shlex.quote(config.project_root)),
    ("%bin", shlex.quote(config.tool_dirs[0])),
    ("%lib", shlex.quote(f"{config.build_root}/lib")),
    ("%mock-driver", "env LD_LIBRARY_PATH=" + shlex.quote(f"{config.test_exec_root}/Runtime")),
    ("%guide", shlex.join([config.python, str(inputs / "guide.py"), config.build_root])),
    ("%ptxas", shlex.quote(config.built_in_ptxas)),
    ("%layer", f"{python} {shlex.quote(str(inputs / 'layer.py'))}"),
]

config.environment |= {
    "PATH": os.pathsep.join([*config.tool_dirs, config.environment["PATH"]]),
    "PYTHONPATH": os.pathsep.join(map(str, [inputs, tests / "python"])),
    "QUANT_OPT_CACHE_DIR": str(Path(config.test_exec_root) / "cache"),
    # A capture then ends with its case, unless its name starts with $.
    "FILECHECK_OPTS": "--enable-var-scope",
}
for name in ("CUDA_HOME", "CUDA_VISIBLE_DEVICES", "QUANT_OPT_PTXAS"):
    if name in os.environ:
        config.environment[name] = os.environ[name]

if config.built_in_ptxas:
    config.available_features.add("built-in-ptxas")


def has_hopper():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    major, minor = ctypes.c_int(), ctypes.c_int()
    driver.cuInit(0)
    driver.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), 0)
    return major.value == 9


if has_hopper():
    config.available_features.add("hopper")
