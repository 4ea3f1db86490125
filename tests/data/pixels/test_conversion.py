import numpy as np
import pytest
import tifffile
from PIL import Image

from nuseg.data.pixels.decoding import decode
from nuseg.data.pixels.images import as_rgb, read_image
from nuseg.errors import NusegError

RGB = np.random.default_rng(0).integers(40, 240, (160, 200, 3), np.uint8)
FLAWS = {"pixel": np.s_[5, 5], "column": np.s_[:, 7], "scale bar": np.s_[150:154, 130:190]}


@pytest.mark.parametrize("where", FLAWS)
@pytest.mark.parametrize(
    ("values", "outlier"),
    [
        (RGB.astype(np.uint16) * 16, 65_535),
        (RGB.astype(np.uint16) * 16, 9_000),
        (RGB.astype(np.uint16), 4_095),
        (RGB.astype(np.int16) * 4, -3_000),
        (RGB / np.float32(255), 3e38),
        (RGB / np.float32(255), -7),
        (RGB / np.float32(255), np.nan),
        (RGB.astype(np.float64), np.inf),
        (RGB.astype(np.float64), 270),
    ],
)
def test_outlying_pixels_change_no_others(values, outlier, where):
    flawed, expected = values.copy(), RGB.copy()
    flawed[FLAWS[where]] = outlier
    expected[FLAWS[where]] = 0 if outlier < 0 else 255
    np.testing.assert_array_equal(as_rgb(flawed), expected)


@pytest.mark.parametrize(("padding", "shown"), [(0, 0), (65_535, 255)])
def test_padding_does_not_decide_the_depth(padding, shown):
    sides = ((0, 2000), (0, 2000), (0, 0))
    padded = np.pad(RGB.astype(np.uint16) * 16, sides, constant_values=padding)
    np.testing.assert_array_equal(as_rgb(padded), np.pad(RGB, sides, constant_values=shown))


def test_a_few_bright_nuclei_are_not_outliers():
    y, x = np.mgrid[:400, :400]
    glow = (9 + 240 * np.exp(-((y - 90) ** 2 + (x - 250) ** 2) / 200)).astype(np.uint8)
    assert (glow > 63).mean() < 0.01
    np.testing.assert_array_equal(as_rgb(glow.astype(np.uint16) * 257)[..., 0], glow)


@pytest.mark.parametrize("values", [RGB / 127.5 - 1, RGB * 1e4, RGB.astype(np.int16) - 128])
def test_normalised_values_are_refused(values):
    with pytest.raises(NusegError, match="not brightnesses"):
        as_rgb(values)


@pytest.mark.parametrize("mode", Image.MODES)
def test_a_pillow_image_of_any_mode_is_read_as_it_is_shown(mode):
    original = Image.fromarray(RGB)
    grey = original.convert("L")
    if mode.startswith("I;16"):
        order = {"B": ">", "L": "<", "N": "="}.get(mode[-1], "<")
        picture = Image.frombytes(mode, grey.size, np.array(grey).astype(f"{order}u2").tobytes())
        shown = grey
    elif mode in ("La", "RGBa"):
        shown = grey if mode == "La" else original
        picture = shown.convert(mode.upper()).convert(mode)
    elif mode in ("P", "PA"):
        shown = original.quantize(200)
        picture = shown.convert(mode)
    else:
        shown = picture = original.convert(mode)
    np.testing.assert_allclose(as_rgb(picture), np.array(shown.convert("RGB"), int), atol=1)


