import io

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from scipy.io import savemat
from skimage.color import label2rgb

from nuseg.data.labels.reading import read_labels, read_mask, write_labels
from nuseg.data.sets.opening import open_dataset
from nuseg.errors import NusegError


def scatter(seed=0, count=30, side=160):
    """Ellipses, some of which touch or hide part of another."""
    rng = np.random.default_rng(seed)
    ids = np.zeros((side, side + 11), np.int32)
    for number in range(1, count + 1):
        centre, axes = rng.integers(0, side, 2).tolist(), rng.integers(5, 11, 2).tolist()
        cv2.ellipse(ids, centre, axes, rng.uniform(0, 180), 0, 360, number, -1)
    return np.unique(ids, return_inverse=True)[1]


IDS = scatter()
FOREGROUND = IDS > 0
WHITE = FOREGROUND * np.uint8(255)
COLOURS = np.random.default_rng(1).integers(10, 240, (IDS.max() + 1, 3), np.uint8)


def same_instances(a, b):
    pairs = np.unique(np.stack([a.ravel(), b.ravel()]), axis=1).shape[1]
    return ((a > 0) == (b > 0)).all() and pairs == len(np.unique(a)) == len(np.unique(b))


def coloured(background):
    return np.where(FOREGROUND[..., None], COLOURS[IDS], np.uint8(background))


def paletted(indices, palette):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.uint8(palette).tobytes())
    return image


def save(path, content):
    if isinstance(content, np.ndarray) and path.suffix == ".tif":
        tifffile.imwrite(path, content)
    else:
        (Image.fromarray(content) if isinstance(content, np.ndarray) else content).save(path)
    return path


def through_jpeg(array, quality):
    saved = io.BytesIO()
    Image.fromarray(array).save(saved, "JPEG", quality=quality)
    return np.array(Image.open(saved))


