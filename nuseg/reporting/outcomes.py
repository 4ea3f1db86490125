"""A prediction set against the truth, pixel by pixel."""

from pathlib import Path

import numpy as np

from nuseg.data.labels.reading import read_labels, read_mask

# Indexed by `outcomes`.
COLOURS = {
    "Background": (255, 255, 255),
    "False positive": (228, 26, 28),
    "False negative": (20, 60, 220),
    "True positive": (110, 205, 110),
    "Unlabelled": (205, 205, 205),
}
PALETTE = np.array(list(COLOURS.values()), np.uint8)
UNLABELLED = list(COLOURS).index("Unlabelled")


def prediction_file(predictions: Path, image: str) -> Path:
    return predictions / f"{image}.tif"


def read_outcomes(prediction: Path, truth: Path) -> np.ndarray:
    ids = read_labels(truth)
    return outcomes(read_mask(prediction, ids.shape)[0] > 0, ids)


def outcomes(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each pixel's place in `PALETTE`. A negative id in `truth` is a pixel that nobody labelled."""
    return np.where(truth < 0, UNLABELLED, 2 * (truth > 0) + predicted).astype(np.uint8)
