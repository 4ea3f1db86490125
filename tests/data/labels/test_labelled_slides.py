import json

import numpy as np
import pytest
import tifffile

from nuseg.data.labels.labelled_slides import labelled_slide_tiles
from nuseg.data.samples import Sample
from nuseg.errors import NusegError

OUTLINED = [(110, 110), (150, 120), (120, 160)]
FAR = [(900, 500), (600, 100)]


def square(x, y, side=10):
    return [[x, y], [x + side, y], [x + side, y + side], [x, y + side], [x, y]]


@pytest.fixture
def annotate(tmp_path):
    """A grey 20x slide with black square nuclei, and the given rings as its labels."""
    pixels = np.full((640, 1024, 3), 180, np.uint8)
    for x, y in [*OUTLINED, *FAR, (185, 185)]:
        pixels[y : y + 10, x : x + 10] = 0
    tifffile.imwrite(tmp_path / "a.tif", pixels, tile=(128, 128), compression="zlib")

    def sample(*rings):
        shapes = [{"type": "Polygon", "coordinates": [ring]} for ring in rings]
        (tmp_path / "a.geojson").write_text(json.dumps(shapes))
        return Sample("a", tmp_path / "a.tif", tmp_path / "a.geojson", mpp=0.5)

    return sample


def assert_labels_are_the_dark_pixels(tiles):
    for image, labels in tiles:
        np.testing.assert_array_equal(labels > 0, image[..., 0] < 90)


def test_only_the_drawn_region_is_used_and_at_the_models_pixel_size(annotate):
    region = [[100, 100], [200, 100], [200, 140], [140, 200], [100, 200], [100, 100]]
    tiles = list(labelled_slide_tiles(annotate(region, *(square(*at) for at in OUTLINED)), 0.25))
    ((image, labels),) = tiles
    assert labels.shape == (200, 200)
    assert np.bincount(labels.ravel())[1:].tolist() == [400] * 3
    assert (image[170:190, 170:190] == 255).all()  # A nucleus that nobody outlined.
    assert_labels_are_the_dark_pixels(tiles)


def test_without_a_region_tiles_are_cut_down_to_their_nuclei(annotate):
    sample = annotate(*(square(*at) for at in [*OUTLINED, *FAR]))
    tiles = list(labelled_slide_tiles(sample, 0.25))
    assert sorted(labels.shape for _, labels in tiles) == [(20, 20), (20, 20), (120, 100)]
    assert_labels_are_the_dark_pixels(tiles)
    assert len(list(labelled_slide_tiles(sample, 0.25, most=2))) == 2


def test_outlines_of_another_slide_are_refused(annotate):
    with pytest.raises(NusegError, match="lie outside"):
        list(labelled_slide_tiles(annotate(square(5_000, 50)), 0.25))
