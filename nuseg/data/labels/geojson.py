"""Nuclei as GeoJSON that QuPath imports, written as they arrive."""

from collections.abc import Iterable, Mapping, Sequence
from typing import BinaryIO

import numpy as np
import orjson

NUCLEUS_CLASS = {"name": "Nucleus", "color": [0, 200, 0]}


class DetectionWriter:
    """A FeatureCollection of Polygons, which is complete once `finish` is called."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._separator = b"\n"
        file.write(b'{"type":"FeatureCollection","features":[')

    def add(
        self, polygons: Iterable[Sequence[np.ndarray]], measurements: Iterable[Mapping[str, float]]
    ) -> None:
        """Each polygon is its shell and then its holes, as closed (K, 2) rings of (x, y)."""
        for rings, measured in zip(polygons, measurements, strict=True):
            feature = {
                "type": "Feature",
                "geometry": {"type": "Polygon", "coordinates": rings},
                "properties": {
                    "objectType": "detection",
                    "classification": NUCLEUS_CLASS,
                    "measurements": measured,
                },
            }
            self._file.write(
                self._separator + orjson.dumps(feature, option=orjson.OPT_SERIALIZE_NUMPY)
            )
            self._separator = b",\n"

    def finish(self) -> None:
        self._file.write(b"\n]}\n")
