import shutil

import pytest
import tifffile

from nuseg.errors import NusegError
from nuseg.inference.inputs import find_inputs
from nuseg.inference.prediction import predict


@pytest.fixture
def cases(images, tmp_path):
    root = tmp_path / "cases"
    for source, name in ("a.png", "A/HE.png"), ("b.TIFF", "B/2024/HE.tif"), ("a.png", "top.png"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(images / source, root / name)
    return root


def test_outputs_mirror_the_cases(model, cases, out, table, snapshot):
    predict(model, cases, out)
    assert [(row["image"], row["case"], row["nuclei"]) for row in table()] == [
        ("A/HE", "A", "3"),
        ("B/2024/HE", "B/2024", "1"),
        ("top", "", "3"),
    ]
    assert {"masks/A/HE.tif", "nuclei/B/2024/HE.csv", "outlines/top.geojson"} < snapshot().keys()


def test_one_job_per_file_equals_one_for_the_folder(model, cases, out, snapshot):
    (cases / "samples.csv").write_text("image,mpp\nA/HE.png,0.3\nB/2024/HE.tif,0.5\ntop.png,0.4\n")
    assert [result.mpp for result in predict(model, cases, out)] == [0.3, 0.5, 0.4]
    together = snapshot()
    shutil.rmtree(out)
    for sample in find_inputs([cases], out):
        predict(model, sample.image, out, root=cases)
    assert snapshot() == together


def test_namesakes_fail_in_jobs_of_their_own_too(model, cases, out):
    shutil.copy(cases / "A/HE.png", cases / "A/HE.jpg")
    with pytest.raises(NusegError, match="same stem"):
        predict(model, cases / "A/HE.png", out, root=cases)


def test_results_inside_the_input_folder_are_not_searched(model, cases, capsys):
    for out in "nuclei", "nuclei", "A/again":
        assert len(predict(model, cases, cases / out)) == 3
    assert "not read" not in capsys.readouterr().err


@pytest.mark.parametrize("place", [".", "A", "B"])
def test_an_output_folder_cannot_hide_a_case(model, cases, place):
    before = set(cases.rglob("*"))
    for inputs in cases, cases / "top.png":
        with pytest.raises(NusegError, match="holds inputs"):
            predict(model, inputs, cases / place, root=cases, overwrite=True)
    assert set(cases.rglob("*")) == before


def test_a_case_s_masks_are_not_replaced_from_a_copy_or_through_a_link(model, cases, out, tmp_path):
    (cases / "top.png").unlink()
    data = shutil.copytree(cases, tmp_path / "data")
    (data / "masks/A").mkdir(parents=True)
    (data / "masks/A/HE.tif").write_text("drawn")
    (out / "masks").mkdir(parents=True)
    (out / "masks/A").symlink_to(data / "masks/A")
    for place in data, out:
        with pytest.raises(NusegError, match="would pass for labels"):
            predict(model, cases, place, overwrite=True)
    assert (data / "masks/A/HE.tif").read_text() == "drawn"


def test_an_input_is_counted_once_under_whichever_root(model, cases, out, table, snapshot):
    predict(model, cases / "A", out, mpp=0.5)
    assert predict(model, cases, out)[0].mpp == 0.5
    (cases / "A").rename(cases / "C")
    predict(model, cases, out)
    assert [row["image"] for row in table()] == ["B/2024/HE", "C/HE", "top"]
    assert len(snapshot()) == 3 * 6 + 3


def test_masks_beside_a_folder_of_inputs_are_kept_whatever_it_is_called(model, cases, tmp_path):
    project = tmp_path / "project"
    shutil.copytree(cases / "A", project / "slides")
    (project / "masks").mkdir()
    (project / "masks/HE.tif").write_text("drawn")
    for overwrite in False, True:
        with pytest.raises(NusegError, match="would pass for labels"):
            predict(model, project / "slides", project, overwrite=overwrite)
    assert (project / "masks/HE.tif").read_text() == "drawn"

    shutil.rmtree(project / "masks")
    for overwrite in False, True:
        assert predict(model, project / "slides", project, overwrite=overwrite)[0].nuclei == 3


def test_a_link_to_itself_fails_alone(model, images, out, table):
    for name in "loop.png", "notes.txt":
        (images / name).symlink_to(name)
    with pytest.raises(NusegError, match="1 of 3 inputs failed"):
        predict(model, images, out)
    assert [row["nuclei"] for row in table()] == ["3", "1", ""]


@pytest.mark.parametrize("given", ["images", "images/A", "images/A/HE.png"])
@pytest.mark.parametrize("is_link", [False, True])
def test_a_data_set_s_sheet_holds_for_any_part_of_its_images(model, cases, out, given, is_link):
    data = cases.with_name("data")
    data.mkdir()
    (data / "images").symlink_to(cases) if is_link else cases.rename(data / "images")
    (data / "samples.csv").write_text("image,mpp\nA/HE.png,0.3\n")
    assert predict(model, data / given, out)[0].mpp == 0.3


def test_a_file_does_not_take_the_pixel_size_of_its_namesake(
    model, draw_tissue, tmp_path, out, table
):
    (tmp_path / "scans").mkdir()
    for name, mpp in ("a.ome.tif", 0.25), ("a.tif", 0.5):
        scale = {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "centimeter"}
        tifffile.imwrite(tmp_path / "scans" / name, draw_tissue(90, 90, [(40, 40)]), **scale)
    with pytest.raises(NusegError, match="same stem"):
        predict(model, tmp_path / "scans", out)
    assert [row["status"] for row in table()] == ["failed", "failed"]
