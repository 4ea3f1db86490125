import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from nuseg.data.pixels.images import as_rgb, find_images, image_mpp, is_slide, read_image, rescale
from nuseg.data.pixels.tissue import open_raster
from nuseg.errors import NusegError

RGB = np.random.default_rng(0).integers(0, 256, (21, 34, 3), np.uint8)
GREY = RGB[..., 0]
OPAQUE = np.dstack([RGB, np.full_like(GREY, 255)])


def pillow(array, **options):
    return lambda path: Image.fromarray(array).save(path, **options)


def tiff(array, **options):
    return lambda path: tifffile.imwrite(path, array, **options)


def deep(array, bits):
    return np.rint(array / 255 * (2**bits - 1)).astype(np.uint16)


def png16(array):
    return lambda path: path.write_bytes(imagecodecs.png_encode(array))


def ome(attributes):
    xml = (
        '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">'
        '<Image><Pixels DimensionOrder="XYCZT" SizeX="34" SizeY="21" SizeC="1" SizeZ="1" '
        f'SizeT="1" {attributes}><Channel SamplesPerPixel="1"/><TiffData/></Pixels></Image></OME>'
    )
    return tiff(GREY, description=xml, metadata=None)


COLOUR_FORMS = {
    "plain.png": pillow(RGB),
    "plain.bmp": pillow(RGB),
    "opaque.png": pillow(OPAQUE),
    "opaque.tif": pillow(OPAQUE),
    "lzw.TIFF": pillow(RGB, compression="tiff_lzw"),
    "cmyk.tif": lambda path: Image.fromarray(RGB).convert("CMYK").save(path),
    "planar.tif": tiff(RGB.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
    "imagej_channels.tif": tiff(RGB.transpose(2, 0, 1), imagej=True, metadata={"axes": "CYX"}),
    "tiled.ome.tif": tiff(RGB, tile=(16, 16)),
    "16bit.tif": tiff(deep(RGB, 16)),
    "16bit_big_endian.tif": tiff(deep(RGB, 16), byteorder=">"),
    "12bit.tif": tiff(deep(RGB, 12)),
    "8_in_16bit.tif": tiff(RGB.astype(np.uint16)),
    "16bit.png": png16(deep(RGB, 16)),
    "12bit.png": png16(deep(RGB, 12)),
    "float.tif": tiff(RGB / np.float32(255), photometric="rgb"),
    "lossless.webp": pillow(RGB, lossless=True),
    "lossless.jp2": pillow(RGB),
    "codestream.j2k": pillow(RGB),
    "12bit.jp2": lambda path: path.write_bytes(imagecodecs.jpeg2k_encode(deep(RGB, 12), level=0)),
    "plain.ppm": pillow(RGB),
    "big.btf": tiff(RGB, bigtiff=True),
    "big.tf8": tiff(RGB, bigtiff=True),
    "a_page_a_row.tif": tiff(RGB.astype(np.float64), photometric="minisblack"),
    "cmyk_16bit.tif": tiff(deep(255 - OPAQUE, 16), photometric="separated"),
    "png_in_disguise.jpg": pillow(RGB, format="PNG"),
    "png_in_disguise.tif": pillow(RGB, format="PNG"),
}
GREY_FORMS = {
    "plain.png": pillow(GREY),
    "with_alpha.png": pillow(OPAQUE[..., ::3]),
    "16bit.png": pillow(deep(GREY, 16)),
    "16bit.tif": tiff(deep(GREY, 16)),
    "one_channel.tif": tiff(GREY[..., None]),
    "one_plane.tif": tiff(GREY[None]),
    "white_is_zero.tif": tiff(255 - GREY, photometric="miniswhite"),
    "white_is_zero_12bit.tif": tiff(4095 - deep(GREY, 12), photometric="miniswhite"),
    "palette.gif": pillow(GREY),
    "palette.png": lambda path: Image.fromarray(GREY).convert("P").save(path),
    "palette.tif": lambda path: Image.fromarray(GREY).convert("P").save(path),
}


@pytest.mark.parametrize("name", COLOUR_FORMS)
def test_every_form_of_a_colour_image_gives_the_same_pixels(tmp_path, name):
    COLOUR_FORMS[name](tmp_path / name)
    assert find_images(tmp_path) == [tmp_path / name]
    image = read_image(tmp_path / name)
    assert image.flags.writeable
    np.testing.assert_array_equal(image, RGB, strict=True)


@pytest.mark.parametrize("name", GREY_FORMS)
def test_every_form_of_a_grey_image_gives_three_equal_channels(tmp_path, name):
    GREY_FORMS[name](tmp_path / name)
    np.testing.assert_array_equal(read_image(tmp_path / name), np.dstack([GREY] * 3), strict=True)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_transparent_areas_become_white_glass(tmp_path, name):
    rgba = np.dstack([RGB, RGB[..., 1]])
    rgba[:5] = 0
    Image.fromarray(rgba).save(tmp_path / name)
    expected = Image.alpha_composite(Image.new("RGBA", (34, 21), "white"), Image.fromarray(rgba))
    image = read_image(tmp_path / name)
    assert (image[:5] == 255).all()
    np.testing.assert_allclose(image.astype(int), np.array(expected)[..., :3], atol=1)
    np.testing.assert_array_equal(as_rgb(rgba), image)


def test_premultiplied_alpha_is_not_multiplied_again(tmp_path):
    pixels = np.tile(np.uint8([50, 20, 60, 128]), (8, 8, 1))
    tifffile.imwrite(tmp_path / "a.tif", pixels, extrasamples=["assocalpha"])
    assert read_image(tmp_path / "a.tif")[0, 0].tolist() == [177, 147, 187]


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (7, 1), (3, 3), (4, 50), (33, 17)])
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_odd_and_tiny_sizes_keep_their_shape(tmp_path, name, shape):
    pixels = np.random.default_rng(1).integers(0, 256, (*shape, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / name)
    np.testing.assert_array_equal(read_image(tmp_path / name), pixels)


@pytest.mark.parametrize("name", ["cut.png", "cut.jpg", "cut.tif"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.7])
def test_a_truncated_file_is_named(tmp_path, name, kept):
    path = tmp_path / name
    Image.fromarray(np.tile(RGB, (4, 4, 1))).save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(NusegError, match=f"{name} is truncated"):
        read_image(path)


@pytest.mark.parametrize("kind", ["imagej", "ome"])
@pytest.mark.parametrize("order", "<>")
def test_a_truncated_file_of_three_pages_does_not_pass_for_grey(tmp_path, kind, order):
    path, planes = tmp_path / "cut.tif", np.full((3, 64, 64), 200, np.uint8)
    options = {"photometric": "minisblack", "metadata": {"axes": "CYX"}, kind: True}
    tifffile.imwrite(path, planes, byteorder=order, **options)
    path.write_bytes(path.read_bytes()[: 2 * 64 * 64])
    with pytest.raises(NusegError, match=r"cut\.tif is truncated"):
        read_image(path)


def test_a_truncated_hyperstack_of_one_page_does_not_pass_for_grey(tmp_path):
    path, planes = tmp_path / "cut.tif", RGB.transpose(2, 0, 1)
    tifffile.imwrite(path, planes, imagej=True, truncate=True, metadata={"axes": "CYX"})
    np.testing.assert_array_equal(read_image(path), RGB)
    path.write_bytes(path.read_bytes()[: -GREY.size])
    with pytest.raises(NusegError, match=r"cut\.tif is truncated"):
        read_image(path)


@pytest.mark.parametrize("compression", [None, "lzw"])
@pytest.mark.parametrize(("part", "kept"), [("Strip", 0.5), ("Strip", 0), ("Tile", 0.5)])
def test_pixels_that_are_cut_short_are_not_filled_with_black(tmp_path, compression, part, kept):
    path = tmp_path / "cut.tif"
    pixels = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    layout = {"tile": (32, 32)} if part == "Tile" else {"rowsperstrip": 16}
    tifffile.imwrite(path, pixels, compression=compression, **layout)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        lengths = tiff.pages.first.tags[f"{part}ByteCounts"]
        first, second, *others = lengths.value
        lengths.overwrite([first, int(second * kept), *others])
    with pytest.raises(NusegError, match=r"cut\.tif is truncated"):
        read_image(path)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((3, 9, 9), "ZYX"), ((3, 9, 9), "TYX"), ((7, 9, 9), "CYX"), ((2, 9, 9), "CYX")],
)
def test_a_stack_is_refused(tmp_path, shape, axes):
    stack = np.zeros(shape, np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": axes})
    with pytest.raises(NusegError, match="holds a stack"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("array", [np.zeros((3, 8, 8)), np.zeros(5), np.full((4, 4), np.nan)])
def test_an_array_that_is_no_image_is_refused(array):
    with pytest.raises(NusegError, match="The array"):
        as_rgb(array)


@pytest.mark.parametrize("side", [12_500, 60_000])
def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path, side):
    Image.fromarray(GREY).save(tmp_path / "a.png")
    png = (tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    (tmp_path / "a.png").write_bytes(
        png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
    )
    tifffile.imwrite(tmp_path / "a.tif", GREY, metadata=None)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as opened:
        for tag in ("ImageWidth", "ImageLength"):
            opened.pages.first.tags[tag].overwrite(side)
    for name in ("a.png", "a.tif"):
        with pytest.raises(NusegError, match="limit of 150 megapixels"):
            read_image(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "write", "expected"),
    [
        ("a.png", pillow(RGB), None),
        ("a.png", pillow(RGB, dpi=(72, 72)), None),
        ("a.png", pillow(RGB, dpi=(50_800, 50_800)), 0.5),
        ("a.jpg", pillow(RGB, dpi=(300, 300)), None),
        ("a.tif", tiff(RGB), None),
        ("a.tif", tiff(RGB, resolution=(72, 72), resolutionunit="inch"), None),
        ("a.tif", tiff(RGB, resolution=(4e4, 4e4), resolutionunit="centimeter"), 0.25),
        ("a.tif", tiff(RGB, imagej=True, resolution=(2, 2), metadata={"unit": "micron"}), 0.5),
        ("a.tif", tiff(RGB, imagej=True, resolution=(2, 2), metadata={"unit": "pixel"}), None),
        ("a.ome.tif", tiff(RGB, metadata={"PhysicalSizeX": 0.46}), 0.46),
        ("a.ome.tif", tiff(RGB, metadata={"PhysicalSizeX": 230, "PhysicalSizeXUnit": "nm"}), 0.23),
        ("a.tif", tiff(RGB, description="Aperio Image|AppMag = 20|MPP = 0.4990"), 0.499),
        ("a.tif", tiff(RGB, description="Aperio Image|MPP = 0,2520|Left = 3"), 0.252),
        ("a.tif", ome('PhysicalSizeX="0.3" PhysicalSizeXUnit="&#181;m"'), 0.3),
        ("a.tif", ome("PhysicalSizeX='3e-1' PhysicalSizeXUnit='&#x3bc;m'"), 0.3),
        ("a.tif", ome('PhysicalSizeX="3e-7" PhysicalSizeXUnit="m"'), 0.3),
        ("a.tif", ome('PhysicalSizeX="1" PhysicalSizeXUnit="pixel"'), None),
        ("a.tif", ome('PhysicalSizeX="0.25" PhysicalSizeY="0.2601"'), 0.255),
        ("a.tif", tiff(RGB, imagej=True, resolution=(2, 2), metadata={"unit": r"\u00B5m"}), 0.5),
        ("a.png", pillow(RGB, dpi=(72, 96)), None),
    ],
)
def test_only_a_believable_pixel_size_is_taken_from_metadata(tmp_path, name, write, expected):
    write(tmp_path / name)
    assert image_mpp(tmp_path / name) == expected


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.png", pillow(RGB, dpi=(101_600, 69_000))),
        ("a.tif", tiff(RGB, resolution=(4e4, 2.7e4), resolutionunit="centimeter")),
        ("a.tif", ome('PhysicalSizeX="0.25" PhysicalSizeY="370" PhysicalSizeYUnit="nm"')),
        ("a.tif", tiff(RGB, imagej=True, resolution=(4, 2.7), metadata={"unit": "um"})),
    ],
)
def test_pixels_that_are_not_square_are_refused_even_with_a_pixel_size(tmp_path, name, write):
    write(tmp_path / name)
    for read in (image_mpp, read_image, lambda path: open_raster(path, 0.25)):
        with pytest.raises(NusegError, match=rf"{name} .* 0\.25 by 0\.3[67].*not square"):
            read(tmp_path / name)


