import numpy as np
import pytest
from PIL import Image

from nuseg.data.preparation import prepare
from nuseg.data.sets.opening import open_dataset, survey
from nuseg.data.sets.prepared import open_prepared
from nuseg.errors import NusegError

PARTS = ("train", "validation", "test")


def test_the_authors_layout_is_pooled_even_where_ids_repeat(make_folder, tmp_path):
    root = make_folder(
        *(f"{part}_images/{number}_image.tiff" for part in PARTS for number in (1, 10)),
        *(f"{part}_masks/{number}_mask.png" for part in PARTS for number in (1, 10)),
    )
    samples = open_dataset(root).samples
    assert len({sample.name for sample in samples}) == 6
    for sample in samples:
        part, number = sample.name.split("_")
        assert sample.image == root / f"{part}_images/{number}_image.tiff"
        assert sample.mask == root / f"{part}_masks/{number}_mask.png"
        assert (sample.patient, sample.split, sample.mpp) == (None, None, 0.25)
    prepare(str(root), tmp_path / "out", "kirc")
    assert len(open_prepared(tmp_path / "out").samples) == 6


@pytest.mark.parametrize("named", [".", "PSB_2015_ImageSize_400"])
def test_the_first_release_takes_the_best_human_mask_that_is_not_empty(make_folder, named):
    tiles = ["100_900", "100_9000", "200_900", "300_900", "400_900"]
    root = make_folder(*(f"PSB_2015_ImageSize_400/Original_Images/{tile}.tiff" for tile in tiles))
    for name, filled in {
        "Pathologists_533188/100_900_p.png": True,
        "Experts_524886/100_900_e.png": True,
        "Experts_524886/100_9000_e_1.tiff": True,
        "Pathologists_533188/200_900_p.png": False,
        "Experts_524886/200_900.png": True,
        "Experts_524886/300_900_e.png": False,
        "Contributors_1/400_900.png": True,
        "AutomatedMethodSegmentation/400_900.png": True,
    }.items():
        path = root / "PSB_2015_ImageSize_400/Nuclei_Segmentation" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.eye(40, 48, dtype=np.uint8) * filled).save(path)
    found = survey(root / named)
    assert {sample.name: sample.mask.name for sample in found.dataset.samples} == {
        "100_900": "100_900_p.png",
        "100_9000": "100_9000_e_1.tiff",
        "200_900": "200_900.png",
    }
    assert "300_900.tiff, 400_900.tiff" in found.notes[0]


def test_a_release_without_masks_is_refused(make_folder):
    with pytest.raises(NusegError, match="no labelled tile"):
        open_dataset(make_folder("Original_Images/1_2.tiff"))
