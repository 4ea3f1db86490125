import numpy as np
import pytest
from scipy import ndimage

from nuseg.data.checks.checking import check
from nuseg.data.labels.reading import read_labels
from nuseg.data.pixels.images import read_image
from nuseg.data.sets.demo import generate
from nuseg.data.sets.opening import open_dataset


@pytest.fixture
def domains():
    return [
        (
            np.stack([read_image(sample.image) for sample in samples]),
            np.stack([read_labels(sample.mask) for sample in samples]),
        )
        for samples in (open_dataset(name).samples for name in ("demo_a", "demo_b"))
    ]


def test_the_seed_alone_decides_the_tissue(domains):
    image, labels = next(generate("demo_a"))
    np.testing.assert_array_equal(image, domains[0][0][0])
    np.testing.assert_array_equal(labels, domains[0][1][0])
    assert (next(generate("demo_a", seed=1))[1] != labels).any()


@pytest.mark.parametrize("name", ["demo_a", "demo_b", "demo_c"])
def test_a_domain_is_sound_and_says_that_it_is_generated(name):
    report = check(name)
    assert (report.problems, report.notes) == ([], [])
    assert report.summary["Patients"] == "12"
    assert "generated tissue" in str(report)


def test_nuclei_are_dark_and_some_touch(domains):
    for images, labels in domains:
        assert 0.08 < np.mean(labels > 0) < 0.3
        assert images[labels > 0].mean() < images[labels == 0].mean() - 40
        assert sum(ndimage.label(ids)[1] for ids in labels) < 0.97 * labels.max(axis=(1, 2)).sum()


def test_the_labs_differ_in_nucleus_size_and_enough_to_mislead_a_threshold(domains):
    areas = [np.count_nonzero(ids) / ids.max(axis=(1, 2)).sum() for _, ids in domains]
    assert areas[1] > 1.3 * areas[0]

    def iou(domain, threshold):
        found, truth = domain[0][..., 0] < threshold, domain[1] > 0
        return (found & truth).sum() / (found | truth).sum()

    best = [max(range(80, 200, 10), key=lambda t, d=domain: iou(d, t)) for domain in domains]
    assert iou(domains[1], best[1]) > 0.5
    assert iou(domains[1], best[0]) < iou(domains[1], best[1]) - 0.2
