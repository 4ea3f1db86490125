import cv2
import numpy as np
import pytest
from scipy import ndimage

from nuseg.data.pixels.slides import Picture
from nuseg.errors import NusegError
from nuseg.inference.detection import detect
from nuseg.inference.segmentation import segment
from nuseg.inference.tiling import Tiling


def assert_same_nuclei(found, expected):
    assert np.array_equal(found > 0, expected > 0)
    pairs = np.unique(found.astype(np.int64) << 32 | expected)
    assert len(pairs) - 1 == found.max() == expected.max()


@pytest.mark.parametrize("learned_cores", [True, False])
@pytest.mark.parametrize("size", [(1301, 1099), (1024, 530)])
def test_tiles_give_exactly_the_nuclei_of_the_whole_image(model, draw_tissue, size, learned_cores):
    model.learned_cores = learned_cores
    image = draw_tissue(*size, np.random.default_rng(0).uniform(0, 1300, (1200, 2)))
    expected = model.head.decode(model.maps(image[None])[0], model.mpp)
    assert expected.max() > 200
    assert_same_nuclei(segment(model, image, tile=256), expected)


@pytest.mark.parametrize("mpp", [0.5, 0.37, 0.19])
def test_tiles_agree_with_one_tile_after_rescaling(model, draw_tissue, mpp):
    centres = np.random.default_rng(1).uniform(0, 800, (250, 2))
    image = draw_tissue(801, 703, centres, radius=round(3 / mpp))
    tiled = segment(model, image, mpp, tile=256)
    assert tiled.shape == (703, 801)
    assert_same_nuclei(tiled, segment(model, image, mpp, tile=2048))


@pytest.mark.parametrize("radius", [8, 100])
@pytest.mark.parametrize("centre", [(512, 512), (384, 384), (383, 512), (256, 511), (896, 384)])
def test_a_lone_nucleus_on_a_seam_in_glass_is_reported_once_and_whole(
    model, draw_tissue, centre, radius
):
    image = draw_tissue(1100, 1100, [centre], radius, glass=True)
    found = segment(model, image, tile=256)
    assert found.max() == 1
    assert np.array_equal(found > 0, model.maps(image[None])[0, 0] > 0)


def test_a_blot_too_wide_for_a_nucleus_is_dropped_rather_than_cut_up(model, draw_tissue):
    image = draw_tissue(1100, 1100, [(500, 500)], radius=400)
    cv2.circle(image, (1000, 1000), 12, (0, 0, 0), -1)
    assert np.argwhere(segment(model, image, tile=256)).min() > 980


@pytest.mark.parametrize("colour", [(255, 255, 255), (205, 200, 190), (0, 0, 0)])
def test_blank_glass_of_any_colour_never_reaches_the_network(model, colour):
    noise = np.random.default_rng(0).normal(0, 3, (1100, 1200, 3))
    assert not segment(model, (noise + colour).clip(0, 255).astype(np.uint8)).any()
    assert model.pixels_seen == 0


def test_the_network_sees_little_more_than_the_tissue(model, draw_tissue):
    image = draw_tissue(3000, 3000, [(2400, 1400)], glass=True)
    assert segment(model, image).max() == 1
    assert model.pixels_seen < 300**2


@pytest.mark.parametrize(("width", "height"), [(1, 1), (33, 31), (29, 700), (1025, 40)])
def test_odd_and_tiny_sizes(model, draw_tissue, width, height):
    found = segment(model, draw_tissue(width, height, [(15, 15)], radius=9))
    assert found.shape == (height, width)
    assert found.max() == (width > 1)


def test_20x_tissue_is_shown_to_the_model_at_40x_and_comes_back_in_its_own_pixels(
    model, draw_tissue
):
    image = draw_tissue(300, 200, [(211, 57)], radius=7)
    found = segment(model, image, mpp=0.5)
    assert model.pixels_seen > 2 * 300 * 200 / 3
    assert ndimage.center_of_mass(found) == pytest.approx((57, 211), abs=0.5)
    assert found.sum() == pytest.approx(np.pi * 7**2, rel=0.1)


def test_a_nucleus_broken_by_coarser_pixels_stays_one_polygon(model, draw_tissue):
    class ThinNeck(type(model)):
        def maps(self, images):
            masks = np.zeros((1, 2, *images.shape[1:3]), bool)
            # The far piece is too shallow and too near to be a nucleus of its own.
            masks[0, :, 8:40, 8:40] = masks[0, 0, 20:24, 44:48] = masks[0, 0, 20, 8:48] = True
            return self.sure_of(masks)

    image = draw_tissue(30, 30, [(6, 6)], radius=4)
    (nuclei,) = detect(Tiling(ThinNeck(), Picture(image, mpp=1.0)))
    (rings,) = nuclei.outlines.polygons()
    assert [ring.tolist() for ring in rings] == [[[2, 2], [10, 2], [10, 10], [2, 10], [2, 2]]]


def test_a_picture_past_the_limit_is_refused_before_any_work(model):
    strip = np.zeros((1, 50_000, 3), np.uint8)
    with pytest.raises(NusegError, match="limit is 500,000"):
        segment(model, strip, mpp=3.0)
