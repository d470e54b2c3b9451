"""Finds where a checkpoint's tensors go in a model, as transformers does."""

from functools import partial

import torch
from transformers import PreTrainedModel
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightConverter, WeightRenaming, rename_source_key

from .validation import CheckpointError


class Names:
    """`expected` is the state of the model as transformers builds it."""

    def __init__(self, model: PreTrainedModel, expected: dict[str, torch.Tensor]) -> None:
        steps = get_model_conversion_mapping(model)
        self._expected = expected
        self._rename = partial(
            rename_source_key,
            weight_renamings=[step for step in steps if isinstance(step, WeightRenaming)],
            weight_converters=[step for step in steps if isinstance(step, WeightConverter)],
            base_model_prefix=model.base_model_prefix,
            meta_state_dict=expected,
        )

    def of_tensor(self, stored: str) -> str:
        return stored if stored in self._expected else self._rename(stored)[0]

    def of_matrix(self, stored: str) -> str | None:
        """The module for a quantized one, or None if this model has no use for it."""
        name = self.of_tensor(f"{stored}.weight")
        if name not in self._expected:
            return None
        if name != f"{stored}.weight" and self._rename(f"{stored}.weight")[1]:
            raise CheckpointError(
                f"{stored}: transformers stacks or splits this layer into {name}, "
                "and such weights, like stacked experts, are not supported"
            )
        return name.removesuffix(".weight")
