"""Runs a guide's commands in an empty folder: `guide.py BUILD PAGE [--gpu]`.

Where a `text` block follows an `sh` block, it is what that prints. The section "On the GPU" gets
the mock driver, whose kernels do nothing, unless `--gpu` is given.
"""

import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

project = Path(__file__).parents[2]
build, page, *flags = sys.argv[1:]
script = ["set -euo pipefail"]
for section in re.split(r"^## ", (project / "docs" / page).read_text(), flags=re.MULTILINE):
    is_mocked = section.startswith("On the GPU") and flags != ["--gpu"]
    blocks = re.findall(r"```sh\n(.*?)```(?:\s*```text\n(.*?)```)?", section, re.DOTALL)
    for commands, output in blocks:
        if output and is_mocked:
            # A program may fail only because it finds its results wrong.
            script += [
                f"(export LD_LIBRARY_PATH={shlex.quote(build)}/test/Runtime\n{commands}) >out 2>err"
                " || true",
                "diff err /dev/null",
                f"test $(wc -l <out) = {len(output.splitlines())}",
            ]
        elif output:
            script += [f"{{\n{commands}}} >out", f"printf %s {shlex.quote(output)} | diff - out"]
        else:
            script.append(commands)
assert any("diff - out" in line for line in script)

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "build").symlink_to(build)
    Path(folder, "examples").symlink_to(project / "examples")
    sys.exit(subprocess.run(["bash", "-c", "\n".join(script)], cwd=folder).returncode)