BINARY = {
    "0_1.png": FOREGROUND.astype(np.uint8),
    "0_255.png": WHITE,
    "0_65535.png": FOREGROUND * np.uint16(65535),
    "1bit.png": FOREGROUND,
    "1bit.tif": FOREGROUND,
    "1bit_pillow.tif": Image.fromarray(FOREGROUND),
    "1bit.bmp": FOREGROUND,
    "float.tif": FOREGROUND.astype(np.float32),
    "probability.tif": np.where(FOREGROUND, 0.8, 0.1).astype(np.float32),
    "rgb.png": np.dstack([WHITE] * 3),
    "rgba.png": np.dstack([WHITE] * 3 + [np.full_like(WHITE, 255)]),
    "red.png": np.dstack([WHITE, WHITE * 0, WHITE * 0]),
    "alpha_only.png": np.dstack([WHITE * 0] * 3 + [WHITE]),
    "palette.png": paletted(FOREGROUND, [[0, 0, 0], [128, 0, 0]]),
    "palette_black_last.png": paletted(~FOREGROUND, [[255, 255, 255], [0, 0, 0]]),
    "viridis.png": np.uint8([[68, 1, 84], [253, 231, 37]])[FOREGROUND.astype(int)],
}
INSTANCES = {
    "8bit.png": IDS.astype(np.uint8),
    "8bit_as_rgb.png": np.dstack([IDS.astype(np.uint8)] * 3),
    "8bit_stretched.png": (IDS * 255 // IDS.max()).astype(np.uint8),
    "16bit.png": IDS.astype(np.uint16),
    "16bit_gaps.png": (IDS * 2_001).astype(np.uint16),
    "32bit.tif": IDS.astype(np.int32),
    "32bit_gaps.tif": (IDS * 100_000_007).astype(np.uint32),
    "64bit.tif": IDS.astype(np.int64),
    "float.tif": IDS.astype(np.float32),
    "one_channel.tif": IDS.astype(np.uint16)[..., None],
    "palette.png": paletted(IDS, [[0, 0, 0], *COLOURS[1:]]),
    "palette.tif": paletted(IDS, [[0, 0, 0], *COLOURS[1:]]),
    "palette_grey_background.png": paletted(IDS, [[128, 128, 128], *COLOURS[1:]]),
    "palette_of_few_colours.png": paletted(IDS, [[0, 0, 0], *[[255, 0, 0], [0, 255, 0]] * 20]),
    "rgb_on_black.png": coloured(0),
    "rgb_on_black.tif": coloured(0),
    "rgb_on_white.png": coloured(255),
    "rgb_on_nothing.png": np.dstack([coloured(77), WHITE]),
    "ids_in_the_red_channel.png": np.dstack([IDS.astype(np.uint8), WHITE * 0, WHITE * 0]),
}


@pytest.mark.parametrize("name", BINARY)
def test_a_binary_mask_gives_its_components_and_never_one_giant_nucleus(tmp_path, name):
    labels, has_instances = read_mask(save(tmp_path / name, BINARY[name]))
    assert labels.dtype == np.int32
    assert not has_instances
    assert same_instances(labels, ndimage.label(FOREGROUND, np.ones((3, 3)))[0])


@pytest.mark.parametrize("name", INSTANCES)
def test_every_form_of_instance_mask_gives_the_same_instances(tmp_path, name):
    labels, has_instances = read_mask(save(tmp_path / name, INSTANCES[name]), IDS.shape)
    assert labels.dtype == np.int32
    assert has_instances
    assert labels.max() == IDS.max() > ndimage.label(FOREGROUND)[1]
    assert same_instances(labels, IDS)


@pytest.mark.parametrize("seed", range(25))
def test_ids_with_any_gaps_and_any_crowding_are_kept(tmp_path, seed):
    rng = np.random.default_rng(seed)
    ids = scatter(seed, count=rng.integers(2, 200), side=rng.integers(30, 120))
    values = np.uint16([0, *rng.choice(np.arange(1, 256 if seed % 2 else 65_536), 200, False)])
    assert same_instances(read_labels(save(tmp_path / "a.png", values[ids])), ids)


def test_recycled_colours_and_classes_are_split_into_nuclei(tmp_path):
    grid = np.kron(np.arange(1, 65).reshape(8, 8), np.pad(np.ones((8, 8), int), 2))
    recycled = (label2rgb(grid) * 255).astype(np.uint8)
    classes = np.where(grid, grid % 3 + 1, 0).astype(np.uint8)
    assert same_instances(read_labels(save(tmp_path / "recycled.png", recycled)), grid)
    assert same_instances(read_labels(save(tmp_path / "classes.png", classes)), grid)


def resized(array, interpolation):
    larger = cv2.resize(array, None, fx=1.3, fy=1.3, interpolation=interpolation)
    return cv2.resize(larger, array.shape[1::-1], interpolation=interpolation)


BLURS = {
    "jpeg_30": lambda mask: through_jpeg(mask, 30),
    "jpeg_75": lambda mask: through_jpeg(mask, 75),
    "jpeg_100": lambda mask: through_jpeg(mask, 100),
    "jpeg_red": lambda mask: through_jpeg(np.dstack([mask, mask * 0, mask * 0]), 95),
    "linear": lambda mask: resized(mask, cv2.INTER_LINEAR),
    "lanczos": lambda mask: resized(mask, cv2.INTER_LANCZOS4),
    "linear_16bit": lambda mask: resized(mask * np.uint16(257), cv2.INTER_LINEAR),
    "linear_float": lambda mask: resized(mask / np.float32(255), cv2.INTER_LINEAR),
    "cubic_float": lambda mask: resized(mask / np.float32(255), cv2.INTER_CUBIC),
    "gaussian": lambda mask: cv2.GaussianBlur(mask, (0, 0), 1.2),
}


@pytest.mark.parametrize("blur", BLURS)
@pytest.mark.parametrize("count", [1, 30])
def test_a_blurred_binary_mask_is_never_read_as_instances(tmp_path, blur, count):
    truth = scatter(3, count) > 0
    labels, has_instances = read_mask(save(tmp_path / "a.tif", BLURS[blur](truth * np.uint8(255))))
    assert not has_instances
    assert ((labels > 0) & truth).sum() / ((labels > 0) | truth).sum() > 0.93
    assert labels.max() <= count


@pytest.mark.parametrize("factor", [0.5, 2, 4])
def test_a_binary_mask_resized_to_its_image_is_not_read_as_instances(tmp_path, factor):
    mask = cv2.resize(WHITE, None, fx=factor, fy=factor, interpolation=cv2.INTER_LINEAR)
    labels, has_instances = read_mask(save(tmp_path / "a.png", mask))
    assert not has_instances
    assert np.mean(labels > 0) == pytest.approx(FOREGROUND.mean(), rel=0.12)


def test_a_jpeg_mask_keeps_its_foreground(tmp_path):
    np.testing.assert_array_equal(read_labels(save(tmp_path / "a.jpg", WHITE)) > 0, FOREGROUND)
    assert not read_labels(save(tmp_path / "blank.jpg", WHITE * 0)).any()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("resized_ids.png", resized((IDS * 8).astype(np.uint8), cv2.INTER_LINEAR)),
        ("resized_few_ids.png", resized(IDS.astype(np.uint8), cv2.INTER_LINEAR)),
        ("ids.jpg", (IDS * 8).astype(np.uint8)),
        ("0_1.jpg", FOREGROUND.astype(np.uint8)),
        ("photograph.png", np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)),
        ("negative.tif", IDS.astype(np.int16) - 1),
    ],
)
def test_labels_that_cannot_be_recovered_are_refused(tmp_path, name, content):
    with pytest.raises(NusegError, match=name):
        read_labels(save(tmp_path / name, content))


