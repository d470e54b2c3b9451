from typing import Any

import torch

class CompileError(Exception): ...

class Program:
    def __init__(self, ir: str, function: str | None) -> None: ...
    @property
    def weight_arguments(self) -> list[int]: ...

class DeviceFunction:
    def __init__(self, program: Program, device: torch.device, target: str | None) -> None: ...
    def __call__(
        self,
        *tensors: torch.Tensor,
        out: torch.Tensor | tuple[torch.Tensor, ...] | None = None,
        in_place: int | None = None,
    ) -> Any: ...
    def bind(self, *weights: torch.Tensor) -> DeviceFunction: ...
