"""A model's outlines as a GeoJSON file to correct, which shows whether anyone has done so."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from nuseg.data.labels.geojson import NUCLEUS_CLASS
from nuseg.inference.outlines import trace

# A file opens with this and its features' checksum. Other programs ignore the member, or drop it.
_OPENING = b'{"type":"FeatureCollection","draft_sha256":"'


def draft_of(labels: np.ndarray) -> bytes:
    """The nuclei as annotations, which unlike detections can be edited, inside a locked region."""
    height, width = labels.shape
    border = np.array([[0, 0], [width, 0], [width, height], [0, height], [0, 0]])
    region: dict[str, Any] = {
        "classification": {"name": "Region*", "color": [0, 0, 180]},
        "isLocked": True,
    }
    nucleus: dict[str, Any] = {"classification": NUCLEUS_CLASS}
    shapes = [([border], region), *((rings, nucleus) for rings in trace(labels).polygons())]
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": rings},
            "properties": {"objectType": "annotation", **properties},
        }
        for rings, properties in shapes
    ]
    rest = b'"features":' + orjson.dumps(features, option=orjson.OPT_SERIALIZE_NUMPY) + b"}"
    return _OPENING + _checksum(rest) + b'",' + rest


def is_untouched_draft(file: Path) -> bool:
    with file.open("rb") as opened:
        if opened.read(len(_OPENING)) != _OPENING:
            return False
        checksum, _, rest = opened.read().partition(b'",')
    return checksum == _checksum(rest)


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
