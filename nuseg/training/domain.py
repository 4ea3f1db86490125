"""A domain's training images, held on the device."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nuseg.data.histology import UNLABELLED
from nuseg.heads.offsets import ID_LIMIT

# The discriminators halve their input five times.
MIN_CROP = 32
GLASS = 255


@dataclass(frozen=True)
class Tile:
    """An RGB image (H, W, 3) and its numbered nuclei (H, W), if training may see them.

    Its crops are drawn in proportion to `weight`.
    """

    image: NDArray[np.uint8]
    labels: NDArray[np.int32] | None = None
    weight: float = 1.0

    def wholly_labelled(self) -> Tile:
        """Cut down to its labelled part, and glass wherever that still holds unlabelled pixels."""
        if self.labels is None or self.labels.min() > UNLABELLED:
            return self
        rows, columns = np.nonzero(self.labels > UNLABELLED)
        part = np.s_[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
        image, labels = self.image[part].copy(), self.labels[part]
        image[labels == UNLABELLED] = GLASS
        return Tile(image, labels.clip(min=0), self.weight)


class Domain:
    """All pixels in one table and all ids in another, so that a batch is one gather from each."""

    def __init__(self, tiles: Sequence[Tile], crop: int, device: torch.device) -> None:
        self.side = max(MIN_CROP, min(crop, max(max(tile.image.shape[:2]) for tile in tiles)))
        self.shapes = np.array([np.maximum(tile.image.shape[:2], self.side) for tile in tiles])
        self.starts = np.concatenate([[0], self.shapes.prod(1).cumsum()])
        self.labelled = np.array([tile.labels is not None for tile in tiles])
        self.weights = np.array([tile.weight for tile in tiles])
        # A fourth byte makes a pixel one int32.
        pixels = np.zeros((self.starts[-1], 4), np.uint8)
        for index, tile in enumerate(tiles):
            image = np.ascontiguousarray(self._padded(tile.image, index))
            place = pixels[self._span(index)].reshape(*image.shape[:2], 4)
            cv2.mixChannels([image], [place], [0, 0, 1, 1, 2, 2])
        self.pixels = torch.from_numpy(pixels).to(device)
        self.ids = torch.empty(len(pixels), dtype=torch.int16, device=device)

        digest = hashlib.sha256(pixels.data)
        digest.update(self.set_labels([tile.labels for tile in tiles]).data)
        digest.update(self.shapes.tobytes() + self.labelled.tobytes() + self.weights.tobytes())
        self.checksum = digest.hexdigest()

    @property
    def images(self) -> list[Tensor]:
        """Each image as (3, H, W) uint8."""
        return [
            self.pixels[self._span(index), :3].view(height, width, 3).permute(2, 0, 1)
            for index, (height, width) in enumerate(self.shapes)
        ]

    def set_labels(self, labels: Sequence[NDArray[np.int32] | None]) -> NDArray[np.int16]:
        """Replace every image's ids, in place, since a replayed CUDA graph reads this table."""
        table = np.full(len(self.ids), UNLABELLED, np.int16)
        for index, ids in enumerate(labels):
            if ids is not None:
                table[self._span(index)] = _wrapped(self._padded(ids, index, are_ids=True)).ravel()
        self.ids.copy_(torch.from_numpy(table))
        return table

    def _span(self, index: int) -> slice:
        return slice(self.starts[index], self.starts[index + 1])

    def _padded(self, array: np.ndarray, index: int, are_ids: bool = False) -> np.ndarray:
        """An image smaller than a crop is mirrored, and the copies of a nucleus get other ids."""
        extra = self.shapes[index] - array.shape[:2]
        if not extra.any():
            return array
        padded = np.pad(array, [(0, extra[0]), (0, extra[1]), (0, 0)][: array.ndim], "symmetric")
        if not are_ids:
            return padded
        from skimage.measure import label

        return np.where(padded > 0, label(padded), padded)


def _wrapped(ids: np.ndarray) -> np.ndarray:
    """Below `ID_LIMIT`, since ids need differ only within a crop."""
    if ids.max() < ID_LIMIT:
        return ids
    return np.where(ids > 0, (ids - 1) % (ID_LIMIT - 1) + 1, ids)