def test_a_tiff_is_a_slide_only_if_it_is_a_pyramid(tmp_path):
    pixels = np.zeros((128, 128, 3), np.uint8)
    tifffile.imwrite(tmp_path / "tile.tif", pixels, tile=(32, 32))
    with tifffile.TiffWriter(tmp_path / "pyramid.tif") as writer:
        writer.write(pixels, tile=(32, 32))
        writer.write(pixels[::2, ::2], tile=(32, 32), subfiletype=1)
    names = ["tile.tif", "pyramid.tif", "scan.SVS", "tile.png"]
    assert [is_slide(tmp_path / name) for name in names] == [False, True, True, False]


def test_litter_is_skipped(tmp_path):
    (tmp_path / "__MACOSX").mkdir()
    (tmp_path / "folder.png").mkdir()
    for name in ["b.TIFF", "a.png", "c.svs", "._a.png", "Thumbs.db", "__MACOSX/d.png", "a.txt"]:
        (tmp_path / name).touch()
    assert [path.name for path in find_images(tmp_path)] == ["a.png", "b.TIFF", "c.svs"]


def test_rescaling_averages_pixels_and_never_mixes_ids():
    blocks = RGB[:20].reshape(10, 2, 17, 2, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(rescale(RGB[:20], 0.5), blocks, atol=0.51)
    ids = np.arange(70_000, 70_012, dtype=np.int32).reshape(3, 4)
    np.testing.assert_array_equal(rescale(ids, 2, labels=True), np.kron(ids, np.ones((2, 2))))
    assert rescale(GREY, 1.37, labels=True).shape == rescale(RGB, 1.37).shape[:2] == (29, 47)


@pytest.mark.parametrize("padding", [0, 1])
def test_an_alpha_channel_that_hides_everything_is_padding(tmp_path, padding):
    padded = np.dstack([RGB, np.full_like(GREY, padding)])
    for name in "a.png", "a.tif":
        Image.fromarray(padded).save(tmp_path / name)
        np.testing.assert_array_equal(read_image(tmp_path / name), RGB)
    np.testing.assert_array_equal(as_rgb(padded), RGB)
    assert as_rgb(np.zeros_like(padded)).min() == 255  # A tile from beyond a slide's edge.


@pytest.mark.parametrize("name", ["imagej.tif", "initials.ome.tif"])
def test_channels_are_put_in_the_order_of_their_colours(tmp_path, name):
    order = [2, 0, 1]
    tables = [np.outer(np.arange(3) == colour, range(256)).astype(np.uint8) for colour in order]
    stated = {"LUTs": tables} if name == "imagej.tif" else {"Channel": {"Name": list("BRG")}}
    options = {"imagej": "LUTs" in stated, "metadata": {"axes": "CYX", **stated}}
    planes = RGB.transpose(2, 0, 1)[order]
    tifffile.imwrite(tmp_path / name, planes, photometric="minisblack", **options)
    np.testing.assert_array_equal(read_image(tmp_path / name), RGB)


def test_pages_that_were_appended_are_not_left_out(tmp_path):
    for field in RGB, RGB[::-1]:
        tifffile.imwrite(tmp_path / "a.tif", field, append=True)
    with pytest.raises(NusegError, match="holds 2 scans"):
        read_image(tmp_path / "a.tif")
