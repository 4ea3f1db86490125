import cv2
import numpy as np
import pytest
from PIL import Image

from nuseg.inference.prediction import predict
from nuseg.inference.segmentation import segment

PENS = {
    "green": (30, 130, 70),
    "teal": (20, 120, 130),
    "blue": (30, 60, 190),
    "navy": (25, 35, 110),
    "black": (25, 25, 28),
    "red": (200, 30, 35),
}
GRID = [(x, y) for x in range(250, 1000, 100) for y in range(250, 800, 100)]


@pytest.fixture
def section(draw_tissue):
    """On glass, 800 by 600 pixels of tissue with the nuclei of GRID."""
    pixels = draw_tissue(1400, 1000, glass=True)
    pixels[200:800, 200:1000] = draw_tissue(1400, 1000, GRID)[200:800, 200:1000]
    return pixels


@pytest.fixture
def measured(model, tmp_path, out):
    def measure(pixels, mpp=0.25):
        Image.fromarray(pixels).save(tmp_path / "a.tif")
        return predict(model, tmp_path / "a.tif", out, mpp)[0]

    return measure


@pytest.mark.parametrize("mpp", [0.25, 0.5])
def test_density_is_the_count_over_the_tissue_alone(section, measured, mpp):
    result = measured(section, mpp)
    assert result.nuclei == len(GRID)
    assert result.tissue_mm2 == pytest.approx(800 * 600 * mpp**2 / 1e6, rel=0.05)
    assert result.nuclei_per_mm2 == pytest.approx(len(GRID) / result.tissue_mm2, abs=0.01)


@pytest.mark.parametrize("glass", [(255, 255, 255), (205, 200, 190), (236, 228, 238)])
def test_tinted_glass_is_no_tissue(section, measured, glass):
    section[(section == section[0, 0]).all(axis=2)] = glass
    assert measured(section).tissue_mm2 == pytest.approx(0.03, rel=0.05)


@pytest.mark.parametrize("opacity", [1, 0.9])
@pytest.mark.parametrize("pen", PENS)
def test_a_pen_s_stroke_is_left_out_of_area_and_count(model, section, measured, pen, opacity):
    stroke = np.s_[:, 700:]
    section[stroke] = section[stroke] * (1 - opacity) + np.multiply(PENS[pen], opacity)
    section[:, 1100:] = section[0, 0]
    result = measured(section)
    assert result.nuclei == sum(x < 700 for x, _ in GRID)
    assert result.tissue_mm2 == pytest.approx(500 * 600 / 16e6, rel=0.08)
    assert segment(model, section, tile=256).max() == result.nuclei


def test_margin_ink_and_dust_are_no_nuclei(model, section):
    cv2.circle(section, (300, 300), 16, (10, 90, 80), -1)
    cv2.circle(section, (1200, 500), 14, (40, 40, 40), -1)
    assert (model.maps(section[None])[0, 0, [300, 500], [300, 1200]] > 0).all()
    assert segment(model, section).max() == len(GRID)


@pytest.mark.parametrize("colour", [(20, 8, 30), (10, 5, 15), (50, 70, 160), (30, 20, 110)])
def test_dark_and_blue_nuclei_are_kept_in_crowds_in_fat_and_when_large(model, section, colour):
    crowd = [(x, y) for x in range(1050, 1350, 30) for y in range(300, 600, 30)]
    section[280:600, 1030:1350] = section[210, 210]
    for centre in [*crowd, (100, 100)]:
        cv2.circle(section, centre, 13, colour, -1)
    cv2.circle(section, (1200, 800), 60, colour, -1)
    assert segment(model, section).max() == len(GRID) + len(crowd) + 2


def test_the_map_has_no_seams(model, draw_tissue, measured):
    """A stroke lies across the border between two chunks, at 8,192 pixels."""
    pixels = draw_tissue(8600, 400, [(x, 200) for x in range(7900, 8600, 50)])
    pixels[:, 8075:8325] = pixels[:, 8075:8325] * 0.1 + np.multiply(PENS["navy"], 0.9)
    result = measured(pixels)
    assert result.nuclei == 9
    assert result.tissue_mm2 == pytest.approx((8600 - 250) * 400 / 16e6, rel=0.005)
