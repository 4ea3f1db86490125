import math
from itertools import product

import numpy as np
import pytest
from medpy.metric import binary
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist

from nuseg.errors import NusegError
from nuseg.scoring.metrics import METRICS, Block, iou, score_blocks, score_image, score_instances


def random_labels(rng):
    labels = np.zeros((24, 31), np.int64)
    for nucleus in range(1, rng.integers(2, 12)):
        top, left, height, width = rng.integers([0, 0, 1, 1], [22, 29, 12, 12])
        labels[top : top + height, left : left + width] = nucleus
    return labels


def pixel_sets(labels):
    sets = [set(np.flatnonzero(labels == nucleus)) for nucleus in np.unique(labels[labels > 0])]
    return sorted(sets, key=min)


def brute_force_instances(predicted, truth):
    found, wanted = pixel_sets(predicted), pixel_sets(truth)
    shared, joined, unused = 0, 0, list(found)
    for true in wanted:
        best = max(found, key=lambda guess: len(guess & true) / len(guess | true))
        if not best & true:
            best = set()
        shared, joined = shared + len(best & true), joined + len(best | true)
        unused = [guess for guess in unused if guess != best]
    ratios = [len(guess & true) / len(guess | true) for guess in found for true in wanted]
    matches = [ratio for ratio in ratios if ratio > 0.5]
    wrong = len(found) + len(wanted) - 2 * len(matches)
    return {
        "aji": shared / (joined + sum(map(len, unused))),
        "pq": sum(matches) / (len(matches) + wrong / 2),
        "precision": len(matches) / len(found),
        "recall": len(matches) / len(wanted),
        "f1": len(matches) / (len(matches) + wrong / 2),
        "nuclei": len(found),
        "true_nuclei": len(wanted),
    }


def border_points(mask):
    padded = np.pad(mask, 1)
    inner = padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
    return np.argwhere(mask & ~inner)


def test_scores_worked_by_hand():
    truth = np.array([[1, 1, 1, 1, 0, 2, 2, 0, 0, 0, 0, 0]])
    predicted = np.array([[0, 7, 7, 7, 0, 0, 0, 0, 0, 0, 0, 3]])
    scores = score_image(predicted > 0, predicted, truth)
    assert tuple(scores) == METRICS
    # Sorted distances between the borders: six of 0, then 1, 2, 3 and 5.
    assert scores == pytest.approx(
        {"iou": 3 / 7, "dice": 0.6, "hd": 5, "hd95": 4.1, "aji": 3 / 7, "pq": 0.75 / 2}
        | {"precision": 0.5, "recall": 0.5, "f1": 0.5, "nuclei": 2, "true_nuclei": 2}
    )


def test_a_merged_prediction_counts_against_each_true_nucleus():
    truth = np.array([[1, 1, 2, 2]])
    scores = score_instances(np.ones_like(truth), truth)
    assert (scores["aji"], scores["pq"], scores["f1"]) == (4 / 8, 0, 0)


@pytest.mark.parametrize("seed", range(40))
def test_scores_match_brute_force_whatever_the_ids(seed):
    rng = np.random.default_rng(seed)
    truth = random_labels(rng)
    predicted = np.roll(truth, seed % 3, axis=1) if seed % 2 else random_labels(rng)
    found, wanted = predicted > 0, truth > 0
    distances = cdist(border_points(found), border_points(wanted))
    nearest = np.concatenate([distances.min(axis=0), distances.min(axis=1)])
    expected = brute_force_instances(predicted, truth) | {
        "iou": (found & wanted).sum() / (found | wanted).sum(),
        "dice": 2 * (found & wanted).sum() / (found.sum() + wanted.sum()),
        "hd": nearest.max(),
        "hd95": np.percentile(nearest, 95),
    }
    other_ids = np.append(0, rng.permutation(12) * 300_000_000 + 5).astype(np.uint32)
    assert score_image(found, other_ids[predicted], other_ids[truth]) == pytest.approx(expected)


def test_empty_masks():
    empty, full = np.zeros((3, 4), int), np.ones((3, 4), int)
    agree = {"iou": 1, "dice": 1, "hd": 0, "hd95": 0, "aji": 1, "pq": 1}
    differ = {"iou": 0, "dice": 0, "hd": math.hypot(3, 4), "hd95": 5, "aji": 0, "pq": 0}
    agree |= {"precision": 1, "recall": 1, "f1": 1, "nuclei": 0, "true_nuclei": 0}
    differ |= {"precision": 0, "recall": 0, "f1": 0, "nuclei": 0, "true_nuclei": 0}
    assert score_image(empty > 0, empty, empty) == agree
    assert score_image(empty > 0, empty, full) == differ | {"true_nuclei": 1}
    assert score_image(full > 0, full, empty) == differ | {"nuclei": 1}


def test_shapes_that_would_broadcast_are_refused():
    mask = np.ones((4, 4), bool)
    with pytest.raises(NusegError, match=r"\(4, 4, 1\)"):
        iou(mask[..., None], mask)
    with pytest.raises(NusegError, match=r"\(1, 4\)"):
        score_image(mask, mask[:1].astype(int), mask.astype(int))


def random_mask(rng, shape):
    """From specks to blobs, and from nearly empty to nearly full."""
    field = gaussian_filter(rng.normal(size=shape), rng.choice([0, 1, 4]))
    return field >= np.quantile(field, rng.choice([0.02, 0.5, 0.9, 0.999]))


@pytest.mark.parametrize("seed", range(40))
def test_overlap_and_distances_are_medpys(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 200, 2)
    found, wanted = random_mask(rng, shape), random_mask(rng, shape)
    scores = score_image(found, found * 1, wanted * 1)
    expected = [score(found, wanted) for score in (binary.jc, binary.dc, binary.hd, binary.hd95)]
    assert [scores[name] for name in METRICS[:4]] == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("seed", range(20))
def test_an_image_scores_the_same_in_blocks(seed):
    rng = np.random.default_rng(seed)
    predicted, truth = random_labels(rng), random_labels(rng)
    truth[:, 26:] = -(seed % 2)
    side = int(rng.integers(3, 12))

    def blocks():
        for top, left in product(range(0, 24, side), range(0, 31, side)):
            y, x = max(top - 1, 0), max(left - 1, 0)
            window = np.s_[y : top + side + 1, x : left + side + 1]
            inner = np.s_[top - y : top - y + side, left - x : left - x + side]
            yield Block(predicted[window], predicted[window], truth[window], (top, left), inner)

    whole = score_image(predicted, predicted, truth)
    assert score_blocks(blocks, truth.shape) == pytest.approx(whole, rel=1e-12)


def test_a_nucleus_cut_by_the_edge_of_the_labels_counts_if_it_matches_or_lies_mostly_inside():
    truth = np.array(
        [[1, 1, -1, -1, -1], [0, 0, -1, -1, -1], [0, 0, -1, -1, -1], [0, 0, -1, -1, -1]]
    )
    predicted = np.array([[5, 5, 5, 5, 5], [0, 6, 6, 6, 0], [7, 7, 7, 0, 0], [0, 0, 0, 8, 8]])
    scores = score_image(predicted > 0, predicted, truth)
    assert (scores["nuclei"], scores["precision"], scores["recall"]) == (2, 0.5, 1)
    assert (scores["iou"], scores["aji"], scores["pq"]) == (0.5, 0.5, 1 / 1.5)
