from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import openslide
import pydicom
import pytest
import tifffile

from nuseg.data.pixels.companions import companions
from nuseg.data.pixels.decoding import decode
from nuseg.data.pixels.images import as_rgb, find_images, is_slide, read_image
from nuseg.data.pixels.slides import open_slide
from nuseg.data.pixels.tissue import open_raster
from nuseg.errors import NusegError

TISSUE = cv2.resize(
    np.random.default_rng(0).integers(30, 250, (12, 16, 3), np.uint8), (256, 192), interpolation=1
)
LABEL = np.full((300, 210, 3), 235, np.uint8)
TILED = {"tile": (64, 64), "photometric": "rgb", "metadata": None}
HALF_MICRON = {"resolution": (2e4, 2e4), "resolutionunit": "centimeter"}
DEPTHS = {
    "8 bits": lambda rgb: rgb,
    "8 in 16": lambda rgb: rgb.astype(np.uint16),
    "10 bits": lambda rgb: rgb.astype(np.uint16) * 4,
    "12 bits, shifted": lambda rgb: rgb.astype(np.uint16) * 16,
    "12 bits, stretched": lambda rgb: np.rint(rgb / 255 * 4095).astype(np.uint16),
    "14 bits, signed": lambda rgb: rgb.astype(np.int16) * 64,
    "16 bits": lambda rgb: rgb.astype(np.uint16) * 257,
    "16 in 32": lambda rgb: rgb.astype(np.uint32) * 256,
    "0 to 1": lambda rgb: rgb / np.float32(255),
    "0 to 255": lambda rgb: rgb.astype(np.float64),
    "12 bits over 65535": lambda rgb: rgb * np.float32(16) / 65_535,
}
LAYOUTS = {
    "interleaved": ("YXS", {"photometric": "rgb"}),
    "planar": ("SYX", {"photometric": "rgb", "planarconfig": "separate"}),
    "a page a channel": ("CYX", {"photometric": "minisblack"}),
}


def whole(raster):
    return raster.region((0, 0, *raster.size))


def shrunk(pixels, times):
    return np.ascontiguousarray(pixels[::times, ::times])


@pytest.mark.parametrize("seed", range(90))
def test_an_image_gives_the_same_pixels_however_it_was_saved(tmp_path, seed):
    rng = np.random.default_rng(seed)

    def any_of(choices):
        return list(choices)[rng.integers(len(choices))]

    rgb = TISSUE[: rng.integers(97, 193), : rng.integers(97, 257)]
    values = DEPTHS[any_of(DEPTHS) if seed % 3 else "8 bits"](rgb)
    axes, options = LAYOUTS[any_of(LAYOUTS)]
    codecs = [None, "zlib", "lzw", "zstd", "packbits"]
    codecs += ["png", "jpeg2000", 33003, "jpegxl"] * (values.dtype in (np.uint8, np.uint16))
    codecs += ["webp"] * 3 * (values.dtype == np.uint8 and axes == "YXS")
    tile = any_of([None, (16, 16), (32, 64), (64, 48), (256, 256)])
    options = options | {"compression": any_of(codecs), "tile": tile, "rowsperstrip": 40}
    shrinks = any_of([(), (2,), (2, 4), (4, 8), (3,)])
    style = any_of(["ome", "tifffile", "plain"])
    nested = style == "ome" or rng.random() < 0.5
    metadata = {"ome": {"axes": axes, "PhysicalSizeX": 0.5}, "tifffile": {"axes": axes}}.get(style)
    unnamed = None if style == "plain" else {}

    def laid_out(pixels):
        return pixels if axes == "YXS" else np.moveaxis(pixels, 2, 0)

    path = tmp_path / any_of(["a.tif", "a.btf", "a.qptiff"])
    # tifffile hands the image codecs swapped bytes when it writes big-endian files.
    byteorder = any_of("<>") if options["compression"] in codecs[:5] else "<"
    file = {"ome": style == "ome", "bigtiff": rng.random() < 0.5, "byteorder": byteorder}
    with tifffile.TiffWriter(path, **file) as tiff:
        if rng.random() < 0.3:
            tiff.write(LABEL[:50, :20], metadata=unnamed)
        subifds = len(shrinks) if nested else None
        stated = {} if style == "ome" else HALF_MICRON
        tiff.write(laid_out(values), subifds=subifds, metadata=metadata, **options, **stated)
        for times in shrinks:
            level = laid_out(shrunk(values, times))
            tiff.write(level, subfiletype=1, metadata=metadata, **options)

    assert is_slide(path) == bool(tile and shrinks)
    np.testing.assert_array_equal(as_rgb(values), rgb)
    np.testing.assert_array_equal(read_image(path), rgb)
    np.testing.assert_array_equal(decode(path).values, values)
    with open_raster(path) as raster:
        assert raster.mpp == 0.5
        np.testing.assert_array_equal(whole(raster), rgb)
        left, top = rng.integers(60, size=2).tolist()
        np.testing.assert_array_equal(raster.region((left, top, 90, 71)), rgb[top:71, left:90])
        for times in shrinks if tile else ():  # Only the stored level has these very pixels.
            level = shrunk(rgb, times)
            size = level.shape[1::-1]
            np.testing.assert_array_equal(raster.read((0, 0, *size), size), level)


