import os
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from nuseg.data.pixels import slides
from nuseg.data.pixels.images import rescale
from nuseg.data.pixels.slides import Picture, open_slide
from nuseg.data.pixels.tissue import sample_tiles
from nuseg.data.samples import Sample
from nuseg.errors import NusegError


def texture(width, height, seed=0):
    noise = np.random.default_rng(seed).integers(0, 60, (height // 8, width // 8, 1))
    coarse = (noise + np.array([160, 90, 170])).astype(np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def write_slide(path, pixels, small=None, resolution=(20_000, 20_000)):
    with tifffile.TiffWriter(path) as tiff:
        tiled = {"tile": (128, 128), "metadata": None, "photometric": "rgb"}
        tiff.write(pixels, resolution=resolution, resolutionunit="centimeter", **tiled)
        tiff.write(pixels[::4, ::4] if small is None else small, subfiletype=1, **tiled)
    return path


def test_regions_at_the_slides_own_pixel_size_are_its_pixels(tmp_path):
    pixels = texture(640, 480)
    with open_slide(write_slide(tmp_path / "s.tif", pixels)) as slide:
        assert (slide.size, slide.mpp, slide.offset) == ((640, 480), 0.5, (0, 0))
        assert np.array_equal(slide.region((100, 50, 400, 300)), pixels[50:300, 100:400])
        assert np.array_equal(slide.region((0, 0, 9, 9), mpp=0.51), pixels[:9, :9])


@pytest.mark.parametrize("mpp", [0.25, 0.37, 0.8])
def test_a_rescaled_region_is_that_part_of_the_rescaled_whole(tmp_path, monkeypatch, mpp):
    monkeypatch.setattr(slides, "READ_SIDE", 100)
    pixels = texture(640, 480)
    with open_slide(write_slide(tmp_path / "s.tif", pixels)) as slide:
        width, height = slide.size_at(mpp)
        assert width == round(640 * 0.5 / mpp)
        shrunk = Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR)
        whole = np.array(shrunk) if mpp > 0.5 else rescale(pixels, 0.5 / mpp)
        for raster in slide, Picture(pixels, 0.5):
            region = raster.region((33, 71, width, height), mpp)
            # Each of a filter's two passes may round the other way.
            error = np.abs(region.astype(int) - whole[71:, 33:])
            assert error.max() <= 2
            assert error.mean() < 0.1


def test_a_thumbnail_comes_from_the_pyramid(tmp_path):
    small = np.full((120, 160, 3), 7, np.uint8)
    with open_slide(write_slide(tmp_path / "s.tif", texture(640, 480), small)) as slide:
        assert np.array_equal(slide.thumbnail(80), small[:60, :80])
        assert slide.thumbnail(1000).shape == (480, 640, 3)
        assert np.array_equal(slide.overview(600), small)


def test_a_doubtful_pixel_size_asks_for_the_real_one(tmp_path):
    path = write_slide(tmp_path / "s.tif", texture(256, 256), resolution=(28.3, 28.3))
    with pytest.raises(NusegError, match=r"s\.tif .*no slide scanner.*--mpp"):
        open_slide(path)
    with open_slide(path, 0.3) as slide:
        assert slide.mpp == 0.3


def test_a_real_aperio_slide():
    path = Path(os.environ.get("NUSEG_DATA_MIRROR", "")) / "slides/CMU-1-Small-Region.svs"
    if not path.is_file():
        pytest.skip("NUSEG_DATA_MIRROR does not hold OpenSlide's test slide")
    with open_slide(path) as slide:
        assert (slide.size, slide.mpp) == ((2220, 2967), 0.499)
    tiles = sample_tiles([Sample("cmu", path)], 0.25, count=20, size=256, seed=0)
    assert len(tiles) == 20
    assert max(tile[..., 1].mean() for tile in tiles) < 215


def test_tiles_are_tissue_at_the_wanted_size_spread_over_the_inputs_and_repeatable(tmp_path):
    scan = np.full((1024, 1024, 3), 240, np.uint8)
    scan[:512, 512:] = texture(512, 512)
    scan[768:, :256] = (30, 140, 90)  # A pen's mark.
    Image.fromarray(texture(256, 256)[..., ::-1] - 40).save(tmp_path / "dark.png")
    Image.fromarray(scan[600:700, :300]).save(tmp_path / "blank.png")
    samples = [
        Sample("slide", write_slide(tmp_path / "s.tif", scan)),
        Sample("dark", tmp_path / "dark.png", mpp=0.25),
        Sample("blank", tmp_path / "blank.png"),
    ]

    def origins(count, seed=0):
        tiles = sample_tiles(samples, 0.25, count, 128, seed)
        assert {tile.shape for tile in tiles} == {(128, 128, 3)}
        assert len({tile.tobytes() for tile in tiles}) == len(tiles)
        red = np.array([tile[..., 0].mean() for tile in tiles])
        return (np.abs(red - 190) < 10).sum(), (np.abs(red - 160) < 10).sum(), len(tiles)

    assert origins(20) == (16, 4, 20)
    assert origins(1000) == (64, 4, 68)
    assert all(min(origins(6, seed)) >= 2 for seed in range(4))
    first, again, other = (sample_tiles(samples, 0.25, 8, 128, seed) for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_an_image_smaller_than_a_tile_is_taken_whole_and_glass_alone_is_an_error(tmp_path):
    Image.fromarray(texture(96, 40)).save(tmp_path / "small.png")
    (tile,) = sample_tiles([Sample("small", tmp_path / "small.png")], None, 5, 128, seed=0)
    assert np.array_equal(tile, texture(96, 40))
    Image.new("RGB", (300, 300), (200, 200, 200)).save(tmp_path / "glass.png")
    with pytest.raises(NusegError, match=r"only blank glass in .*glass\.png"):
        sample_tiles([Sample("glass", tmp_path / "glass.png")], None, 5, 128, seed=0)


@pytest.mark.parametrize("colour", [(0, 0, 200), (0, 200, 0), (40, 40, 40)])
def test_glowing_nuclei_of_any_colour_are_tissue(tmp_path, colour):
    scan = np.zeros((512, 1024, 3), np.uint8)
    for centre in np.random.default_rng(0).integers((810, 40), (990, 216), (20, 2)).tolist():
        cv2.circle(scan, centre, 10, colour, -1)
    Image.fromarray(scan).save(tmp_path / "a.png")
    (tile,) = sample_tiles([Sample("a", tmp_path / "a.png")], None, 5, 256, seed=0)
    assert np.array_equal(tile, scan[:256, 768:])
