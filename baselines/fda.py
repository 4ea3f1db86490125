"""FDA: source images take the low-frequency amplitudes of target images, and keep their phase."""

from collections.abc import Iterator

import torch
from torch import Tensor

from nuseg.methods.base import Batch, Method, Terms
from nuseg.methods.losses import cross_entropy

from ._binary import self_information


class FDA(Method):
    label = "FDA"
    citation = "Yang and Soatto, CVPR, 2020"
    values_to_try = {"beta": [0.005, 0.02], "entropy_weight": [0.0005]}

    beta: float = 0.01  # the band's half-width, as a share of a whole image's shorter side
    entropy_weight: float = 0.005

    def build(self, width: int) -> None:
        self.register_buffer("cutoffs", torch.empty(0, 2), persistent=False)

    def prepare(self, source: list[Tensor], target: list[Tensor]) -> None:
        cutoffs = [cutoff(image.shape[1], image.shape[2], self.beta) for image in source]
        self.cutoffs = torch.tensor(cutoffs, device=source[0].device)

    def step(self, batch: Batch) -> Iterator[Terms]:
        cutoffs = self.cutoffs[batch.source.index]
        restyled = swap_amplitudes(batch.source.rgb, batch.target.rgb, cutoffs)
        source, target = self.segmenter.each(self.standardise_target(restyled), batch.target.image)
        entropy = self_information(target.logits).sum(1)
        yield {
            "seg": cross_entropy(source.logits, batch.source.mask),
            "entropy": self.entropy_weight * (entropy.square() + 1e-8).square().mean(),
        }


def cutoff(height: int, width: int, beta: float) -> tuple[float, float]:
    """Where a whole image's published window ends, down and across, in cycles per pixel."""
    edge = int(beta * min(height, width)) + 0.5
    return edge / height, edge / width


def swap_amplitudes(source: Tensor, target: Tensor, cutoffs: Tensor) -> Tensor:
    """Each source crop with its target crop's amplitudes below its `cutoffs`, which are (N, 2).

    A crop's spectrum is coarser than its image's, so the window can end within one of its bins.
    That bin moves by the share of it that the window covers.
    """
    (rows, down), (columns, across) = (
        _window(source.shape[2 + axis], target.shape[2 + axis], cutoffs[:, axis]) for axis in (0, 1)
    )
    half = source.shape[3] // 2 + 1
    shares = down[:, None, :, None] * across[:, None, None, :half]
    # Scaled by 1 / pixels, the spectra of crops of different sizes are comparable.
    ours, theirs = (torch.fft.rfft2(crops, norm="forward") for crops in (source, target))
    amplitude = ours.abs().lerp(theirs.abs()[:, :, rows][..., columns[:half].abs()], shares)
    return torch.fft.irfft2(torch.polar(amplitude, ours.angle()), source.shape[2:], norm="forward")


def _window(side: int, other_side: int, cutoffs: Tensor) -> tuple[Tensor, Tensor]:
    """For each bin of one axis: the other crop's bin, and the share to swap, (N, side)."""
    cycles = (torch.arange(side, device=cutoffs.device) + side // 2) % side - side // 2
    most = (min(side, other_side) - 1) // 2
    # At any beta, the mean colour is swapped whole.
    edges = (cutoffs[:, None] * side).clamp(0.5, most + 0.5)
    return cycles.clamp(-most, most), (edges + 0.5 - cycles.abs()).clamp(0, 1)
