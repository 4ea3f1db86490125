import cv2
import numpy as np
import pytest
from scipy import ndimage

from nuseg.heads.watershed import split_nuclei


def discs(centres, radius, shape=(64, 96)):
    rows, columns = np.indices(shape)
    return np.any([np.hypot(columns - x, rows - y) <= radius for x, y in centres], axis=0)


def blobs(seed, threshold, side=320):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(side, side)), (0, 0), 4)
    return noise > threshold * noise.std()


@pytest.mark.parametrize("with_cores", [False, True])
def test_touching_discs_are_split_at_their_neck(with_cores):
    centres = [(30, 32), (53, 32)]
    foreground = discs(centres, 14)
    labels = split_nuclei(foreground, discs(centres, 5) if with_cores else None)
    assert labels.dtype == np.int32
    assert np.array_equal(labels > 0, foreground)
    assert set(labels[:, :40].ravel()) == {0, labels[32, 30]}
    assert set(labels[:, 44:].ravel()) == {0, labels[32, 53]}
    assert labels[32, 30] != labels[32, 53]


def test_cores_part_nuclei_whose_outline_shows_no_neck():
    foreground = cv2.ellipse(np.zeros((64, 96), np.uint8), (48, 32), (24, 12), 0, 0, 360, 1, -1) > 0
    assert split_nuclei(foreground).max() == 1
    assert split_nuclei(foreground, discs([(37, 32), (59, 32)], 8)).max() == 2


def test_cores_joined_by_a_waist_are_two_nuclei():
    centres = [(30, 32), (50, 32)]
    assert split_nuclei(discs(centres, 14), discs(centres, 11)).max() == 2


@pytest.mark.parametrize("angle", [0, 20, 45, 90])
def test_an_elongated_nucleus_stays_whole(angle):
    canvas = cv2.ellipse(np.zeros((96, 96), np.uint8), (48, 48), (28, 8), angle, 0, 360, 1, -1)
    assert split_nuclei(canvas > 0).max() == 1


def test_a_nucleus_without_a_core_is_kept_and_a_core_without_one_is_not():
    foreground = discs([(20, 32), (70, 32)], 10)
    labels = split_nuclei(foreground, discs([(20, 32), (45, 10)], 4))
    assert labels.max() == 2
    assert np.array_equal(labels > 0, foreground)


def test_a_small_shape_needs_a_core_if_the_model_gives_any():
    cored, coreless = discs([(20, 32)], 7), discs([(70, 32)], 7)  # 9 square microns each
    assert split_nuclei(cored | coreless).max() == 2
    assert np.array_equal(split_nuclei(cored | coreless, discs([(20, 32)], 2)), cored)


def test_touching_nuclei_are_split_though_one_has_no_core():
    centres = [(28, 32), (55, 32)]
    assert split_nuclei(discs(centres, 15), discs(centres[:1], 3)).max() == 2


def test_specks_are_dropped_and_holes_filled_by_their_size_in_microns():
    nucleus, speck = discs([(30, 32)], 12), discs([(70, 32)], 3)
    foreground = nucleus & ~discs([(30, 32)], 2) | speck
    assert np.array_equal(split_nuclei(foreground), nucleus)
    assert np.array_equal(split_nuclei(foreground, mpp=0.5) > 0, nucleus | speck)


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (40, 30)])
def test_empty_and_full_masks(shape):
    assert not split_nuclei(np.zeros(shape, bool)).any()
    assert split_nuclei(np.ones(shape, bool)).max() == (shape != (1, 1))


@pytest.mark.parametrize("seed", range(6))
def test_nuclei_are_connected_numbered_without_gaps_and_the_same_in_a_tile(seed):
    foreground = blobs(seed, 0.6)
    cores = blobs(seed, 1.4) if seed % 2 else None
    whole = split_nuclei(foreground, cores)
    assert whole.max() > ndimage.label(foreground)[1] / 2
    for nucleus, box in enumerate(ndimage.find_objects(whole), 1):
        assert ndimage.label(whole[box] == nucleus)[1] == 1

    tile = np.s_[37:301, 21:290]
    part = split_nuclei(foreground[tile], None if cores is None else cores[tile])
    clumps = ndimage.label(part > 0)[0]
    rim = np.ones(part.shape, bool)
    rim[12:-12, 12:-12] = False
    inner = (part > 0) & ~np.isin(clumps, clumps[rim])
    pairs = set(zip(part[inner], whole[tile][inner], strict=True))
    assert len(pairs) == len(set(part[inner])) == len(set(whole[tile][inner])) > 15
