"""Reasons to look at an input before its count is used."""

import cv2
import numpy as np

from nuseg.data.pixels.appearance import Appearance
from nuseg.inference.tiling import Tiling

# Sharp scans lie above 0.6, and a blur of 1 µm takes them to about 0.45.
LEAST_SHARPNESS = 0.46
MOST_BLURRED_SHARE = 1 / 3
FEWEST_PER_MM2 = 200
LEAST_MEAN_CONFIDENCE = 0.7
# Less tissue may hold few nuclei by chance, and far less is debris.
_LEAST_MM2_FOR_DENSITY = 0.05
_LEAST_MM2 = 0.001
_BAND_EDGES_UM = (0.4, 0.8, 1.6)
_COARSEST_SHARP_MPP = 0.5


def doubts_about_tissue(tiling: Tiling) -> list[str]:
    """Judged from the tiling's samples, since blurred tissue may give no nuclei to judge by."""
    samples = tiling.tissue.samples
    if not samples or tiling.tissue.appearance == Appearance.BLANK:
        return []
    # Coarse pixels lack fine detail too, so they are judged at a scale that they can show.
    mpp = tiling.mpp / max(1, tiling.own_mpp / _COARSEST_SHARP_MPP)
    doubts = doubts_about_focus(samples, mpp)
    if tiling.model.is_unlike_training(np.vstack(samples)):
        doubts.append("Its stain is unlike the training data. Adapt the model with `nuseg train`.")
    return doubts


def doubts_about_focus(samples: list[np.ndarray], mpp: float) -> list[str]:
    blurred = sum(sharpness(sample, mpp) < LEAST_SHARPNESS for sample in samples)
    if blurred > MOST_BLURRED_SHARE * len(samples):
        return [f"It is out of focus in {blurred} of {len(samples)} sampled fields."]
    return []


def doubts_about_nuclei(count: int, tissue_mm2: float, confidence: float | None) -> list[str]:
    if not count:
        if tissue_mm2 < _LEAST_MM2:
            return ["No tissue was found in it, and no nuclei."]
        return ["No nuclei were found in its tissue. Check its pixel size, stain and focus."]
    doubts = []
    if tissue_mm2 >= _LEAST_MM2_FOR_DENSITY and count < FEWEST_PER_MM2 * tissue_mm2:
        doubts.append(f"It has few nuclei for its tissue: {count / tissue_mm2:.0f} per mm².")
    if confidence is not None and confidence < LEAST_MEAN_CONFIDENCE:
        doubts.append(f"The model has low confidence in its nuclei: {confidence:.2f} on average.")
    return doubts


def sharpness(pixels: np.ndarray, mpp: float) -> float:
    """Fine detail as a share of detail twice as coarse, which depends on no stain's strength."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine, middle, coarse = (cv2.GaussianBlur(grey, (0, 0), um / mpp) for um in _BAND_EDGES_UM)
    # The constant lets a field with no detail at all count as sharp.
    return float((np.std(fine - middle) + 0.01) / (np.std(middle - coarse) + 0.01))
