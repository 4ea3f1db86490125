"""Maps of ids: numbering them from 1, and going through them by runs."""

import numpy as np

from nuseg.data.histology import UNLABELLED


def renumber(values: np.ndarray) -> np.ndarray:
    """Positive values as int32 1..n in the same order. 0 stays, and what is less is UNLABELLED."""
    starts, lengths = runs_of(values)
    distinct, which = np.unique(values.ravel()[starts], return_inverse=True)
    ids = np.where(distinct < 0, UNLABELLED, np.cumsum(distinct > 0)).astype(np.int32)
    return np.repeat(ids[which], lengths).reshape(values.shape)


def runs_of(*planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat start and the length of each stretch of a row in which no (H, W) plane changes.

    Labels have a few runs in a hundred pixels, so counting by runs is that much quicker.
    """
    changes = np.zeros(planes[0].shape, bool)
    changes[:, :1] = True
    for plane in planes:
        changes[:, 1:] |= plane[:, 1:] != plane[:, :-1]
    starts = np.flatnonzero(changes)
    return starts, np.diff(starts, append=changes.size)