@pytest.mark.parametrize("lab", ["demo_a", "demo_b"])
def test_tissue_given_as_a_mask_is_refused(lab):
    with pytest.raises(NusegError, match="is not a mask"):
        read_labels(open_dataset(lab).samples[0].image)


def test_more_than_65535_nuclei_lose_no_id(tmp_path):
    ids = np.arange(1, 270 * 270 + 1, dtype=np.int32).reshape(270, 270)
    apart = np.kron(ids, [[1, 0], [0, 0]])
    write_labels(tmp_path / "own.tif", ids)
    np.testing.assert_array_equal(read_labels(tmp_path / "own.tif"), ids)
    np.testing.assert_array_equal(read_labels(save(tmp_path / "ids.tif", ids)), ids)
    assert same_instances(read_labels(save(tmp_path / "binary.png", apart > 0)), apart)


def test_a_blank_mask_has_no_nuclei(tmp_path):
    for name, blank in {"a.png": WHITE * 0, "b.png": coloured(0) * 0, "c.tif": IDS * 0.0}.items():
        np.testing.assert_array_equal(read_labels(save(tmp_path / name, blank)), IDS * 0)


def test_written_labels_are_taken_at_their_word(tmp_path):
    write_labels(tmp_path / "a.tif", FOREGROUND.astype(np.int32))
    labels, has_instances = read_mask(tmp_path / "a.tif")
    assert has_instances
    assert labels.max() == 1


def test_a_mask_of_another_size_is_named_with_both_sizes(tmp_path):
    with pytest.raises(NusegError, match=r"a\.png is 171 x 160 pixels, but its image is 160 x 171"):
        read_labels(save(tmp_path / "a.png", WHITE), (171, 160, 3))


GRID = np.kron(np.arange(1, 65).reshape(8, 8), np.pad(np.ones((12, 12), int), ((0, 8), (0, 0))))
APART = np.kron(np.arange(1, 65).reshape(8, 8), np.pad(np.ones((8, 8), int), 4))
IS_EDGE = (GRID > 0) & (
    ndimage.minimum_filter(GRID, 3, mode="constant") != ndimage.maximum_filter(GRID, 3)
)
THREE_CLASSES = np.where(IS_EDGE, 2, GRID > 0)
AMBIGUOUS = {
    "interior_and_border": (np.uint8(THREE_CLASSES), "border", GRID),
    "border_first": (np.uint8([0, 2, 1])[THREE_CLASSES], "border", GRID),
    "grey_border": (np.uint8([0, 255, 128])[THREE_CLASSES], "border", GRID),
    "border_of_255": (np.uint8([0, 1, 255])[THREE_CLASSES], "border", GRID),
    "red_and_green": (
        np.uint8([[0, 0, 0], [255, 0, 0], [0, 255, 0]])[THREE_CLASSES],
        "border",
        GRID,
    ),
    "ilastik_nuclei_first": (np.uint8(2 - (APART > 0)), "inverted", APART),
    "ilastik_nuclei_second": (np.uint8(1 + (APART > 0)), "binary", APART),
    "inverted": (np.uint8(255 * (APART == 0)), "inverted", APART),
    "inverted_1bit": (APART == 0, "inverted", APART),
    "inverted_and_blank": (np.full((128, 128), 255, np.uint8), "inverted", APART * 0),
    "ilastik_blank": (np.ones((128, 128), np.uint8), "binary", APART * 0),
}


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_an_ambiguous_mask_is_refused_until_its_kind_is_given(tmp_path, name):
    content, kind, expected = AMBIGUOUS[name]
    path = save(tmp_path / f"{name}.png", content)
    with pytest.raises(NusegError, match=f"{name}.png.*mask_kind.*'{kind}'"):
        read_labels(path)
    assert same_instances(read_labels(path, kind=kind), expected)


