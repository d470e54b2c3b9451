"""How timed results are checked: each against float32 arithmetic on the inputs it was given.

Rounding errors add up along a chain of 16-bit kernels. Checking each link on its actual inputs
lets one bound serve every workload. A fused kernel is one link, and so meets that bound over all
of its work.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

# The error's norm over that of the float32 result.
TOLERANCES = {torch.float16: 1e-3, torch.bfloat16: 8e-3}


class Step(NamedTuple):
    output: Tensor
    exact: Callable[..., Tensor]
    inputs: Sequence[Tensor]


def relative_error(output: Tensor, exact: Tensor) -> Tensor:
    if output.shape != exact.shape:
        raise ValueError(f"expected shape {list(exact.shape)}, got {list(output.shape)}")
    error: Tensor = (output - exact).norm() / exact.norm()
    return error


def require_within(errors: Iterable[Tensor], tolerance: float) -> float:
    """Returns the largest error, or raises if it is NaN or beyond the tolerance."""
    values = torch.stack(list(errors)).cpu()
    worst = values.max().item()
    if not worst <= tolerance:
        raise ValueError(
            f"expected an error within {tolerance:.0e}, "
            f"got {worst:.2e} in result {values.argmax().item()} of {len(values)}"
        )
    return worst


def step_errors(steps: Iterable[Step]) -> Iterator[Tensor]:
    # The copies of a layer mostly see equal inputs, and then share their float32 results.
    known: dict[Callable[..., Tensor], Step] = {}
    for output, exact, inputs in steps:
        if exact not in known or not all(map(torch.equal, inputs, known[exact].inputs)):
            known[exact] = Step(exact(*inputs), exact, inputs)
        yield relative_error(output, known[exact].output)
