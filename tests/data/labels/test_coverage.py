"""What counts as labelled: `check`, training, the benchmark's copy and `evaluate` must agree."""

import numpy as np
import pytest

from nuseg.data.checks.checking import check
from nuseg.data.labels.labelled_parts import is_labelled_in_part, labelled_parts
from nuseg.data.labels.reading import labels_of, read_labels, write_labels
from nuseg.data.pixels.tissue import open_raster
from nuseg.data.preparation import prepare
from nuseg.data.sets.opening import open_dataset
from nuseg.errors import NusegError
from nuseg.scoring.evaluation import score_folders

Y, X = np.indices((256, 256))
EVERYWHERE = X >= 0
CORNER = (X < 96) & (Y < 96)
images_and_slides = pytest.mark.parametrize("scene", ["image", "slide"], indirect=True)


def finished(scene, group=None):
    return [*scene.nuclei(0, 0, 96), scene.square(0, 0, 96, group)]


LAYOUTS = {
    "all outlined": (lambda s: s.nuclei(), EVERYWHERE),
    "a region": (finished, CORNER),
    "a Region*": (lambda s: finished(s, "Region*"), CORNER),
    "a region of a class of one's own": (lambda s: finished(s, "Done"), CORNER),
    "a Region* that is the image": (
        lambda s: [*s.nuclei(), s.square(0, 0, 256, "Region*")],
        EVERYWHERE,
    ),
    "beside unfinished outlines": (lambda s: finished(s) + s.nuclei(128, 128, 128), CORNER),
    "inside a tumour": (lambda s: [*finished(s), s.square(0, 0, 250, "Tumor")], CORNER),
    "inside an unclassified area": (lambda s: [*finished(s), s.square(0, 0, 250)], CORNER),
    "inside a Region*": (lambda s: [*finished(s), s.square(0, 0, 250, "Region*")], CORNER),
    "beside an empty tumour": (lambda s: [*finished(s), s.square(130, 130, 99, "Tumor")], CORNER),
    "beside a barely begun region": (
        lambda s: [*finished(s), s.square(128, 128, 128), *s.nuclei(128, 128, 128)[:2]],
        CORNER,
    ),
    "beside a region free of nuclei": (
        lambda s: [*finished(s), s.square(120, 120, 16, "Region*")],
        CORNER | (np.maximum(abs(X - 127.5), abs(Y - 127.5)) < 8),
    ),
    "an ignored part": (lambda s: [*s.nuclei(), s.square(0, 0, 96, "Ignore*")], ~CORNER),
    "an ignored part of a nucleus's size": (
        lambda s: [*s.nuclei(), s.square(0, 0, 8, "Ignore*")],
        (X >= 8) | (Y >= 8),
    ),
}


def labels_in(sample):
    with open_raster(sample.image) as raster:
        return labels_of(sample, raster).draw()


@images_and_slides
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_command_takes_the_same_area_as_labelled(scene, layout, tmp_path):
    features, area = LAYOUTS[layout]
    sample = scene.outline(*features(scene))
    expected = np.where(area, scene.ids > 0, -1)
    np.testing.assert_array_equal(labels_in(sample).clip(max=1), expected)

    report = check(scene.root)
    assert report.problems == []
    assert report.summary["Labelled"].startswith(f"{area.sum():,} pixels")

    ((image, ids),) = labelled_parts(sample, 0.5)
    np.testing.assert_array_equal(image, scene.pixels)
    np.testing.assert_array_equal(ids.clip(max=1), expected)

    write_labels(tmp_path / "predicted/a.tif", scene.ids)
    scores = score_folders(tmp_path / "predicted", scene.root)["a"]
    assert (scores["iou"], scores["pq"], scores["hd"]) == (1, 1, 0)
    assert scores["nuclei"] == len(np.unique(scene.ids[area])) - 1


