from dataclasses import dataclass

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from nuseg.data.pixels.appearance import Appearance
from nuseg.heads.registry import HEADS
from nuseg.inference import nucleus_width, scale
from tests.inference.written import files, rows

GLASS, STROMA, NUCLEUS = (242, 242, 244), (230, 170, 205), (70, 50, 140)


@dataclass
class DarknessModel:
    """Takes dark for nucleus. Like a network, it is wrong near an edge and off its stride."""

    mpp: float | None = 0.25
    identity: str = "darkness"
    method: str = "threshold"
    stride: int = 2
    context: int = 7
    learned_cores: bool = True
    pixels_seen: int = 0
    appearances: tuple = (Appearance.H_AND_E,)

    @property
    def head(self):
        return HEADS["cores" if self.learned_cores else "binary"]

    def maps(self, images):
        self.pixels_seen += images[..., 0].size
        return self.sure_of(np.stack([self._masks(image[..., 1]) for image in images]))

    def is_unlike_training(self, pixels):
        return False

    @staticmethod
    def sure_of(masks):
        """Logits of 3 and -3."""
        return np.where(masks, 48, -48).astype(np.int8)

    def _masks(self, green):
        coarse = green[::2, ::2].repeat(2, axis=0).repeat(2, axis=1)[: len(green), : green.shape[1]]
        foreground = cv2.blur(green // 2 + coarse // 2, (3, 3)) < 110
        cores = cv2.erode(foreground.view(np.uint8), np.ones((9, 9), np.uint8)) > 0
        return np.stack([foreground, cores][: 1 + self.learned_cores])


@pytest.fixture
def model(monkeypatch):
    """Nuclei are measured by a copy, so that `pixels_seen` counts the prediction alone."""
    monkeypatch.setattr(scale, "_judge", lambda model: model)
    measure = nucleus_width._nuclei
    monkeypatch.setattr(
        nucleus_width, "_nuclei", lambda model, *rest: measure(DarknessModel(model.mpp), *rest)
    )
    return DarknessModel()


@pytest.fixture
def draw_tissue():
    """Discs of `radius` at `centres`, on stroma or on glass."""

    def draw(width, height, centres=(), radius=12, glass=False):
        pixels = np.full((height, width, 3), GLASS if glass else STROMA, np.uint8)
        for x, y in centres:
            cv2.circle(pixels, (int(x), int(y)), radius, NUCLEUS, -1)
        return pixels

    return draw


@pytest.fixture
def write_slide():
    def write(path, pixels, mpp):
        scale = {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "centimeter"} if mpp else {}
        with tifffile.TiffWriter(path) as tiff:
            tiff.write(pixels, tile=(256, 256), metadata=None, **scale)
            small = cv2.resize(pixels, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
            tiff.write(small, tile=(256, 256), subfiletype=1, metadata=None)
        return path

    return write


@pytest.fixture
def images(tmp_path, draw_tissue):
    """a.png has three nuclei, and b.TIFF one."""
    centres = [(40, 30), (64, 30), (150, 90)]
    folder = tmp_path / "images"
    folder.mkdir()
    Image.fromarray(draw_tissue(200, 120, centres)).save(folder / "a.png")
    Image.fromarray(draw_tissue(200, 120, centres[2:])).save(folder / "b.TIFF")
    return folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def table(out):
    """The rows of a CSV file in `out`."""
    return lambda name="summary.csv": rows(out / name)


@pytest.fixture
def snapshot(out):
    """The content of each file in `out`, but for the ledger."""
    return lambda: {name: (out / name).read_bytes() for name in files(out)}
