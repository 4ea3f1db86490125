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

    beta: float = 0.01  # the highest frequency swapped, in cycles per pixel
    entropy_weight: float = 0.005

    def step(self, batch: Batch) -> Iterator[Terms]:
        restyled = swap_amplitudes(batch.source.rgb, batch.target.rgb, self.beta)
        source = self.segmenter(self.standardise_target(restyled))
        entropy = self_information(self.segmenter(batch.target.image).logits).sum(1)
        yield {
            "seg": cross_entropy(source.logits, batch.source.mask),
            "entropy": self.entropy_weight * (entropy.square() + 1e-8).square().mean(),
        }


def swap_amplitudes(source: Tensor, target: Tensor, beta: float) -> Tensor:
    """Scaled by 1 / pixels, the spectra of images of different sizes are comparable."""
    side = min(*source.shape[2:], *target.shape[2:])
    band = min(int(beta * side), (side - 1) // 2)
    spectrum = torch.fft.rfft2(source, norm="forward")
    amplitude, theirs = spectrum.abs(), torch.fft.rfft2(target, norm="forward").abs()
    amplitude[..., : band + 1, : band + 1] = theirs[..., : band + 1, : band + 1]
    if band:
        amplitude[..., -band:, : band + 1] = theirs[..., -band:, : band + 1]
    swapped = torch.polar(amplitude, spectrum.angle())
    return torch.fft.irfft2(swapped, source.shape[2:], norm="forward")
