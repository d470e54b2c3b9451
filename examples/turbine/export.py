"""Exports the MLP with iree-turbine, and saves its weights, an input and PyTorch's result."""

import argparse
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import torch
from iree.compiler import ir
from iree.turbine import aot
from iree.turbine.runtime import op_reg
from mlp import GROUP, Mlp

# iree-turbine 3.9 still calls this, which later compilers have dropped.
for kind in ir.IntegerType, ir.RankedTensorType, ir.OpResult:
    kind.isinstance = classmethod(lambda cls, value: isinstance(value, cls))


class Templates(op_reg.impl_helper.TemplateLoader):  # type: ignore[misc]
    def load_template(self, kb: Any, name: str, **sizes: object) -> Any:
        text = Template(Path(__file__).with_name(name).read_text()).substitute(sizes)
        return self._parse_module_asm(kb, text)


@op_reg.CustomOp.register(library=op_reg.def_library("example"))
class GroupMatmul(op_reg.CustomOp):  # type: ignore[misc]
    """PyTorch has no 4-bit tensors to export, so the op states its own IR."""

    signature = "group_matmul(Tensor x, Tensor codes, Tensor scales, Tensor zeros) -> (Tensor)"

    def select(self, selection: Any) -> None:
        x, *weight = (selection.arg_tensor(i) for i in range(4))
        result = selection.return_new_tensor([x.t.shape[0], weight[0].t.shape[0]], x.t.dtype)
        for part in weight:
            part.specialize_all_dims()
        for rows in x, result:
            rows.specialize_dims(1)

    def generate(self, selection: Any, kb: Any) -> None:
        n, groups = selection.arg_descs[2].t.shape
        k = groups * GROUP
        function = Templates().inline_template_function(
            kb, "group_matmul.mlir.in", f"group_matmul_{k}x{n}", n=n, k=k, groups=groups
        )
        kb.yield_results(*op_reg.impl_helper.call_function(function, *kb.arg_bindings))


def export(hidden: int, intermediate: int, rows: int | None, path: Path) -> None:
    """Writes the IR for `rows` rows, or for any number. It names its weights, and holds none."""
    model = Mlp(hidden, intermediate, torch.ops.example.group_matmul)
    aot.externalize_module_parameters(model)
    aot.export(
        model,
        args=(torch.empty(rows or 2, hidden, dtype=torch.float16),),
        dynamic_shapes=None if rows else {"x": {0: torch.export.Dim("rows")}},
    ).save_mlir(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    hidden, intermediate = 256, 512
    export(hidden, intermediate, None, folder / "torch.mlir")

    torch.manual_seed(0)
    model = Mlp(hidden, intermediate)
    aot.save_module_parameters(folder / "weights.irpa", model)
    x = torch.randn(7, hidden).half()
    np.save(folder / "x.npy", x.numpy())
    np.save(folder / "y.npy", model(x).numpy())


if __name__ == "__main__":
    main()
