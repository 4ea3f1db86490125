"""OrClEmb: features are made clustered, orthogonal and sparse, with no adversary."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from nuseg.methods.base import Batch, Method, Terms
from nuseg.methods.losses import cross_entropy, positions
from nuseg.networks.segmenter import Prediction

from ._binary import predicted_classes


class OrClEmb(Method):
    label = "OrClEmb"
    citation = "Toldo, Michieli and Zanuttigh, WACV, 2021"
    group = "baseline"
    values_to_try = {"cluster_weight": [0.005, 0.02], "max_squares_weight": [0.1]}

    cluster_weight: float = 0.1
    orthogonality_weight: float = 0.02
    sparsity_weight: float = 0.02
    max_squares_weight: float = 0.02
    warm_up: float = 0.5

    def step(self, batch: Batch) -> Iterator[Terms]:
        domains = [batch.source] if batch.warming_up else [batch.source, batch.target]
        predictions = self.segmenter.each(*(crops.image for crops in domains))
        terms = {"seg": cross_entropy(predictions[0].logits, batch.source.mask)}
        if not batch.warming_up:
            # The sparsity term needs features of one sign, and not every encoder ends in a ReLU.
            features = [positions(p.bottleneck.float().relu()) for p in predictions]
            smooth = [memberships(p, "bilinear") for p in predictions]
            nearest = torch.cat([memberships(p, "nearest") for p in predictions])
            pooled = torch.cat(features)
            centres, present = centroids(pooled, nearest)
            terms |= {
                "cluster": self.cluster_weight * clustering(features, smooth),
                "orthogonality": self.orthogonality_weight
                * orthogonality(pooled, centres, present),
                "sparsity": self.sparsity_weight * sparsity(centres, present),
                "max_squares": self.max_squares_weight * max_squares(predictions[1].probability),
            }
        yield terms


def memberships(prediction: Prediction, mode: str) -> Tensor:
    """The one-hot predicted class of each position of the bottleneck, (positions, 2)."""
    size = prediction.bottleneck.shape[2:]
    return positions(
        predicted_classes(F.interpolate(prediction.probability.detach(), size, mode=mode))
    )


def centroids(features: Tensor, members: Tensor) -> tuple[Tensor, Tensor]:
    """Each class's mean feature, (2, C), and whether it has any members, (2,)."""
    counts = members.sum(0)
    return members.T @ features / counts.clamp_min(1)[:, None], counts > 0


def clustering(features: list[Tensor], members: list[Tensor]) -> Tensor:
    """Each domain's class-balanced spread about the shared centroids, less their distance."""
    centres, present = centroids(torch.cat(features), torch.cat(members))
    loss = -(centres[0] - centres[1]).abs().mean() * present.all()
    for own_features, own_members in zip(features, members, strict=True):
        distances = (own_features - own_members @ centres).abs().mean(1, keepdim=True)
        spreads, seen = centroids(distances, own_members)
        loss = loss + spreads.sum() / seen.sum()
    return loss


def orthogonality(features: Tensor, centres: Tensor, present: Tensor) -> Tensor:
    """Low when each feature lines up with one centroid and is orthogonal to the other."""
    log_share = (features @ centres.T).log_softmax(1)
    return -(log_share.exp() * log_share).mean() * present.all()


def sparsity(centres: Tensor, present: Tensor) -> Tensor:
    """Low when each channel of a centroid is either off or as high as any."""
    scaled = centres / centres.amax(1, keepdim=True).clamp_min(1e-6)
    return -((scaled - 0.5).square().mean(1) * present).sum() / present.sum()


def max_squares(probability: Tensor) -> Tensor:
    """Rewards confidence, the more in the pixels of an image's rarer class."""
    classes = predicted_classes(probability)
    pixels = probability[0].numel()
    balance = (classes.sum((2, 3), keepdim=True) ** 0.2 * pixels**0.8).clamp_min(1)
    weights = (classes / balance).sum(1, keepdim=True)
    squares = probability.square() + (1 - probability).square()
    return -(weights * squares).sum() / (2 * len(probability))
