import cv2
import numpy as np
import pytest

from nuseg.data.pixels.appearance import Appearance, appearance_of, doubt_about, require_suitable
from nuseg.data.pixels.slides import Picture, Raster
from nuseg.data.sets.demo import generate
from nuseg.errors import NusegError

# Optical densities in red, green and blue, from Ruifrok and Johnston.
HAEMATOXYLIN, EOSIN, DAB = (0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78)


def discs(rng, count):
    shares = np.zeros((256, 256), np.float32)
    for centre in rng.integers(256, size=(count, 2)).tolist():
        cv2.circle(shares, centre, int(rng.integers(7, 13)), rng.uniform(0.7, 1), -1)
    return cv2.GaussianBlur(shares, (0, 0), 1.2)[..., None]


def photographed(rng, light):
    return (light + rng.normal(0, 2, (256, 256, 3))).clip(0, 255).astype(np.uint8)


def bright_field(rng, eosin=0.7, brown=0.0):
    """With any strength of stain, exposure and tint of the lamp."""
    stroma = cv2.resize(rng.uniform(-0.4, 1.2, (9, 9)), (256, 256)).clip(0)[..., None]
    density = (1.4 * discs(rng, 30) + 0.1 * stroma) * HAEMATOXYLIN + eosin * stroma * EOSIN
    density += brown * discs(rng, 30) * DAB
    lamp = rng.uniform(150, 245) * rng.uniform(0.92, 1.02, 3)
    return photographed(rng, lamp * np.exp(-rng.uniform(0.7, 1.4) * density))


def fluorescence(rng):
    colour = [(1, 1, 1), (0, 0, 1), (0, 1, 0), (1, 0, 0), (0.1, 0.5, 1)][rng.integers(5)]
    glow = rng.uniform(0, 20) + rng.uniform(60, 230) * discs(rng, rng.integers(2, 80))
    return photographed(rng, glow * colour)


DRAWN = {
    Appearance.H_AND_E: bright_field,
    Appearance.SWAPPED: lambda rng: bright_field(rng)[..., ::-1],
    Appearance.GREY: lambda rng: bright_field(rng)[..., [0, 0, 0]],
    Appearance.DAB: lambda rng: bright_field(rng, eosin=0, brown=1.8),
    Appearance.FLUORESCENCE: fluorescence,
    Appearance.BLANK: lambda rng: photographed(rng, rng.uniform(0, 255)),
}


@pytest.mark.parametrize("kind", Appearance)
def test_each_kind_is_recognised(kind):
    images = (DRAWN[kind](np.random.default_rng(seed)) for seed in range(20))
    assert [appearance_of(Picture(image)) for image in images] == [kind] * 20


@pytest.mark.parametrize("name", ["demo_a", "demo_b", "demo_c"])
def test_the_generated_tissue_is_h_and_e(name):
    image, _ = next(generate(name))
    assert appearance_of(Picture(image)) == Appearance.H_AND_E


def test_a_black_surround_is_not_fluorescence():
    sides = ((300, 0), (0, 200), (0, 0))
    tissue, glass = bright_field(np.random.default_rng(0)), np.full((256, 256, 3), 240, np.uint8)
    assert appearance_of(Picture(np.pad(tissue, sides))) == Appearance.H_AND_E
    assert appearance_of(Picture(np.pad(glass, sides))) in (Appearance.BLANK, Appearance.GREY)


@pytest.mark.parametrize("shape", [(1, 1), (63, 256), (256, 2)])
def test_a_tiny_image_is_not_judged(shape):
    image = fluorescence(np.random.default_rng(0))[: shape[0], : shape[1]]
    assert appearance_of(Picture(image)) == Appearance.BLANK


class Biopsy(Raster):
    """Four gigapixels of background, with a field repeated over a hundredth of them."""

    def __init__(self, field):
        self.field, self.size, self.mpp, self.pixels_read = field, (2**16, 2**16), 0.25, 0
        self._extents = [self.size, (1024, 1024)]

    def _stored(self, box, level):
        left, top, right, bottom = box
        self.pixels_read += (right - left) * (bottom - top)
        y, x = np.mgrid[top:bottom, left:right]
        field = (
            cv2.resize(self.field, (4, 4), interpolation=cv2.INTER_AREA) if level else self.field
        )
        inside = np.maximum(abs(y * 64**level - 20_000), abs(x * 64**level - 45_000)) < 3300
        ground = np.median(self.field, axis=(0, 1)).astype(np.uint8)
        return np.where(inside[..., None], field[y % len(field), x % len(field)], ground)


@pytest.mark.parametrize("kind", Appearance)
def test_a_slide_is_judged_by_a_few_fields_of_its_tissue(kind):
    slide = Biopsy(DRAWN[kind](np.random.default_rng(1)))
    assert appearance_of(slide) == kind
    assert slide.pixels_read < 2_500_000


@pytest.mark.parametrize(
    ("found", "known"),
    [("fluorescence", "H&E"), ("DAB immunohistochemistry", "H&E"), ("H&E", "fluorescence")],
)
def test_what_a_model_would_surely_get_wrong_is_refused(found, known):
    with pytest.raises(NusegError, match=f"a.tif looks like {found}.* only {known}.*nuseg train"):
        require_suitable("a.tif", Appearance(found), [Appearance(known)])


@pytest.mark.parametrize(
    ("found", "known", "remedy"),
    [
        ("H&E with red and blue swapped", "H&E", "OpenCV"),
        ("grey bright-field", "H&E", "colour image"),
        ("H&E", "DAB immunohistochemistry", "nuseg train"),
    ],
)
def test_what_cannot_be_told_for_sure_passes_with_a_warning(found, known, remedy):
    verdict = "a.tif", Appearance(found), [Appearance(known)]
    require_suitable(*verdict)
    assert f"a.tif looks like {found}" in doubt_about(*verdict)
    assert remedy in doubt_about(*verdict)


@pytest.mark.parametrize("kind", Appearance)
def test_what_a_model_knows_and_what_is_blank_pass_in_silence(kind):
    for found in kind, Appearance.BLANK:
        require_suitable("a.tif", found, [kind])
        assert doubt_about("a.tif", found, [kind]) is None
