import re
from collections import Counter
from pathlib import Path

import pytest

from nuseg.data.labels.reading import read_labels
from nuseg.data.sets import public


@pytest.fixture
def listed(monkeypatch):
    """The sets as the manifest lists them, with no file fetched."""
    monkeypatch.setattr(public, "obtain", lambda _: Path("cache"))
    return {"tnbc": public.tnbc(), "monuseg": public.monuseg()}


@pytest.mark.parametrize(("name", "images", "patients"), [("tnbc", 50, 11), ("monuseg", 44, 44)])
def test_each_image_has_its_own_mask_and_a_patient(listed, name, images, patients):
    samples = listed[name].samples
    assert len({sample.mask for sample in samples}) == len(samples) == images
    assert len({sample.patient for sample in samples}) == patients
    assert all(sample.name in sample.mask.name for sample in samples)
    assert all(sample.name.startswith(sample.patient) for sample in samples)
    assert [sample.name for sample in samples] == sorted(sample.name for sample in samples)


@pytest.mark.parametrize("name", ["tnbc", "monuseg"])
def test_every_file_has_a_checksum_and_addresses_pinned_to_a_commit(listed, name):
    files = public.download_of(name).files
    assert len(files) == 2 * len(listed[name].samples)
    for file in files:
        assert re.fullmatch("[0-9a-f]{64}", file.sha256)
        for url in file.urls:
            assert re.fullmatch(rf"https://.*/[0-9a-f]{{40}}/.*/{Path(file.path).name}", url)


def test_the_real_masks_hold_the_published_numbers_of_nuclei(mirror, listed):
    nuclei = Counter()
    for name, dataset in listed.items():
        for sample in dataset.samples:
            if sample.mask.suffix == ".png":
                nuclei[name] += read_labels(mirror / sample.mask.relative_to("cache")).max()
    assert nuclei == {"tnbc": 4_028, "monuseg": 16_958}