def write_pyramid(path, pixels=TISSUE, **options):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(pixels, **TILED | HALF_MICRON | options)
        tiff.write(shrunk(pixels, 2), subfiletype=1, **TILED | options)
    return path


@pytest.mark.parametrize("codec", ["jpeg", "webp", "jpeg2000"])
def test_a_lossy_pyramid_keeps_its_colours(tmp_path, codec):
    level = {"level": 90 if codec != "jpeg2000" else 45}
    with open_slide(
        write_pyramid(tmp_path / "a.tif", compression=codec, compressionargs=level)
    ) as s:
        assert np.abs(whole(s).astype(int) - TISSUE).mean() < 3


def test_depth_is_decided_once_for_a_slide(tmp_path):
    rgb = TISSUE.copy()
    rgb[:64, :64] //= 8  # On its own, this tile would pass for 10 bits.
    values = rgb.astype(np.uint16) * 16
    values[100, 100], rgb[100, 100] = 60_000, 255
    with open_slide(write_pyramid(tmp_path / "a.tif", values)) as slide:
        for top, left in np.ndindex(3, 4):
            box = 64 * left, 64 * top, 64 * left + 64, 64 * top + 64
            np.testing.assert_array_equal(slide.region(box), rgb[box[1] : box[3], box[0] : box[2]])


def test_threads_may_read_at_once(tmp_path):
    pixels = np.tile(TISSUE, (4, 4, 1))
    boxes = [(0, top, 1024, top + 16) for top in range(0, 768, 16)]
    path = write_pyramid(tmp_path / "a.tif", pixels, tile=(16, 16), compression="zlib")
    with open_slide(path) as slide, ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(np.vstack(list(pool.map(slide.region, boxes))), pixels)


@pytest.mark.parametrize("is_pyramid", [False, True])
def test_missing_tiles_are_glass_and_shift_no_coordinates(tmp_path, is_pyramid):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(TISSUE, compression="zlib", **TILED | HALF_MICRON)
        if is_pyramid:
            tiff.write(shrunk(TISSUE, 2), subfiletype=1, **TILED)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        for tag in (tiff.pages.first.tags[name] for name in ("TileOffsets", "TileByteCounts")):
            tag.overwrite([at if n > 3 and n % 4 else 0 for n, at in enumerate(tag.value)])
    expected = np.pad(TISSUE[64:, 64:], ((64, 0), (64, 0), (0, 0)), constant_values=255)
    with open_raster(tmp_path / "a.tif") as raster:
        np.testing.assert_array_equal(whole(raster), expected)
    assert not decode(tmp_path / "a.tif").values[:64].any()


