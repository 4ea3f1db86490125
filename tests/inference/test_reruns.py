"""Predicting into a folder that holds something already."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nuseg.data.labels.reading import read_labels
from nuseg.errors import NusegError
from nuseg.inference.prediction import predict
from tests.inference.written import SUMMARIES, counts, files, rows

CENTRES = [(40, 30), (64, 30), (150, 90)]


def test_a_rerun_skips_only_what_this_model_finished_on_this_input(model, images, out, draw_tissue):
    def images_predicted(chosen=model, **options):
        chosen.pixels_seen = 0
        predict(chosen, images, out, **options)
        return chosen.pixels_seen / (200 * 120)

    assert images_predicted() == 2
    assert images_predicted() == 0
    assert counts(out) == [("a", "3"), ("b", "1")]
    (out / "overlays/b.jpg").unlink()
    assert images_predicted() == 1
    Image.fromarray(draw_tissue(200, 120, CENTRES[1:])).save(images / "a.png")
    assert images_predicted() == 1
    assert counts(out) == [("a", "2"), ("b", "1")]
    assert images_predicted(mpp=0.25) == 2
    assert images_predicted(mpp=0.25, overwrite=True) == 2
    assert images_predicted(replace(model, identity="other"), mpp=0.25) == 2


def test_an_interrupted_run_keeps_the_old_results_and_can_be_repeated(model, images, out):
    class Interrupted(type(model)):
        def maps(self, images):
            raise KeyboardInterrupt

    predict(model, images, out)
    before = {name: (out / name).read_bytes() for name in files(out)}
    with pytest.raises(KeyboardInterrupt):
        predict(Interrupted(identity="other"), images, out)
    assert {name: (out / name).read_bytes() for name in files(out)} == before
    assert predict(replace(model, identity="other"), images, out)[0].model == "other"


def test_what_a_killed_job_left_is_cleared_by_the_next(model, images, out):
    class Killed(type(model)):
        def maps(self, images):
            shutil.copytree(out, out.with_name("as left"))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        predict(Killed(), images, out)
    left = out.with_name("as left")
    assert any(".draft" in name for name in files(left))
    predict(model, images, left)
    assert len(files(left)) == 2 * 6 + len(SUMMARIES)


def test_a_job_that_dies_between_two_files_is_redone(model, images, out, monkeypatch):
    predict(model, images / "a.png", out, mpp=0.25)
    publish = Path.replace

    def dying(draft, path):
        if path.suffix == ".csv":
            raise KeyboardInterrupt
        return publish(draft, path)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", dying)
        with pytest.raises(KeyboardInterrupt):
            predict(model, images / "a.png", out, mpp=0.5)
    assert predict(model, images / "a.png", out)[0].mpp == 0.25
    mask = read_labels(out / "masks/a.tif")
    assert np.array_equal(mask, read_labels(out / "outlines/a.geojson", mask.shape))


@pytest.mark.parametrize("name", ["outlines/a.geojson", "summary.csv"])
def test_an_edited_output_is_replaced_only_on_request(model, images, out, name):
    predict(model, images, out)
    (out / name).write_text("corrected by the user")
    other = replace(model, identity="other")
    with pytest.raises(NusegError, match=f"{name} was not written by nuseg"):
        predict(other, images, out)
    assert (out / name).read_text() == "corrected by the user"
    predict(other, images, out, overwrite=True)
    assert (out / name).read_text() != "corrected by the user"


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("place", [".", "images", "masks", "images/new", "link", "linked masks"])
def test_predictions_are_never_mixed_into_a_data_set(model, images, tmp_path, place, overwrite):
    data = tmp_path / "data"
    shutil.copytree(images, data / "images")
    (data / "masks").mkdir()
    (data / "masks/a.tif").write_text("ground truth")
    (tmp_path / "link").symlink_to(data)
    (tmp_path / "linked masks").mkdir()
    (tmp_path / "linked masks/masks").symlink_to(data / "masks")
    out = (tmp_path if "link" in place else data) / place
    for inputs in data, images:
        with pytest.raises(NusegError, match="would pass for labels"):
            predict(model, inputs, out, overwrite=overwrite)
    assert files(data) == {"images/a.png", "images/b.TIFF", "masks/a.tif"}
    assert (data / "masks/a.tif").read_text() == "ground truth"


def test_an_unlabelled_set_gets_no_masks_by_accident(model, images):
    with pytest.raises(NusegError, match="is a data set"):
        predict(model, images.parent, images.parent)
    assert not (images.parent / "masks").exists()


def test_an_input_is_not_replaced_by_its_own_results(model, images, out):
    (out / "masks").mkdir(parents=True)
    content = shutil.copy(images / "b.TIFF", out / "masks/b.tif").read_bytes()
    with pytest.raises(NusegError, match="holds inputs"):
        predict(model, out / "masks/b.tif", out, overwrite=True)
    assert (out / "masks/b.tif").read_bytes() == content


def test_overwrite_spares_a_corrected_mask_in_a_data_set(model, images, out):
    predict(model, images, out)
    (out / "masks/a.tif").write_text("corrected")
    (images.parent / "samples.csv").write_text("image,mask\na.png,out/masks/a.tif\n")
    with pytest.raises(NusegError, match="lies in a data set"):
        predict(model, images / "a.png", out, overwrite=True)
    assert (out / "masks/a.tif").read_text() == "corrected"


def test_a_namesake_is_refused_even_after_the_first_has_moved(model, images, out, tmp_path):
    for folder, name in ("p1", "a.png"), ("p2", "b.TIFF"):
        (tmp_path / folder).mkdir()
        Image.open(images / name).save(tmp_path / folder / "image001.png")
    predict(model, tmp_path / "p1", out)
    (tmp_path / "p1").rename(tmp_path / "p1 done")
    with pytest.raises(NusegError, match=r"those of .*p1"):
        predict(model, tmp_path / "p2", out)
    assert len(rows(out / "nuclei/image001.csv")) == 3

    model.pixels_seen = 0
    (moved,) = predict(model, tmp_path / "p1 done", out)
    assert (model.pixels_seen, Path(moved.input).parent.name) == (0, "p1 done")


def test_a_renamed_input_is_counted_once_and_edits_to_its_results_stay(model, images, out):
    predict(model, images, out, mpp=0.5)
    (out / "outlines/a.geojson").write_text("corrected")
    (images / "a.png").rename(images / "c.png")
    assert [result.mpp for result in predict(model, images, out)] == [0.5, 0.5]
    assert [name for name, _ in counts(out)] == ["b", "c"]
    assert {name for name in files(out) if "/a." in name} == {"outlines/a.geojson"}


def test_a_stated_pixel_size_holds_until_another_is_stated(model, images, out):
    def used(**options):
        return predict(model, images / "a.png", out, **options)[0].mpp

    sheet = images.parent / "samples.csv"
    assert [used(mpp=0.5), used(), used(overwrite=True)] == [0.5, 0.5, 0.5]
    sheet.write_text("image,mpp\na.png,0.3\n")
    assert [used(), used(mpp=0.4), used()] == [0.3, 0.4, 0.4]
    sheet.unlink()
    assert used() == 0.4


def test_another_file_of_the_same_name_does_not_replace_earlier_results(model, images, out):
    predict(model, images / "a.png", out)
    (images / "batch2").mkdir()
    second = (images / "b.TIFF").rename(images / "batch2/a.tif")
    with pytest.raises(NusegError, match=r"those of .*a\.png"):
        predict(model, second, out)
    assert len(rows(out / "nuclei/a.csv")) == 3
    assert ("a", "3") in counts(out)


def test_jobs_can_share_a_folder(model, images, out):
    content = (images / "a.png").read_bytes()
    paths = [images / f"copy{number}.png" for number in range(6)]
    for path in paths:
        path.write_bytes(content)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda path: predict(model, path, out, quiet=True), paths + paths[:2]))
    assert counts(out) == [(path.stem, "3") for path in paths]
    assert (out / "index.html").read_text().count("<img") == 6


def test_results_of_version_0_2_0_stay_in_the_summary_until_they_are_redone(model, images, out):
    predict(model, images, out)
    shutil.rmtree(out / "review")
    for path in (out / ".nuseg").glob("*.json"):
        saved = json.loads(path.read_text())
        if facts := saved["facts"]:
            job = {key: facts["job"][key] for key in ("model", "nuseg", "mpp", "bytes", "modified")}
            digests = {name: old for name, old in saved["digests"].items() if "review" not in name}
            result = dict(list(facts["result"].items())[:13])
            path.write_text(
                json.dumps({"digests": digests, "facts": {"job": job, "result": result}})
            )
    predict(model, images / "a.png", out)
    assert counts(out) == [("a", "3"), ("b", "1")]
    page = (out / "index.html").read_text()
    assert 'href="review/a.html"' in page
    assert 'href="overlays/b.jpg"' in page


def test_a_sheet_can_be_corrected_to_the_file_s_own_pixel_size(model, images, out):
    Image.open(images / "a.png").save(images / "a.png", dpi=(101_600, 101_600))
    for listed in 0.5, 0.25:
        (images.parent / "samples.csv").write_text(f"image,mpp\na.png,{listed}\n")
        assert predict(model, images / "a.png", out)[0].mpp == listed


def test_renumbered_inputs_keep_their_stated_pixel_sizes(model, images, out):
    (images / "b.TIFF").rename(images / "b.png")
    predict(model, images / "a.png", out, mpp=0.3)
    predict(model, images / "b.png", out, mpp=0.4)
    (images / "b.png").rename(images / "c.png")
    (images / "a.png").rename(images / "b.png")
    assert [result.mpp for result in predict(model, images, out)] == [0.3, 0.4]
    assert counts(out) == [("b", "3"), ("c", "1")]


def test_an_input_stays_in_the_summary_until_all_its_files_are_deleted(model, images, out):
    predict(model, images / "a.png", out)
    shutil.rmtree(out / "overlays")
    predict(model, images / "b.TIFF", out)
    assert counts(out) == [("a", "3"), ("b", "1")]
    for file in out.glob("*/a.*"):
        file.unlink()
    predict(model, images / "b.TIFF", out)
    assert counts(out) == [("b", "1")]
