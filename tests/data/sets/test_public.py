import re
import runpy
import subprocess
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
from PIL import Image

from nuseg.data.labels.reading import read_labels
from nuseg.data.sets import builtin
from nuseg.data.sets.downloads import Download
from nuseg.data.sets.opening import BUILT_IN, open_dataset
from nuseg.data.sets.public import PublicSet


def declared(name):
    return import_module(f"{builtin.__name__}.{name}").DATA_SET


def opened_with(name, files, monkeypatch):
    monkeypatch.setattr(Download, "obtain", lambda *_: files)
    return open_dataset(name)


def listed(name, monkeypatch, folder=Path("cache")):
    """A set as its manifest lists it, with no file fetched."""
    return opened_with(name, [folder / part.path for part in declared(name).parts()], monkeypatch)


def test_each_file_of_the_folder_is_a_set():
    assert {"tnbc", "monuseg", "nuinsseg", "dsb", "demo_a", "demo_b", "demo_c"} <= set(BUILT_IN)
    assert all(callable(declared(name).open) for name in BUILT_IN)


@pytest.mark.parametrize("name", [n for n in BUILT_IN if isinstance(declared(n), PublicSet)])
def test_every_part_has_a_checksum_and_a_source_pinned_to_a_commit(name):
    for part in declared(name).parts():
        assert re.fullmatch("[0-9a-f]{64}", part.sha256)
        archives = [source.archive for source in declared(name).sources if source.offers(part)]
        assert any(re.fullmatch(r"https://.*/[0-9a-f]{40}\.zip", url) for url in archives)


@pytest.mark.parametrize(("name", "images", "patients"), [("tnbc", 50, 11), ("monuseg", 44, 44)])
def test_each_image_has_its_own_mask_and_a_patient(monkeypatch, name, images, patients):
    samples = listed(name, monkeypatch).samples
    assert len({sample.mask for sample in samples}) == len(samples) == images
    assert len({sample.patient for sample in samples}) == patients
    assert all(sample.name in sample.mask.name for sample in samples)
    assert all(sample.name.startswith(sample.patient) for sample in samples)
    assert [sample.name for sample in samples] == sorted(sample.name for sample in samples)


def test_an_organ_of_nuinsseg_is_a_patient_and_no_pixel_size_is_claimed(monkeypatch):
    files = [
        Path(str(part.path).replace("*", f"{part.path.parts[0]}_{number}"))
        for part in declared("nuinsseg").parts()
        for number in (1, 2)
    ]
    samples = opened_with("nuinsseg", files, monkeypatch).samples
    assert (len(samples), len({sample.patient for sample in samples})) == (62, 31)
    for sample in samples:
        assert sample.mask == Path(sample.patient, "label masks modify", f"{sample.name}.tif")
        assert sample.mpp is None


def test_touching_nuclei_of_dsb_stay_apart_when_their_files_are_merged(tmp_path, monkeypatch):
    ids = np.zeros((20, 30), int)
    ids[2:8, 2:8], ids[2:8, 8:14], ids[12:18, 20:26] = 1, 2, 3
    files = {f"masks/{n}.png": (ids == n) * 255 for n in (1, 2, 3)} | {"images/a.png": ids}
    for name, values in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(values.astype(np.uint8)).save(tmp_path / name)
    (sample,) = opened_with("dsb", [tmp_path / name for name in files], monkeypatch).samples
    np.testing.assert_array_equal(read_labels(sample.mask), ids)


@pytest.mark.parametrize(("name", "nuclei"), [("tnbc", 4_028), ("monuseg", 16_958)])
def test_the_real_masks_hold_the_published_numbers_of_nuclei(mirror, monkeypatch, name, nuclei):
    masks = [sample.mask for sample in listed(name, monkeypatch, mirror / name).samples]
    assert sum(read_labels(mask).max() for mask in masks if mask.suffix == ".png") == nuclei


@pytest.mark.parametrize("step", [0, 1], ids=["each file", "patterns"])
def test_the_manuals_example_opens_from_a_mirror(make_folder, tmp_path, monkeypatch, step):
    manual = (Path(__file__).parents[3] / "docs/public-data.md").read_text()
    code = re.search(r"```python\n(.*?)```", manual, re.S)[1]
    listing = re.findall(r"```sh\n(.*?)```", manual, re.S)[step]
    folder = make_folder("images/P1_a.png", "images/P2_a.png", "masks/P1_a.png", "masks/P2_a.png")
    (folder / "my_set.py").write_text(dedent(code))
    listing += listing.replace("images/*.png", "masks/*.png") if step else ""
    subprocess.run(["bash", "-c", listing], cwd=folder, check=True)
    monkeypatch.setenv("NUSEG_DATA_MIRROR", str(tmp_path))
    monkeypatch.setenv("NUSEG_CACHE", str(tmp_path / "cache"))

    example = replace(runpy.run_path(str(folder / "my_set.py"))["DATA_SET"], sources=())
    samples = example.open(folder.name).samples
    assert [(sample.patient, sample.mask_kind) for sample in samples] == [
        ("P1", "instances"),
        ("P2", "instances"),
    ]
    assert all(sample.mask.is_file() for sample in samples)