@pytest.mark.parametrize(
    "first", [{"data": LABEL, "description": "label 210x300"}, {"data": shrunk(TISSUE, 4)}]
)
@pytest.mark.parametrize("tile", [None, (64, 64)])
def test_a_label_or_thumbnail_on_the_first_page_is_passed_over(tmp_path, first, tile):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(**first, metadata=None)
        tiff.write(TISSUE, **TILED | HALF_MICRON | {"tile": tile})
    with open_raster(tmp_path / "a.tif") as raster:
        assert raster.mpp == 0.5
        np.testing.assert_array_equal(whole(raster), TISSUE)


def test_channels_are_ordered_by_their_names_or_colours(tmp_path):
    planes = np.moveaxis(TISSUE, 2, 0)[[2, 0, 1]]
    for channels in {"Name": ["Blue", "Red", "Green"]}, {"Color": [65535, -16776961, 16711935]}:
        metadata = {"axes": "CYX", "Channel": channels}
        tifffile.imwrite(tmp_path / "a.ome.tif", planes, photometric=1, metadata=metadata)
        np.testing.assert_array_equal(read_image(tmp_path / "a.ome.tif"), TISSUE)


def test_a_second_page_of_another_shape_is_not_left_out(tmp_path):
    for shape in (200, 200, 3), (120, 190, 3):
        tifffile.imwrite(tmp_path / "a.tif", np.full(shape, 200, np.uint8), append=True)
    with pytest.raises(NusegError, match=r"a\.tif holds 2 scans"):
        read_image(tmp_path / "a.tif")


def test_a_file_of_two_scans_is_refused(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        for scan in TISSUE, TISSUE[:96, :128]:
            tiff.write(scan, metadata={"PhysicalSizeX": 0.5})
    with pytest.raises(NusegError, match=r"a\.ome\.tif holds 2 scans"):
        open_raster(tmp_path / "a.ome.tif")


def test_a_slide_of_non_square_pixels_is_refused_even_with_a_pixel_size(tmp_path):
    with pytest.raises(NusegError, match=r"a\.tif .*0\.5 by 0\.25 µm.*not square"):
        open_raster(write_pyramid(tmp_path / "a.tif", resolution=(2e4, 4e4)), 0.5)


@pytest.mark.parametrize("kept", [0.001, 0.5, 0.95])
def test_a_slide_that_was_copied_in_part_is_named(tmp_path, kept):
    path = write_pyramid(tmp_path / "a.tif")
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(NusegError, match=r"a\.tif is truncated"):
        open_raster(path)


@pytest.mark.parametrize("name", ["a.bif", "a.tif"])
def test_a_scanners_slide_is_known_by_its_content(tmp_path, name):
    xmp = b'<?xml version="1.0"?><Metadata><iScan Magnification="20" ScanRes="0.46"/></Metadata>'
    with tifffile.TiffWriter(tmp_path / name, bigtiff=True) as tiff:
        tags = [(700, "B", len(xmp), xmp, False)]
        tiff.write(LABEL, description="Label_Image", metadata=None, extratags=tags)
        for level in 0, 1:
            description = f"level={level} mag={20 >> level} quality=95"
            tiff.write(shrunk(TISSUE, 2**level), description=description, **TILED)
    assert is_slide(tmp_path / name)
    with open_raster(tmp_path / name) as raster:
        assert raster.mpp == 0.46
        np.testing.assert_array_equal(whole(raster), TISSUE)


@pytest.mark.parametrize("codec", ["jpeg", "zlib"])
def test_an_aperio_slide_is_read_as_openslide_reads_it(tmp_path, codec):
    described = {"description": "Aperio Image Library\n256x192|MPP = 0.252", "compression": codec}
    path = write_pyramid(tmp_path / "a.tif", **described)
    assert is_slide(path)
    with open_slide(path) as slide, openslide.OpenSlide(path) as reference:
        assert slide.mpp == 0.252
        expected = reference.read_region((0, 0), 0, (256, 192)).convert("RGB")
        np.testing.assert_array_equal(whole(slide), expected)


def test_a_leica_slide_starts_at_its_bounds_and_is_white_between_its_regions(tmp_path):
    regions = "".join(
        f'<image><pixels><dimension sizeX="256" sizeY="192" ifd="{page}"/></pixels>'
        f'<view sizeX="128000" sizeY="96000" offsetX="{500 * left}" offsetY="20000"/><scanSettings>'
        "<objectiveSettings><objective>20</objective></objectiveSettings><illuminationSettings>"
        "<illuminationSource>brightfield</illuminationSource></illuminationSettings>"
        "</scanSettings></image>"
        for page, left in ((0, 100), (1, 400), (2, 0))
    )
    # The last is the picture of the whole glass, without which OpenSlide takes only one region.
    regions = regions.replace(
        'sizeX="128000" sizeY="96000" offsetX="0" offsetY="20000"',
        'sizeX="512000" sizeY="384000" offsetX="0" offsetY="0"',
    )
    xml = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="512000" sizeY="384000">{regions}</collection></scn>'
    )
    with tifffile.TiffWriter(tmp_path / "a.scn") as tiff:
        for description in xml, None, None:
            tiff.write(TISSUE, description=description, **TILED | HALF_MICRON)
    with open_slide(tmp_path / "a.scn") as slide:
        assert (slide.offset, slide.size, slide.mpp) == ((100, 40), (556, 192), 0.5)
        gap = np.full((192, 44, 3), 255)
        np.testing.assert_array_equal(whole(slide), np.hstack([TISSUE, gap, TISSUE]))


