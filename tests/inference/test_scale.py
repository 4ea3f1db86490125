"""With the ready-made model, on generated tissue whose nuclei are about 6 µm across at 0.25 µm."""

from itertools import islice

import numpy as np
import pytest
import tifffile
from PIL import Image

import nuseg
from nuseg.data.pixels.slides import Picture
from nuseg.data.sets.demo import generate
from nuseg.errors import NusegError
from nuseg.inference import scale
from nuseg.inference.nucleus_width import Widths, crispness


@pytest.fixture(scope="module")
def general():
    return nuseg.load_model("general", "cpu")


@pytest.fixture(scope="module")
def scan():
    tiles = [image for image, _ in islice(generate("demo_b"), 9)]
    return Image.fromarray(np.vstack([np.hstack(tiles[row::3]) for row in range(3)]))


def save(path, image, mpp):
    tifffile.imwrite(path, np.array(image), resolution=(1e4 / mpp,) * 2, resolutionunit=3)
    return path


@pytest.mark.parametrize("shrink", [1, 2])
def test_an_image_without_a_pixel_size_gives_the_nuclei_of_one_with_it(
    general, scan, tmp_path, shrink
):
    scan.reduce(shrink).save(tmp_path / "bare.png")
    stated = save(tmp_path / "stated.tif", scan.reduce(shrink), shrink / 4)
    bare, control = nuseg.predict(general, [tmp_path / "bare.png", stated], tmp_path / "out")
    assert bare.nuclei == control.nuclei > 50
    assert (bare.mpp, bare.estimated_mpp, control.estimated_mpp) == (None, shrink / 4, None)
    assert "estimated" in bare.note
    assert bare.mean_area_px2 == pytest.approx(control.mean_area_um2 / (shrink / 4) ** 2, rel=1e-3)


def test_segment_says_when_it_rescales_by_an_estimate(general, scan):
    with pytest.warns(UserWarning, match=r"estimated at 0\.5 µm"):
        found = nuseg.segment(general, np.array(scan.reduce(2)))
    assert np.array_equal(found, nuseg.segment(general, np.array(scan.reduce(2)), 0.5))


def test_an_image_with_few_nuclei_follows_its_folder(general, scan, tmp_path):
    (tmp_path / "in").mkdir()
    scan.reduce(2).crop((0, 0, 40, 40)).save(tmp_path / "in" / "few.png")
    (alone,) = nuseg.predict(general, tmp_path / "in", tmp_path / "alone")
    scan.reduce(2).save(tmp_path / "in" / "many.png")
    few, many = nuseg.predict(general, tmp_path / "in", tmp_path / "together")
    assert [result.estimated_mpp for result in (alone, few, many)] == [None, 0.5, 0.5]


@pytest.mark.parametrize(
    ("pixels", "mpp"),
    [(60, 0.25), (17, 0.25), (15.5, None), (14, 0.5), (9, 0.5), (6, 1.0), (3, None)],
)
def test_between_two_magnifications_it_asks(general, scan, monkeypatch, pixels, mpp):
    monkeypatch.setattr(scale, "_measured", lambda *_, **__: Widths(100, pixels, 0.9))
    picture = Picture(np.array(scan))
    if mpp:
        assert scale.estimate_pixel_size(general, picture) == mpp
    else:
        with pytest.raises(NusegError, match=r"in doubt.*--mpp"):
            scale.estimate_pixel_size(general, picture)


def test_narrow_nuclei_in_a_folder_of_wide_ones_are_asked_about(general, scan, monkeypatch):
    monkeypatch.setattr(scale, "_measured", lambda *_, **__: Widths(100, 14, 0.9))
    with pytest.raises(NusegError, match="14 pixels across"):
        scale.estimate_pixel_size(general, Picture(np.array(scan)), lambda: Widths(900, 24, 0.9))


def test_crispness_is_the_filters_response_to_a_wave():
    wave = 128 + 100 * np.sin(2 * np.pi * np.arange(880) / 11)
    field = np.broadcast_to(wave[:, None], (8, 880, 3))
    first, second, third = np.exp(-2 * (np.pi * np.array([0.7, 1.4, 2.8]) / 11) ** 2)
    assert crispness([field]) == pytest.approx((first - second) / (second - third), rel=0.02)
    assert crispness([]) == 0


@pytest.mark.parametrize("stated", [0.0502, 2.9])
def test_a_stated_size_that_the_nuclei_contradict_is_refused_unless_insisted_on(
    general, scan, tmp_path, stated
):
    file = save(tmp_path / "a.tif", scan.reduce(2), stated)
    with pytest.raises(NusegError, match=r"a\.tif seems to state a wrong pixel size.*--mpp"):
        nuseg.predict(general, file, tmp_path / "out")
    assert nuseg.predict(general, file, tmp_path / "out", mpp=0.5)[0].nuclei > 50
    nuseg.predict(general, file, tmp_path / "insisted", mpp=0.0502)
    assert nuseg.predict(general, file, tmp_path / "insisted", overwrite=True)[0].mpp == 0.0502


def test_a_20x_scan_stated_as_40x_gets_a_warning(general, scan, tmp_path):
    (result,) = nuseg.predict(
        general, save(tmp_path / "a.tif", scan.reduce(2), 0.25), tmp_path / "o"
    )
    assert "very small" in result.warnings
