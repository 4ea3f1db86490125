import csv
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image

from nuseg.data.labels.reading import read_labels
from nuseg.errors import NusegError
from nuseg.inference.prediction import predict
from nuseg.inference.segmentation import segment
from nuseg.support import progress

CENTRES = [(40, 30), (64, 30), (150, 90)]
SUMMARIES = {"summary.csv", "index.html", "import_outlines.groovy"}


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def counts(out):
    return [(row["image"], row["nuclei"]) for row in rows(out / "summary.csv")]


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix() for path in found if ".nuseg" not in path.parts}


def test_mask_outlines_and_table_describe_the_same_nuclei(model, images, out):
    (result,) = predict(model, str(images / "a.png"), str(out), mpp=0.25)
    assert files(out) == {
        *("masks/a.tif", "outlines/a.geojson", "nuclei/a.csv", "overlays/a.jpg"),
        *("review/a.html", "review/a.jpg", *SUMMARIES),
    }
    mask = read_labels(out / "masks/a.tif")
    assert np.array_equal(mask, segment(model, np.array(Image.open(images / "a.png"))))
    assert np.array_equal(mask, read_labels(out / "outlines/a.geojson", mask.shape))

    table = rows(out / "nuclei/a.csv")
    features = json.loads((out / "outlines/a.geojson").read_text())["features"]
    assert result.nuclei == len(table) == len(CENTRES)
    for row, feature in zip(table, features, strict=True):
        measured = {name: float(value) for name, value in row.items()}
        assert mask[int(measured["y_px"]), int(measured["x_px"])] == measured["nucleus"]
        assert measured["area_um2"] == pytest.approx(
            (mask == measured["nucleus"]).sum() / 16, abs=0.006
        )
        assert measured["hematoxylin"] > 0.5
        assert feature["properties"] == {
            "objectType": "detection",
            "classification": {"name": "Nucleus", "color": [0, 200, 0]},
            "measurements": measured,
        }
    overlay = np.array(Image.open(out / "overlays/a.jpg")).astype(int)
    green = np.argwhere(overlay[..., 1] - overlay[..., 0] > 100)
    assert len(green) > 150
    assert np.linalg.norm(green[:, None, ::-1] - CENTRES, axis=2).min(axis=1).max() < 15


def test_without_a_pixel_size_it_says_so_and_measures_in_pixels(model, images, out, capsys):
    Image.open(images / "a.png").save(images / "a.png", dpi=(72, 72))
    (result,) = predict(model, images / "a.png", out)
    assert "no pixel size" in result.note
    assert result.note in capsys.readouterr().err
    assert float(rows(out / "nuclei/a.csv")[2]["area_px2"]) == pytest.approx(450, rel=0.1)


def test_a_20x_slide_gets_valid_outlines_in_its_own_coordinates(
    model, draw_tissue, write_slide, tmp_path, out
):
    centres = [(256, 256), (192, 700), (1000, 192), (7100, 900)]
    pixels = draw_tissue(7200, 1000, centres, radius=7, glass=True)
    predict(model, write_slide(tmp_path / "slide.tif", pixels, mpp=0.5), out, tile=256)
    assert not (out / "masks").exists()
    polygons = shapely.get_parts(shapely.from_geojson((out / "outlines/slide.geojson").read_text()))
    assert shapely.is_valid(polygons).all()
    found = sorted(shapely.get_coordinates(shapely.centroid(polygons)).tolist())
    assert found == pytest.approx(np.add(sorted(centres), 0.5), abs=0.5)
    assert rows(out / "summary.csv")[0]["mpp"] == "0.5"
    assert model.pixels_seen < pixels[..., 0].size / 5
    dots = np.array(Image.open(out / "overlays/slide.jpg")).astype(int)
    assert (dots[..., 1] - dots[..., 0] > 20).sum() >= len(centres)


def test_a_blank_slide_gives_no_nuclei(model, draw_tissue, write_slide, tmp_path, out):
    predict(model, write_slide(tmp_path / "s.tif", draw_tissue(600, 600, glass=True), 0.5), out)
    assert json.loads((out / "outlines/s.geojson").read_text())["features"] == []
    assert rows(out / "nuclei/s.csv") == []
    assert counts(out) == [("s", "0")]


@pytest.mark.parametrize("stated", [None, 25_400 / 72])
def test_a_slide_without_a_believable_pixel_size_asks_for_one(
    model, draw_tissue, write_slide, tmp_path, out, stated
):
    slide = write_slide(tmp_path / "slide.tif", draw_tissue(600, 600, CENTRES), stated)
    with pytest.raises(NusegError, match=r"slide\.tif states .*--mpp"):
        predict(model, slide, out)
    assert predict(model, slide, out, mpp=0.25)[0].nuclei == 3


@pytest.mark.parametrize("mpp", [0, -1, 40, float("nan")])
def test_an_impossible_pixel_size_is_refused(model, images, out, mpp):
    with pytest.raises(NusegError, match="microns per pixel"):
        predict(model, images, out, mpp=mpp)
    assert not out.exists()


