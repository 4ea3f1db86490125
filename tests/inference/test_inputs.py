import shutil

import pytest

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
