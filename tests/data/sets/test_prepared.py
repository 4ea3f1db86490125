import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from nuseg.data import preparation
from nuseg.data.labels.reading import read_labels
from nuseg.data.pixels.images import read_image
from nuseg.data.preparation import prepare
from nuseg.data.sets.opening import open_dataset
from nuseg.data.sets.prepared import open_prepared
from nuseg.errors import NusegError

SHEET = "image,patient,split,mpp\na,=P1,train,0.27\nb,P2,test,0.5\n"


@pytest.fixture
def lab(make_folder):
    return make_folder("images/a.png", "images/b.png", "masks/a.png", "masks/b.png", sheet=SHEET)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def index_of(lab, out, **options):
    prepare(str(lab), out, "mine", **options)
    return json.loads((out / "dataset.json").read_text())


def test_every_image_keeps_its_pixels_and_its_pixel_size(lab, out):
    index = index_of(lab, out)
    a, b = open_prepared(out).samples
    assert (a.patient, a.split, a.mpp, b.mpp) == ("=P1", "train", 0.27, 0.5)
    np.testing.assert_array_equal(read_image(a.image), read_image(lab / "images/a.png"))
    np.testing.assert_array_equal(read_labels(b.mask), read_labels(a.mask))
    assert [image["size"] for image in index["images"]] == [[48, 40]] * 2
    assert (index["patients_known"], index["mpp"]) == (True, None)


def test_the_option_overrides_every_pixel_size(lab, out):
    before, index = index_of(lab, out), index_of(lab, out, mpp=0.125)
    assert [index["mpp"], *(image["mpp"] for image in index["images"])] == [0.125] * 3
    assert index["checksum"] != before["checksum"]
    with pytest.raises(NusegError, match="pixel size of 40"):
        index_of(lab, out, mpp=40)


def test_unknown_patients_and_pixel_sizes_are_recorded_as_unknown(lab, out):
    (lab / "samples.csv").unlink()
    index = index_of(lab, out)
    assert (index["patients_known"], index["mpp"]) == (False, None)


def test_a_prepared_folder_is_also_an_ordinary_one(lab, out):
    index_of(lab, out)
    assert open_dataset(out) == open_prepared(out)
    assert ",'=P1," in (out / "samples.csv").read_text()


def test_the_index_does_not_depend_on_how_files_were_saved(lab, out):
    index_of(lab, out)
    first = (out / "dataset.json").read_bytes()
    Image.fromarray(np.array(Image.open(lab / "masks/a.png")) > 0).save(lab / "masks/a_mask.tif")
    (lab / "masks/a.png").unlink()
    (out / "dataset.json").unlink()
    index_of(lab, out)
    assert (out / "dataset.json").read_bytes() == first
    assert sorted(path.name for path in out.parent.iterdir()) == ["lab", "out"]


@pytest.mark.parametrize("change", ["images/a.png", "masks/a.png", "P2", "test"])
def test_the_checksum_follows_pixels_labels_patients_and_splits(lab, out, change):
    before = index_of(lab, out)["checksum"]
    if change.endswith(".png"):
        pixels = np.array(Image.open(lab / change))
        pixels[3, 4] ^= 255
        Image.fromarray(pixels).save(lab / change)
    else:
        (lab / "samples.csv").write_text(SHEET.replace(change, "validation"))
    assert index_of(lab, out)["checksum"] != before


def test_a_missing_mask_and_a_damaged_file_are_named_together(lab, out):
    (lab / "masks/a.png").unlink()
    (lab / "images/b.png").write_bytes(b"cut")
    with pytest.raises(NusegError, match=r"(?s)none for \S*a\.png.*b\.png is truncated"):
        index_of(lab, out)
    assert not out.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_from_a_badly_unpacked_archive_is_refused(make_folder, out):
    with pytest.raises(NusegError, match="not valid Unicode"):
        index_of(make_folder("images/caf\udce9.png", "masks/caf\udce9.png"), out)


def test_a_users_files_are_never_replaced(lab, out):
    with pytest.raises(NusegError, match="did not write"):
        index_of(lab, lab)
    index_of(lab, out)
    with pytest.raises(NusegError, match="holds the images that are to be prepared"):
        index_of(out, out)
    (out / "masks/mine.png").touch()
    with pytest.raises(NusegError, match=r"masks/mine\.png"):
        index_of(lab, out)


def test_a_failure_while_writing_leaves_the_old_set(lab, out, monkeypatch):
    before = index_of(lab, out)

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(preparation, "write_labels", full_disk)
    with pytest.raises(NusegError, match="No space left"):
        index_of(lab, out, mpp=0.5)
    assert json.loads((out / "dataset.json").read_text()) == before
    assert all(sample.mask.exists() for sample in open_prepared(out).samples)


def test_a_folder_that_was_not_prepared_says_how_to(lab):
    with pytest.raises(NusegError, match="nuseg fetch"):
        open_prepared(lab)


def test_reading_a_prepared_set_imports_nothing_heavy(lab, out):
    index_of(lab, out)
    job = """
import sys
from nuseg.data.pixels import images
from nuseg.data.labels import reading as labels
from nuseg.data.sets import prepared
for sample in prepared.open_prepared(sys.argv[1]).samples:
    labels.read_labels(sample.mask, images.read_image(sample.image).shape)
print(*{"pandas", "pooch", "skimage", "scipy", "torch", "cv2", "shapely"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", job, out], text=True).split() == []


def test_cases_are_copied_into_one_folder_under_names_that_differ(make_folder, out):
    root = make_folder(*(f"{case}/{kind}/x.png" for case in "AB" for kind in ("images", "masks")))
    assert [image["name"] for image in index_of(root, out)["images"]] == ["A_x", "B_x"]
    with pytest.raises(NusegError, match="would share a name"):
        index_of(make_folder("images/A_x.png", "masks/A_x.png"), out)