def test_a_stated_kind_is_obeyed(tmp_path):
    path = save(tmp_path / "a.png", np.uint8(np.where(GRID, GRID % 2 + 1, 0)))
    counts = [read_labels(path, kind=kind).max() for kind in ("instances", "binary", "classes")]
    assert counts == [2, 8, 64]


def test_fijis_inverting_table_changes_the_display_and_not_the_labels(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", WHITE, photometric="miniswhite", description="ImageJ=1.54f\n"
    )
    save(tmp_path / "a.png", paletted(WHITE, [[255 - level] * 3 for level in range(256)]))
    for name in ("a.tif", "a.png"):
        np.testing.assert_array_equal(read_labels(tmp_path / name) > 0, FOREGROUND)


def test_ids_that_wrapped_around_in_a_byte_are_told_apart(tmp_path):
    ids = np.kron(np.arange(1, 273).reshape(17, 16), np.pad(np.ones((4, 4), int), 1))
    wrapped = np.where(ids, (ids - 1) % 255 + 1, 0).astype(np.uint8)
    assert same_instances(read_labels(save(tmp_path / "a.png", wrapped)), ids)


def test_hover_nets_instance_map_is_read_and_no_other_matrix(tmp_path):
    savemat(tmp_path / "a.mat", {"type_map": IDS % 3, "inst_map": IDS * 3.0})
    np.testing.assert_array_equal(read_labels(tmp_path / "a.mat", IDS.shape), IDS)
    savemat(tmp_path / "a.mat", {"type_map": IDS % 3})
    with pytest.raises(NusegError, match="no matrix named inst_map"):
        read_labels(tmp_path / "a.mat")


def test_unlabelled_pixels_survive_writing(tmp_path):
    ids = np.where(FOREGROUND, IDS, -(np.indices(IDS.shape)[0] > 80).astype(int))
    write_labels(tmp_path / "a.tif", ids)
    np.testing.assert_array_equal(read_labels(tmp_path / "a.tif"), ids)
    np.testing.assert_array_equal(read_mask(tmp_path / "a.tif")[0], IDS)
    np.testing.assert_array_equal(
        read_labels(save(tmp_path / "b.tif", np.int16(ids)), kind="instances"), ids
    )


@pytest.mark.parametrize("kind", [None, "instances"])
@pytest.mark.parametrize("top", [1, 255])
def test_ids_scaled_to_fractions_are_no_probabilities(tmp_path, top, kind):
    path = save(tmp_path / "a.tif", np.float32(IDS / IDS.max() * top))
    assert same_instances(read_labels(path, kind=kind), IDS)


@pytest.mark.parametrize("kind", ["binary", "border", "classes", "instances"])
def test_labels_numbered_from_1_do_not_make_nuclei_of_the_background(tmp_path, kind):
    classes = np.uint8(1) + FOREGROUND + ndimage.binary_erosion(FOREGROUND)
    with pytest.raises(NusegError, match="Save the background as 0"):
        read_labels(save(tmp_path / "a.png", classes), kind=kind)


def test_borders_are_not_taken_for_nuclei(tmp_path):
    borders = FOREGROUND & ~ndimage.binary_erosion(FOREGROUND)
    path = save(tmp_path / "a.png", borders * np.uint8(255))
    with pytest.raises(NusegError, match="hollow shapes"):
        read_labels(path)
    np.testing.assert_array_equal(read_labels(path, kind="binary") > 0, borders)


CHANCE = (255 * ndimage.gaussian_filter(FOREGROUND.astype(float), 1.5)).round().astype(np.uint8)


@pytest.mark.parametrize(
    "channels",
    [(CHANCE, 255 - CHANCE), (255 - CHANCE, CHANCE), (CHANCE, 255 - CHANCE, 0 * CHANCE)],
)
def test_the_probabilities_of_two_classes_are_refused(tmp_path, channels):
    with pytest.raises(NusegError, match=r"both\.png seems to hold the probabilities"):
        read_labels(save(tmp_path / "both.png", np.dstack(channels)))


@pytest.mark.parametrize("lab", ["demo_a", "demo_b"])
def test_tissue_cut_out_along_its_nuclei_is_refused(tmp_path, lab):
    sample = open_dataset(lab).samples[0]
    cut_out = np.array(Image.open(sample.image)) * (read_labels(sample.mask) > 0)[..., None]
    with pytest.raises(NusegError, match="is not a mask"):
        read_labels(save(tmp_path / "cut.png", cut_out))
