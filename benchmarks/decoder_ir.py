"""One function of many decoder layers, in our dialect and as a host's front end writes it."""

import re
from pathlib import Path

LAYER = Path(__file__).parents[1] / "examples" / "llama_layer.mlir"
GROUP = 128
PROJECTION = re.compile(
    r"%(\w+)_weight = quant_ext.dequantize.*?tensor<(\d+)x(\d+)xf16>\n"
    r"  %\1 = quant_ext.matmul ins\((%\w+), .*?outs\((%\w+) : (!\w+)\) -> !\w+",
    re.DOTALL,
)
UPSTREAM_PROJECTION = """%{name}_shape = tensor.empty() : {weight}
  %{name}_weight = linalg.generic {{
      indexing_maps = [#each, #group, #group, #each],
      iterator_types = ["parallel", "parallel", "parallel"]}}
      ins(%{name}_codes, %{name}_scales, %{name}_zeros : {codes}, {scales}, {scales})
      outs(%{name}_shape : {weight}) {{
  ^bb0(%code: i4, %scale: f16, %zero: f16, %out: f16):
    %real = arith.uitofp %code : i4 to f16
    %centered = arith.subf %real, %zero : f16
    %scaled = arith.mulf %centered, %scale : f16
    linalg.yield %scaled : f16
  }} -> {weight}
  %{name}_input = tensor.expand_shape {x} [[0], [1, 2]] output_shape [%rows, {groups}, {group}]
      : tensor<?x{k}xf16> into {split}
  %{name}_zero = arith.constant 0.0 : f16
  %{name}_start = linalg.fill ins(%{name}_zero : f16) outs({empty} : {y}) -> {y}
  %{name} = linalg.contract indexing_maps = [#input, #weight, #sum]
      ins(%{name}_input, %{name}_weight : {split}, {weight}) outs(%{name}_start : {y}) -> {y}"""
MAPS = """#each = affine_map<(n, g, k) -> (n, g, k)>
#group = affine_map<(n, g, k) -> (n, g)>
#input = affine_map<(m, n, g, k) -> (m, g, k)>
#weight = affine_map<(m, n, g, k) -> (n, g, k)>
#sum = affine_map<(m, n, g, k) -> (m, n)>
"""


def to_upstream(layer: str) -> str:
    """The layer with each of its matmuls as in `examples/upstream.mlir`."""
    for match in PROJECTION.finditer(layer):
        name, k, n, x, empty, y = match.groups()
        groups = int(k) // GROUP
        types = {
            "codes": f"tensor<{n}x{groups}x{GROUP}xi4>",
            "scales": f"tensor<{n}x{groups}xf16>",
            "weight": f"tensor<{n}x{groups}x{GROUP}xf16>",
            "split": f"tensor<?x{groups}x{GROUP}xf16>",
        }
        projection = UPSTREAM_PROJECTION.format(
            name=name, k=k, x=x, empty=empty, y=y, groups=groups, group=GROUP, **types
        )
        layer = layer.replace(match[0], projection)
        for part, like in ("codes", "codes"), ("scales", "scales"), ("zeros", "scales"):
            layer = re.sub(rf"(%{name}_{part}): tensor<\w+>", rf"\1: {types[like]}", layer)
    return MAPS + layer


def decoder(layers: int, *, upstream: bool = False) -> str:
    """Each layer has its own weights, takes the last one's q as attention, and returns k and v."""
    layer = LAYER.read_text().replace("func.func @layer", "func.func private @layer")
    layer = to_upstream(layer) if upstream else layer
    weights = re.findall(r"(%\w+): (tensor<\w+>)", layer)
    types = ", ".join(["!narrow", "!narrow", *(type for _, type in weights)])
    arguments, calls, results = ["%y0: !narrow", "%q0: !narrow"], [], []
    for i in range(layers):
        arguments += [f"{name}{i}: {type}" for name, type in weights]
        operands = ", ".join([f"%y{i}", f"%q{i}", *(f"{name}{i}" for name, _ in weights)])
        calls.append(
            f"  %q{i + 1}, %k{i}, %v{i}, %y{i + 1} = call @layer({operands})"
            f" : ({types}) -> (!narrow, !heads, !heads, !narrow)\n"
        )
        results += [f"%k{i}", f"%v{i}"]
    returned = ", ".join(["!narrow", "!narrow", *["!heads"] * len(results)])
    return (
        f"{layer}\nfunc.func @decoder({', '.join(arguments)}) -> ({returned}) {{\n{''.join(calls)}"
        f"  return %q{layers}, %y{layers}, {', '.join(results)} : {returned}\n}}\n"
    )