def test_a_deep_file_opened_with_pillow_keeps_its_low_bits(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", RGB.astype(np.uint16) * 16)
    with Image.open(tmp_path / "a.tif") as picture:
        np.testing.assert_array_equal(as_rgb(picture), RGB)


def test_a_transparent_colour_is_glass(tmp_path):
    Image.fromarray(RGB * (RGB[..., :1] > 99)).save(tmp_path / "a.png", transparency=(0, 0, 0))
    np.testing.assert_array_equal(
        read_image(tmp_path / "a.png"), np.where(RGB[..., :1] > 99, RGB, 255)
    )


def lab(offset):
    """CIE's formulas, from sRGB adapted to the D50 white that TIFF and ICC assume."""
    linear = np.where(RGB > 10, ((RGB / 255 + 0.055) / 1.055) ** 2.4, RGB / 255 / 12.92)
    to_xyz = np.array(
        [[0.4361, 0.3851, 0.1431], [0.2225, 0.7169, 0.0606], [0.0139, 0.0971, 0.7141]]
    )
    x, y, z = np.cbrt(linear @ to_xyz.T / to_xyz.sum(axis=1)).transpose(2, 0, 1)
    values = 2.55 * (116 * y - 16), 500 * (x - y) + offset, 200 * (y - z) + offset
    return np.rint(np.dstack(values)).astype(np.int16).astype(np.uint8)


def ycbcr():
    luma = RGB @ [0.299, 0.587, 0.114]
    chroma = (RGB[..., 2] - luma) / 1.772 + 128, (RGB[..., 0] - luma) / 1.402 + 128
    return np.rint(np.dstack([luma, *chroma])).astype(np.uint8)


@pytest.mark.parametrize("photometric", ["ycbcr", "cielab", "icclab"])
def test_other_colour_spaces_are_converted(tmp_path, photometric):
    values = {"ycbcr": ycbcr(), "cielab": lab(0), "icclab": lab(128)}[photometric]
    tifffile.imwrite(tmp_path / "a.tif", values, photometric=photometric, metadata=None)
    assert np.abs(read_image(tmp_path / "a.tif").astype(int) - RGB).mean() < 1.5


def test_a_sensors_raw_mosaic_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", RGB[..., 0], photometric="cfa")
    with pytest.raises(NusegError, match=r"a\.tif .*cannot read.*CFA"):
        read_image(tmp_path / "a.tif")


def test_packed_values_have_their_stated_depth(tmp_path):
    Image.fromarray(np.tile(np.uint8([0x05, 0xAF]), (2, 1))).save(tmp_path / "a.tif")
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages.first.tags["BitsPerSample"].overwrite(4)
        tiff.pages.first.tags["ImageWidth"].overwrite(4)
    assert read_image(tmp_path / "a.tif")[0, :, 0].tolist() == [0, 85, 170, 255]


@pytest.mark.parametrize("values", [RGB[..., 0] > 99, (RGB[..., 0] > 99) * np.uint8(255)])
def test_an_inverting_lookup_table_changes_the_picture_and_not_the_values(tmp_path, values):
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="miniswhite")
    np.testing.assert_array_equal(decode(tmp_path / "a.tif").values, values, strict=True)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif")[..., 0], 255 * (values == 0))


@pytest.mark.parametrize("error", [MemoryError(), OSError(12, "Cannot allocate memory")])
def test_running_out_of_memory_is_not_blamed_on_the_file(tmp_path, monkeypatch, error):
    def fail(*_, **__):
        raise error

    tifffile.imwrite(tmp_path / "a.tif", RGB)
    monkeypatch.setattr(tifffile.TiffPageSeries, "asarray", fail)
    with pytest.raises(NusegError, match=r"^Ran out of memory while reading .*a\.tif"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("bits", [9, 11, 13, 15])
def test_an_odd_depth_is_told_by_the_range_that_it_fills(bits):
    np.testing.assert_array_equal(as_rgb(RGB.astype(np.uint16) << bits - 8), RGB)


def test_floats_may_be_percentages():
    np.testing.assert_array_equal(as_rgb(RGB / 2.55), RGB)


@pytest.mark.parametrize(("most", "factor"), [(65_535, 16), (65_535, 257), (4_095, 4_095 / 255)])
def test_a_deep_ppm_file_is_read_at_the_depth_of_its_values(tmp_path, most, factor):
    values = np.rint(RGB * float(factor)).astype(">u2")
    (tmp_path / "a.ppm").write_bytes(f"P6 200 160 {most}\n".encode() + values.tobytes())
    np.testing.assert_array_equal(read_image(tmp_path / "a.ppm"), RGB)
