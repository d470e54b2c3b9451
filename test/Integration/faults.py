"""Whatever happens to the disk or to a compile, the tools get the same code, or say why not."""

# REQUIRES: built-in-ptxas
# RUN: rm -rf %t && mkdir %t && cd %t
# RUN: %layer 256x64 --rows=8 > layer.mlir
# RUN: %mock-driver %python %s %ptxas

import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

cache = Path("cache")
os.environ["QUANT_OPT_CACHE_DIR"] = str(cache)
os.environ["TMPDIR"] = str(Path.cwd())
os.environ.pop("CUDA_VISIBLE_DEVICES", None)

# Runs ptxas, and then the shell command in $FAULT. Its last argument is the cubin.
ptxas = Path("ptxas").absolute()
ptxas.write_text(f'#!/bin/sh\n"{sys.argv[1]}" "$@" || exit\nshift 5\neval "$FAULT"\n')
ptxas.chmod(0o700)
os.environ["QUANT_OPT_PTXAS"] = str(ptxas)

RUN = ["quant-run", "layer.mlir", "--device=cuda"]


def run(command=RUN, fault="", room=None):
    """With `room`, the disk is full for any file past that many bytes."""

    def fill_disk():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGXFSZ])
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    env = os.environ | {"FAULT": fault}
    return subprocess.run(
        command, env=env, capture_output=True, text=True, preexec_fn=room and fill_disk
    )


def entries():
    return {path: path.read_bytes() for path in cache.glob("*/entry-*")}


def assert_mended(result):
    assert (result.returncode, result.stderr) == (0, ""), result
    assert entries() == expected


def restart():
    shutil.rmtree(cache, ignore_errors=True)
    # With a folder for its records, a function also caches which it looks for.
    (cache / "tuning" / "Mock_GPU-132SMs-sm_90a").mkdir(0o700, parents=True)


restart()
assert run().returncode == 0
expected = entries()
assert {path.parent.name for path in expected} == {"kernels", "modules", "problems", "signatures"}

# A full cache needs no ptxas.
assert_mended(run(fault="exit 1"))

# Damage to every entry. The middle of those with code is in a cubin.
for damage in (
    lambda data, half: data[:half],
    lambda data, half: data[:half] + bytes([data[half] ^ 1]) + data[half + 1 :],
    lambda data, half: data[:-half] + bytes(half),
):
    for path, data in expected.items():
        path.write_bytes(damage(data, len(data) // 2))
    assert_mended(run())

# A compile that is killed, once some kernel is in the cache.
restart()
assert run(fault='grep -q matmul "$1" && kill -9 $PPID; true').returncode == -signal.SIGKILL
assert_mended(run())

# A ptxas that reports success, but found no room.
restart()
result = run(fault='truncate --size=2000 "$1"')
assert result.returncode == 1, result
assert "expected a whole cubin" in result.stderr
result = run(["quant-compile", "layer.mlir", "--emit=module"], fault='truncate --size=2000 "$1"')
assert (result.returncode, result.stdout) == (1, ""), result
assert_mended(run())

restart()
for process in [subprocess.Popen(RUN, stdout=subprocess.DEVNULL) for _ in range(8)]:
    assert process.wait() == 0
assert entries() == expected
assert not list(cache.glob("*/.*"))

# A disk with room for each kernel, but not for the module.
(module,) = cache.glob("modules/*")
module.unlink()
result = run(room=len(expected[module]) - 1)
assert result.returncode == 0, result
assert result.stderr.startswith("warning: compiled code is not cached: cannot write"), result
assert_mended(run())

output = Path("output")
for command in [*RUN, "--output=output"], ["quant-compile", "layer.mlir", "-o=output"]:
    output.write_text("precious")
    result = run(command, room=500)
    assert (result.returncode, output.read_text()) == (1, "precious"), result
    assert result.stderr == "error: cannot write 'output': File too large\n"
    assert not list(Path().glob(".quant-opt-*"))