def write_dicom(path, pixels, series, mpp):
    measures, shared, level = pydicom.Dataset(), pydicom.Dataset(), pydicom.Dataset()
    measures.PixelSpacing = [mpp / 1000] * 2
    shared.PixelMeasuresSequence = [measures]
    level.SharedFunctionalGroupsSequence = [shared]
    level.SOPClassUID = pydicom.uid.VLWholeSlideMicroscopyImageStorage
    level.SeriesInstanceUID, level.DimensionOrganizationType = series, "TILED_FULL"
    level.ImageType = ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"]
    rows, columns = level.TotalPixelMatrixRows, level.TotalPixelMatrixColumns = pixels.shape[:2]
    frames = pixels.reshape(rows // 32, 32, columns // 32, 32, 3).swapaxes(1, 2)
    level.set_pixel_data(frames.reshape(-1, 32, 32, 3), "RGB", 8)
    level.save_as(path, enforce_file_format=True)


def test_a_dicom_slide_is_found_once_and_opens_from_any_of_its_files(tmp_path):
    write_dicom(tmp_path / "1.dcm", shrunk(TISSUE, 2), "1.2.3", 0.5)
    write_dicom(tmp_path / "2.dcm", TISSUE, "1.2.3", 0.25)
    write_dicom(tmp_path / "3.DCM", TISSUE[:64], "1.2.4", 0.25)
    (tmp_path / "damaged.dcm").write_bytes(b"x")
    assert [path.name for path in find_images(tmp_path)] == ["2.dcm", "3.DCM", "damaged.dcm"]
    for name in "1.dcm", "2.dcm":
        with open_raster(tmp_path / name) as slide:
            assert slide.mpp == 0.25
            np.testing.assert_array_equal(whole(slide), TISSUE)


def test_the_parts_of_hamamatsu_and_mirax_slides_are_not_inputs(tmp_path):
    (tmp_path / "a.vms").write_text(
        "[Virtual Microscope Specimen]\nImageFile=a.jpg\nImageFile(1,0)=a%1.jpg\nMapFile=map.jpg\n"
    )
    for name in "a.jpg", "a%1.jpg", "map.jpg", "b.jpg", "c.mrxs":
        (tmp_path / name).touch()
    found = find_images(tmp_path)
    assert [path.name for path in found] == ["a.vms", "b.jpg", "c.mrxs"]
    assert tmp_path / "c" in companions(found)