def test_the_sheet_gives_each_image_its_pixel_size(model, images, out):
    (images.parent / "samples.csv").write_text("Image;MPP\na.png;0,5\nb.TIFF;0,25\n")
    assert [result.mpp for result in predict(model, images.parent, out)] == [0.5, 0.25]
    # One job per file must agree with one job for the folder.
    model.pixels_seen = 0
    assert predict(model, images / "a.png", out)[0].mpp == 0.5
    assert model.pixels_seen == 0


def test_more_nuclei_than_16_bits_hold(model, out, tmp_path):
    class Checks(type(model)):
        def maps(self, images):
            return self.sure_of(images[:, None, :, :, 1] < 128)

    dots = np.tile(np.pad(np.zeros((2, 2), np.uint8), (0, 1), constant_values=255), (260, 260))
    dots[::48] = 255
    dots[1::48] = 255
    dots = np.vstack([dots, dots[:60]])
    Image.fromarray(dots).save(tmp_path / "dots.png")
    expected = (dots == 0).sum() // 4
    assert (
        predict(Checks(mpp=1.0, learned_cores=False), tmp_path / "dots.png", out)[0].nuclei
        == expected
        > 2**16
    )
    assert len(np.unique(read_labels(out / "masks/dots.tif"))) == expected + 1


def test_bad_files_are_reported_while_the_rest_go_on(model, images, out):
    content = (images / "a.png").read_bytes()
    (images / "0 truncated.png").write_bytes(content[: len(content) // 2])
    (images / "broken.svs").write_bytes(b"not a slide")
    for name in "twin.png", "Twin.jpg", "._a.png", "Thumbs.db":
        (images / name).write_bytes(content)
    with pytest.raises(NusegError, match="5 of 7 inputs failed") as error:
        predict(model, [images, images / "a.png", images / "absent.png"], out)
    for name in "0 truncated.png", "broken.svs", "twin.png", "Twin.jpg", "absent.png":
        assert name in str(error.value)
        assert name in (out / "index.html").read_text()
    assert [count for count in counts(out) if count[1]] == [("a", "3"), ("b", "1")]
    assert len(files(out)) == 2 * 6 + len(SUMMARIES)


def test_a_folder_without_images_is_an_error(model, tmp_path, out):
    (tmp_path / "empty").mkdir()
    with pytest.raises(NusegError, match="empty holds no"):
        predict(model, tmp_path / "empty", out)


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


def test_a_slide_damaged_in_the_middle_leaves_no_partial_results(model, draw_tissue, tmp_path, out):
    path, pixels = tmp_path / "slide.tif", draw_tissue(1024, 1024, [(100, 100), (900, 900)])
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(pixels, tile=(256, 256), compression="zlib", metadata=None)
        tiff.write(pixels[::4, ::4], tile=(256, 256), subfiletype=1, metadata=None)
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        file.seek(tiff.pages.first.dataoffsets[-1])
        file.write(bytes(64))
    with pytest.raises(NusegError, match=r"slide\.tif is truncated, damaged"):
        predict(model, path, out, mpp=0.25, tile=256)
    assert files(out) == SUMMARIES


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


def test_nothing_is_written_beside_the_inputs(model, images, out):
    os.utime(images, ns=(0, 0))
    images.chmod(0o555)
    predict(model, images, out)
    images.chmod(0o755)
    assert images.stat().st_mtime_ns == 0


def test_jobs_can_share_a_folder(model, images, out):
    content = (images / "a.png").read_bytes()
    paths = [images / f"copy{number}.png" for number in range(6)]
    for path in paths:
        path.write_bytes(content)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda path: predict(model, path, out, quiet=True), paths + paths[:2]))
    assert counts(out) == [(path.stem, "3") for path in paths]
    assert (out / "index.html").read_text().count("<img") == 6


def test_file_names_stay_text(model, images, out):
    (images / "a.png").rename(images / "=1+1.png")
    (images / "b.TIFF").rename(images / '<img src="x"> #ü [red].tif')
    predict(model, images, out)
    assert [name for name, _ in counts(out)] == ['<img src="x"> #ü [red]', "'=1+1"]
    page = (out / "index.html").read_text("utf-8")
    assert page.count("<img") == 2
    assert 'src="review/%3Cimg%20src%3D%22x%22%3E%20%23%C3%BC%20%5Bred%5D.jpg"' in page


def test_a_log_shows_the_time_left(model, draw_tissue, tmp_path, out, monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    Image.fromarray(draw_tissue(1024, 200, [(100, 100), (900, 100)])).save(tmp_path / "a.png")
    predict(model, tmp_path / "a.png", out, tile=256)
    assert "a.png: 50%, 0:00:0" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["rgba", "16-bit", "float"])
def test_segment_takes_arrays_as_notebooks_hold_them(model, draw_tissue, kind):
    image = draw_tissue(200, 120, CENTRES)
    other = {
        "rgba": np.dstack([image, np.full(image.shape[:2], 255, np.uint8)]),
        "16-bit": image * np.uint16(257),
        "float": image / 255,
    }[kind]
    assert np.array_equal(segment(model, other), segment(model, image))


def test_segment_refuses_channels_first(model):
    with pytest.raises(NusegError, match=r"\(3, 64, 64\)"):
        segment(model, np.zeros((3, 64, 64), np.uint8))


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
