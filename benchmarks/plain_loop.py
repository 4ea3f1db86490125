"""CellSegUDA and NuSegUDA as a plain PyTorch loop, in the order of the authors' code.

It is the peer of the speed benchmark and the reference of the tuned step's tests, so it shares the
networks' layers with nuseg and nothing else: float32, default layout, default Adam, both images
forwarded twice, and each loss read back.
"""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nuseg.methods.base import Method


class PlainLoop:
    """Starts from a copy of the weights of `method`, with the paper's rates and loss weights."""

    def __init__(self, method: Method) -> None:
        parts = copy.deepcopy(method).to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        for layer in parts.modules():
            if isinstance(layer, nn.Conv2d):
                layer.__class__ = nn.Conv2d
        self.parts = parts
        self.full = hasattr(parts, "image_discriminator")
        self.segmenter, self.reconstructor = parts.segmenter, parts.reconstructor.unet
        critics = [m.layers for name, m in parts.named_children() if "discriminator" in name]
        self.critics = nn.ModuleList(critics)
        self.generator_optimisers = [
            torch.optim.Adam(self.segmenter.parameters(), 1e-4),
            torch.optim.Adam(self.reconstructor.parameters(), 1e-3),
        ]
        self.critic_optimiser = torch.optim.Adam(self.critics.parameters(), 1e-3)

    def step(self, source: Tensor, mask: Tensor, target: Tensor) -> dict[str, float]:
        self.critics.requires_grad_(True)
        p_source, p_target = (self.segment(image)[0].detach() for image in (source, target))
        judged = {"dis_prediction": _judge(self.critics[0], p_source, p_target)}
        if self.full:
            judged["dis_image"] = _judge(self.critics[1], target, self.rebuild(p_target).detach())
        values = _minimise(judged, [self.critic_optimiser])

        self.critics.requires_grad_(False)
        (p_source, f_source), (p_target, f_target) = self.segment(source), self.segment(target)
        rebuilt = self.rebuild(p_target)
        losses = {
            "seg": self.supervised(p_source, mask),
            "adv_prediction": 0.001 * _logistic(self.critics[0](p_target), 1),
            "reconstruction": 0.01 * F.mse_loss(rebuilt, target),
        }
        if self.full:
            translated = self.segment(self.rebuild(p_source).detach())[0]
            losses["adv_image"] = 0.001 * _logistic(self.critics[1](rebuilt), 1)
            losses["translated"] = 0.001 * self.supervised(translated, mask)
            losses["cluster"] = 0.002 * _cluster([(p_source, f_source), (p_target, f_target)])
        return values | _minimise(losses, self.generator_optimisers)

    def segment(self, image: Tensor) -> tuple[Tensor, Tensor]:
        features = self.segmenter.encode(image)
        return self.segmenter.decode(features)[0].sigmoid(), features[-1]

    def rebuild(self, probability: Tensor) -> Tensor:
        return self.reconstructor.decode(self.reconstructor.encode(probability))[0]

    def supervised(self, p: Tensor, mask: Tensor) -> Tensor:
        dice = 1 - (2 * (p * mask).sum() + 1) / (p.sum() + mask.sum() + 1)
        return dice - (p * p.clamp_min(1e-30).log()).mean() if self.full else dice


def _logistic(logits: Tensor, label: float) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, torch.full_like(logits, label))


def _judge(critic: nn.Module, real: Tensor, fake: Tensor) -> Tensor:
    return _logistic(critic(real), 1) + _logistic(critic(fake), 0)


def _cluster(domains: list[tuple[Tensor, Tensor]]) -> Tensor:
    features = torch.cat([f.movedim(1, -1).flatten(0, 2) for _, f in domains])
    shrunk = [F.interpolate(p, f.shape[2:], mode="bilinear").flatten() for p, f in domains]
    nucleus = torch.cat(shrunk) > 0.5
    classes = features[~nucleus], features[nucleus]
    if not all(len(members) for members in classes):
        return features.new_zeros(())
    spread = torch.cat([members - members.mean(0) for members in classes]).abs().mean()
    return spread - (classes[0].mean(0) - classes[1].mean(0)).abs().mean()


def _minimise(losses: dict[str, Tensor], optimisers: list[torch.optim.Adam]) -> dict[str, float]:
    for optimiser in optimisers:
        optimiser.zero_grad()
    torch.stack(list(losses.values())).sum().backward()
    for optimiser in optimisers:
        optimiser.step()
    return {name: loss.item() for name, loss in losses.items()}
