"""Scores of mask files against true ones."""

from pathlib import Path

from nuseg.data.labels import read_labels, read_mask
from nuseg.errors import NusegError
from nuseg.inference.instances import split_nuclei
from nuseg.scoring.metrics import score_image


def score_files(
    predicted: Path, truth: Path, cores: Path | None = None, mpp: float = 0.25
) -> dict[str, float]:
    """The metrics of one predicted mask.

    Instance labels are taken as they are. A binary mask is split into nuclei first, from the mask
    in `cores` if there is one, at `mpp` microns per pixel.
    """
    instances, has_instances = read_mask(predicted)
    foreground = instances > 0
    true = read_labels(truth, foreground.shape)
    if true.shape != foreground.shape:
        raise NusegError(
            f"{predicted} has shape {foreground.shape} but {truth} has {true.shape}. "
            "Predict at the size of the true mask."
        )
    if not has_instances:
        instances = split_nuclei(foreground, read_mask(cores)[0] > 0 if cores else None, mpp)
    return score_image(foreground, instances, true)
