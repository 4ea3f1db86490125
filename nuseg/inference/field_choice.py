"""Which fields are most worth correcting: those that a model doubts, and that stand for many."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from nuseg.data.histology import USUAL_MPP
from nuseg.heads.head import probability
from nuseg.models.model import Model


@dataclass(frozen=True)
class Reading:
    """What a model makes of a field. `doubt` is the share of its pixels that it expects to miss."""

    doubt: float
    traits: np.ndarray


def read_field(model: Model, image: np.ndarray) -> Reading:
    """`image` is RGB at the model's pixel size."""
    maps = model.maps(image[None])[0]
    labels = model.head.decode(maps, model.mpp or USUAL_MPP)
    chance, areas = probability(maps[0]), np.bincount(labels.ravel())[1:]
    colours = [
        np.average(image[::4, ::4], (0, 1), weights[::4, ::4] + 1e-6)
        for weights in (chance, 1 - chance)
    ]
    size = np.median(areas) if len(areas) else 1
    traits = [np.sqrt(len(areas) / labels.size), np.log(size), *np.log1p(np.ravel(colours))]
    return Reading(float(np.minimum(chance, 1 - chance).mean()), np.array(traits))


def choose_fields(readings: Sequence[Reading], count: int) -> list[int]:
    """The places of up to `count` readings, the most useful first.

    A corrected field removes the doubt in other fields as far as they are like it, and teaches the
    more the more doubt it holds itself. Each choice is the one that removes most of what is left.
    """
    doubt = np.array([reading.doubt for reading in readings])
    traits = np.array([reading.traits for reading in readings])
    traits = traits / np.maximum(traits.std(axis=0), 1e-9)
    distances = cdist(traits, traits, "sqeuclidean")
    likeness = np.exp(-distances / max(distances.mean() / 2, 1e-9))
    left, chosen = doubt.copy(), list[int]()
    for _ in range(min(count, len(readings))):
        gains = doubt * (likeness @ left)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        left *= 1 - likeness[chosen[-1]]
    return chosen
