"""The outputs of a network's normalised layers, each with the weights that can rescale it."""

from collections.abc import Callable
from contextlib import ExitStack
from itertools import pairwise
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from nuseg.methods.losses import positions

# Takes a layer's output (positions, C), its weight (C, ...) and its bias (C,).
Visit = Callable[[Tensor, Tensor, Tensor], None]


def for_each_normalised_layer(network: nn.Module, images: Tensor, visit: Visit) -> None:
    """Pass `images` through the network once. Later layers see what `visit` did to the weights."""

    def after(layer: Any, inputs: tuple[Tensor, ...], maps: Tensor) -> Tensor:
        visit(positions(maps), layer.weight, layer.bias)
        return layer.forward(*inputs)

    with ExitStack() as hooks, _LayerNorms(visit):
        for layer in _other_layers(network):
            hooks.enter_context(layer.register_forward_hook(after))
        network(images)


class _LayerNorms(TorchFunctionMode):
    """Watches the function, since blocks that call it with a module's weights skip its hooks."""

    def __init__(self, visit: Visit) -> None:
        super().__init__()
        self.visit = visit

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is F.layer_norm and kwargs["bias"] is not None:
            self.visit(function(*args, **kwargs).flatten(0, -2), kwargs["weight"], kwargs["bias"])
        return function(*args, **kwargs)


def _other_layers(network: nn.Module) -> list[nn.Module]:
    """GroupNorm and frozen BatchNorm or, with no normalisation at all, where BatchNorm would be."""
    layers = list(network.modules())
    norms = [m for m in layers if isinstance(m, nn.GroupNorm) or hasattr(m, "running_mean")]
    if norms or any(isinstance(layer, nn.LayerNorm) for layer in layers):
        return norms
    pairs = (
        pair for layer in layers if isinstance(layer, nn.Sequential) for pair in pairwise(layer)
    )
    return [a for a, b in pairs if isinstance(a, nn.Conv2d) and isinstance(b, nn.ReLU)]
