import json
import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from nuseg.data.sets.opening import open_dataset


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def _own_cache(shared_cache, monkeypatch):
    monkeypatch.setenv("NUSEG_CACHE", str(shared_cache))


@pytest.fixture
def mirror():
    if not os.environ.get("NUSEG_DATA_MIRROR"):
        pytest.skip("needs the real data: set NUSEG_DATA_MIRROR")
    return Path(os.environ["NUSEG_DATA_MIRROR"])


@pytest.fixture
def make_folder(tmp_path):
    """Writes the named files: noise under images/, and two square nuclei under masks/."""

    def make(*files, sheet=None):
        root = tmp_path / "lab"
        root.mkdir(exist_ok=True)
        for seed, name in enumerate(files):
            if "mask" in name.lower():
                pixels = np.zeros((40, 48), np.uint8)
                pixels[4:12, 4:12] = pixels[20:28, 30:38] = 255
            else:
                pixels = np.random.default_rng(seed).integers(0, 256, (40, 48, 3), np.uint8)
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(root / name)
        if sheet is not None:
            (root / "samples.csv").write_text(sheet, encoding="utf-8", newline="")
        return root

    return make


class Scene:
    """A data set of one 20x image with a square nucleus every 32 pixels, to be outlined."""

    SIDE, NUCLEUS, STEP = 256, 12, 32

    def __init__(self, root, as_slide=False):
        self.root = root
        noise = np.random.default_rng(0).integers(-6, 7, (self.SIDE, self.SIDE, 3))
        self.pixels = (noise + np.array([230, 170, 200])).astype(np.uint8)
        self.corners = [
            (x, y) for y in range(10, 256, self.STEP) for x in range(10, 256, self.STEP)
        ]
        self.ids = np.zeros((self.SIDE, self.SIDE), np.int32)
        for number, (x, y) in enumerate(self.corners, start=1):
            self.ids[y : y + self.NUCLEUS, x : x + self.NUCLEUS] = number
        self.pixels[self.ids > 0] -= np.uint8([140, 130, 80])
        for folder in ("images", "masks"):
            (root / folder).mkdir(parents=True)
        scale = {"resolution": (2e4, 2e4), "resolutionunit": "centimeter"}
        with tifffile.TiffWriter(root / "images/a.tif") as tiff:
            tiff.write(self.pixels, tile=(64, 64) if as_slide else None, **scale)
            if as_slide:
                tiff.write(self.pixels[::2, ::2], tile=(64, 64), subfiletype=1)

    @staticmethod
    def square(x, y, side, group=None):
        ring = [[x, y], [x + side, y], [x + side, y + side], [x, y + side], [x, y]]
        classified = {"classification": {"name": group}} if group else {}
        return {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [ring]},
            "properties": {"objectType": "annotation", **classified},
        }

    def nuclei(self, left=0, top=0, side=SIDE):
        inside = (
            c for c in self.corners if left <= c[0] < left + side and top <= c[1] < top + side
        )
        return [self.square(x, y, self.NUCLEUS) for x, y in inside]

    def outline(self, *features, kind=""):
        content = {"type": "FeatureCollection", "features": features}
        (self.root / "masks/a.geojson").write_text(json.dumps(content))
        (self.root / "samples.csv").write_text(f"image,mask_kind\na,{kind}\n")
        return open_dataset(self.root).samples[0]


@pytest.fixture
def scene(tmp_path, request):
    return Scene(tmp_path / "scene", as_slide=getattr(request, "param", "") == "slide")
