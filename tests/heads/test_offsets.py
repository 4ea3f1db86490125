import cv2
import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.special import expit

from nuseg.heads.offsets import UNIT
from nuseg.heads.registry import HEADS
from nuseg.heads.watershed import split_nuclei
from nuseg.scoring.metrics import score_instances

HEAD = HEADS["offsets"]


def crowd(seed, side=160):
    """Nuclei that fill the image, with no gap between neighbours."""
    random = np.random.default_rng(seed)
    centres = np.mgrid[8:side:20, 8:side:20].reshape(2, -1).T + random.integers(-4, 5, (64, 2))
    distances = np.linalg.norm(np.mgrid[:side, :side].T[:, :, None] - centres, axis=3)
    return (distances.argmin(2) + 1).astype(np.int32)


def perfect_outputs(head, labels):
    outputs = head.targets(torch.tensor(labels)[None])
    outputs[:, : head.logits] = 8 * outputs[:, : head.logits] - 4
    return outputs


def test_targets_point_at_scipys_centre_of_mass():
    labels = crowd(0)
    labels[labels % 3 == 0] = 0
    labels[:20] = -1
    nucleus, *offsets = HEAD.targets(torch.tensor(labels)[None])[0].numpy()
    assert np.array_equal(nucleus, labels > 0)
    pointed_at = np.mgrid[:160, :160] + UNIT * np.array(offsets)
    for number in np.unique(labels[labels > 0]):
        centre = ndimage.center_of_mass(labels == number)
        assert np.abs(pointed_at[:, labels == number].T - centre).max() < 1e-3
    assert not np.array(offsets)[:, labels <= 0].any()


@pytest.mark.parametrize("seed", range(3))
def test_noisy_offsets_part_nuclei_that_no_watershed_can(seed):
    labels, outputs = crowd(seed), perfect_outputs(HEAD, crowd(seed))
    noise = torch.randn(1, 2, 160, 160, generator=torch.Generator().manual_seed(seed))
    outputs[:, 1:] += noise * 0.7 / UNIT
    found = HEAD.decode(HEAD.maps(outputs)[0], 0.25)
    assert found.max() == 64
    assert score_instances(found, labels)["pq"] > 0.97
    assert score_instances(split_nuclei(labels > 0), labels)["pq"] < 0.1


@pytest.mark.parametrize("head", HEADS.values(), ids=list(HEADS))
@pytest.mark.parametrize("diameter_um", [3, 8, 20, 50])
def test_a_lone_nucleus_comes_out_whole(head, diameter_um):
    labels = cv2.circle(np.zeros((256, 256), np.int32), (128, 128), 2 * diameter_um, 1, -1)
    assert np.array_equal(head.decode(head.maps(perfect_outputs(head, labels))[0], 0.25), labels)


@pytest.mark.parametrize("seed", range(5))
def test_whatever_the_maps_hold_nuclei_are_numbered_in_turn_and_each_is_one_piece(seed):
    noise = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(3, 150, 130)), (0, 3, 3)
    )
    labels = HEAD.decode((noise / noise.std() * 5 + [[[4]], [[0]], [[0]]]).astype(np.int8), 0.25)
    assert labels.dtype == np.int32
    assert labels.max() > 3
    assert all(ndimage.label(labels == n)[1] == 1 for n in range(1, labels.max() + 1))


@pytest.mark.parametrize("head", HEADS.values(), ids=list(HEADS))
def test_unlabelled_pixels_get_no_gradient_and_a_perfect_output_no_loss(head):
    labels = crowd(0)
    labels[labels % 2 == 0] = 0
    labels[:, 100:] = -1
    ids = torch.tensor(labels)[None]
    outputs = torch.randn(1, len(head.outputs), 160, 160, requires_grad=True)
    head.loss(outputs, ids).backward()
    assert not outputs.grad[..., 100:].any()
    assert outputs.grad[:, 0, :, :100].all()
    perfect = perfect_outputs(head, labels)
    perfect[:, : head.logits] *= 5
    assert head.loss(perfect, ids) < 1e-4


def test_the_binary_loss_is_cross_entropy_and_dice_in_float64():
    random = np.random.default_rng(0)
    logits, ids = random.normal(size=(2, 1, 9, 9)), random.integers(-1, 3, (2, 9, 9))
    p, y = expit(logits[:, 0][ids >= 0]), ids[ids >= 0] > 0
    expected = -np.log(np.where(y, p, 1 - p)).mean() + 1 - (2 * p @ y + 1) / ((p + y).sum() + 1)
    loss = HEADS["binary"].loss(torch.tensor(logits).float(), torch.tensor(ids))
    assert loss.item() == pytest.approx(expected, rel=1e-5)


def test_confidence_is_a_nucleuss_mean_probability():
    labels = np.array([[1, 1, 0, 2]], np.int32)
    outputs = torch.zeros(1, 3, 1, 4)
    outputs[0, 0, 0] = torch.tensor([0.4, 2.0, -3.0, 5.0])
    confidence = HEAD.confidence(HEAD.maps(outputs)[0], labels)
    assert confidence[1:] == pytest.approx([expit([0.4, 2.0]).mean(), expit(5)], abs=0.01)


def test_where_the_offsets_say_nothing_the_foreground_is_kept():
    maps = np.zeros((3, 40, 90), np.int8)
    maps[0] = -64
    maps[0, 5:25, :20] = maps[0, 20:, 60:] = 64
    assert np.bincount(HEAD.decode(maps, 0.25).ravel())[1:].tolist() == [400, 600]


def test_missing_a_nucleus_costs_about_as_much_whatever_its_size():
    ids, outputs = torch.zeros(1, 40, 40, dtype=torch.int16), torch.zeros(1, 3, 40, 40)
    ids[0, :9, :10], ids[0, 20:39, :30] = 1, 2
    with_misses, without = (HEADS["offsets"].loss(outputs, ids, weight) for weight in (1, 0))
    expected = 200 * np.log(2) * (90 / 120 + 570 / 600) / 1600
    assert (with_misses - without).item() == pytest.approx(expected, rel=1e-5)
