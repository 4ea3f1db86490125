"""The mean of a network's weights over the last steps, which varies less with the seed."""

import torch
from torch import Tensor


class WeightAverage:
    """Follows `state`, the network's own tensors, from step `first` on. Steps count from 1."""

    def __init__(self, state: dict[str, Tensor], first: int) -> None:
        self._first = first
        self._current = {name: value for name, value in state.items() if value.is_floating_point()}
        self.mean = {name: value.clone() for name, value in self._current.items()}

    def add(self, step: int) -> None:
        if step >= self._first:
            means, values = list(self.mean.values()), list(self._current.values())
            torch._foreach_lerp_(means, values, 1 / (step - self._first + 1))

    def after(self, step: int) -> dict[str, Tensor]:
        """What replaces the network's own tensors after `step`: nothing, before the first."""
        return self.mean if step >= self._first else {}