def test_the_benchmarks_copy_keeps_what_is_unlabelled(scene, tmp_path):
    scene.outline(*finished(scene))
    prepare(str(scene.root), tmp_path / "copy", "mine")
    (copy,) = open_dataset(tmp_path / "copy").samples
    expected = np.where(CORNER, scene.ids > 0, -1)
    np.testing.assert_array_equal(read_labels(copy.mask).clip(max=1), expected)
    assert is_labelled_in_part(copy)
    ((_, ids),) = labelled_parts(copy, 0.25)
    np.testing.assert_array_equal(ids.clip(max=1), np.kron(expected, np.ones((2, 2)))[:256, :256])


@images_and_slides
@pytest.mark.parametrize("every", [2, 5, 30])
def test_nuclei_that_nobody_outlined_are_not_background(scene, every):
    sample = scene.outline(*scene.nuclei()[::every])
    ids, is_outlined = labels_in(sample), (scene.ids > 0) & ((scene.ids - 1) % every == 0)
    np.testing.assert_array_equal(ids > 0, is_outlined)
    assert (ids[(scene.ids > 0) & ~is_outlined] == -1).all()
    assert (ids[9, 10:22] == 0).all()
    assert is_labelled_in_part(sample)
    assert "only the outlined nuclei count" in " ".join(check(scene.root).notes)


def test_without_its_image_a_file_is_whole_only_if_its_outlines_lie_all_over(scene):
    assert read_labels(scene.outline(*scene.nuclei()).mask, (256, 256)).min() == 0
    assert read_labels(scene.outline(*scene.nuclei()[:3]).mask, (256, 256))[100, 100] == -1


def test_the_sheet_overrules_what_the_outlines_suggest(scene):
    assert not is_labelled_in_part(scene.outline(*scene.nuclei()[:3], kind="complete"))
    assert is_labelled_in_part(scene.outline(*scene.nuclei(), kind="partial"))


def test_a_nucleus_belongs_to_the_region_that_holds_its_centre(scene):
    ids = labels_in(scene.outline(*scene.nuclei(), scene.square(0, 0, 78, "Region*")))
    assert (ids.max(), ids[10, 74], ids[8, 74]) == (4, -1, 0)
    ids = labels_in(scene.outline(*scene.nuclei(), scene.square(0, 0, 82, "Region*")))
    assert (ids.max(), ids[10, 81], ids[10, 82]) == (9, 3, -1)


def test_an_empty_file_labels_nothing(scene, tmp_path):
    assert list(labelled_parts(scene.outline(), 0.5)) == []
    with pytest.raises(NusegError, match="label nothing"):
        prepare(str(scene.root), tmp_path / "copy", "mine")


def test_an_empty_box_without_a_class_is_neither_nucleus_nor_background(scene):
    with pytest.raises(NusegError, match=r"a\.geojson.*class Region\*"):
        labels_in(scene.outline(*finished(scene), scene.square(130, 130, 60)))


@images_and_slides
def test_tiles_are_at_the_models_pixel_size_and_bounded(scene):
    sample = scene.outline(
        *scene.nuclei(), scene.square(0, 0, 256, "Region*"), scene.square(0, 0, 4, "Ignore*")
    )
    tiles = list(labelled_parts(sample, 0.125))
    assert [ids.shape for _, ids in tiles] == [(512, 512)] * 4
    for image, ids in tiles:
        assert np.bincount(ids[ids > 0])[1:].tolist() == [48 * 48] * 16
        assert np.mean((image[..., 0] < 160) != (ids > 0)) < 0.002


def test_a_wholly_labelled_image_comes_whole(scene):
    sample = scene.outline(*scene.nuclei())
    ((image, ids),) = labelled_parts(sample, 0.125)
    assert image.shape == (1024, 1024, 3)
    np.testing.assert_array_equal(ids, np.kron(scene.ids, np.ones((4, 4))))
    assert not is_labelled_in_part(sample)


def test_masks_that_leave_most_nuclei_out_need_a_mask_kind(scene):
    write_labels(scene.root / "masks/a.tif", np.where(scene.ids <= 3, scene.ids, 0))
    assert "About 95% of the nuclei seem to be unmarked" in check(scene.root).problems[0]
    (scene.root / "samples.csv").write_text("image,mask_kind\na,partial\n")
    report = check(scene.root)
    assert report.problems == []
    assert (labels_in(report.dataset.samples[0])[scene.ids > 3] == -1).all()
