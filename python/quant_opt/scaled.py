"""AWQ's scales of an activation, which its checkpoints store as a module of their own."""

import torch
from torch import nn

from .validation import FLOATS, Modules, check_finite, check_tensor


class _ScaledActivation(nn.Module):
    def __init__(self, activation: nn.Module, width: int) -> None:
        super().__init__()
        self.activation = activation
        self.scales = nn.Parameter(torch.empty(width))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = self.activation(x) / self.scales
        return y


def scale_activations(model: nn.Module, modules: Modules) -> None:
    """Where no layer can take in AWQ's scales, as after a GELU, the activation divides by them."""
    known = dict(model.named_modules())
    for name, tensors in modules.items():
        if tensors.keys() == {"scales"} and name in known and not known[name].state_dict():
            check_tensor(f"{name}.scales", tensors["scales"], FLOATS, ["width"])
            check_finite(f"{name}.scales", tensors["scales"])
            model.set_submodule(name, _ScaledActivation(known[name], len(tensors["scales"])))
