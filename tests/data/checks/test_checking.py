import base64
import io
import json
import re

import numpy as np
import pytest
import tifffile
import typer
from PIL import Image
from typer.testing import CliRunner

from nuseg.cli.check import check as check_command
from nuseg.data.checks.checking import check, require_sound
from nuseg.data.sets.opening import open_dataset
from nuseg.errors import NusegError


def labelled(make_folder, names, sheet=None):
    files = (f"{kind}/{name}.png" for kind in ("images", "masks") for name in names)
    return make_folder(*files, sheet=sheet)


def write_slide(path, mpp):
    pixels = np.random.default_rng(0).integers(0, 256, (256, 320, 3), np.uint8)
    scale = {"resolution": (1e4 / mpp, 1e4 / mpp), "resolutionunit": "centimeter"}
    with tifffile.TiffWriter(path) as writer:
        writer.write(pixels, tile=(64, 64), **scale)
        writer.write(pixels[::2, ::2], tile=(64, 64), subfiletype=1)


def run(*arguments):
    app = typer.Typer()
    app.command()(check_command)
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


@pytest.fixture
def broken(make_folder):
    root = labelled(make_folder, ["good", "cut", "small", "inverted"])
    (root / "images/cut.png").write_bytes((root / "images/cut.png").read_bytes()[:500])
    Image.new("L", (24, 20)).save(root / "masks/small.png")
    Image.new("RGB", (100, 100), "pink").save(root / "images/inverted.png")
    Image.fromarray(np.pad(np.zeros((20, 20), bool), 40, constant_values=True)).save(
        root / "masks/inverted.png"
    )
    return root


def test_the_summary_gives_counts_and_sizes(make_folder):
    report = check(labelled(make_folder, "ab", "image,patient,mpp\na,1,0.5\nb,1,0.5\n"))
    assert report.problems == []
    assert report.summary == {
        "Data set": "lab",
        "Licence": "not stated",
        "Holds": "2 images, 2 labelled",
        "Patients": "1",
        "Sizes": "48 x 40 (2)",
        "Pixel size": "0.5 µm",
        "Labelled": "3,840 pixels or 0.00096 mm², 100% of 2 images",
        "Nuclei": "4, typically 9 pixels or 4.5 µm across",  # A square of 64 pixels.
    }


def test_every_problem_is_reported_at_once(broken):
    Image.new("L", (8, 8)).save(broken / "masks/stray.png")
    (broken / "samples.csv").write_text("image,mpp\ngood,40\n")
    expected = [
        "has the mpp '40'",
        "stray.png matches no image",
        "cut.png is truncated",
        "inverted.png has one object that covers 96%",
        "small.png is 24 x 20 pixels, but its image is 48 x 40",
    ]
    problems = check(broken).problems
    assert all(part in problem for part, problem in zip(expected, problems, strict=True))


def test_training_is_stopped_by_one_error_that_names_each_file(broken):
    with pytest.raises(NusegError, match=r"(?s)3 problems.*cut\.png.*inverted\.png.*small\.png"):
        require_sound(open_dataset(broken))


def test_masks_that_are_all_empty_are_a_problem_but_a_blank_tile_is_not(make_folder):
    root = labelled(make_folder, "ab")
    Image.new("RGB", (48, 40), "white").save(root / "images/a.png")
    Image.new("L", (48, 40)).save(root / "masks/a.png")
    assert check(root).problems == []
    Image.new("L", (48, 40)).save(root / "masks/b.png")
    assert "No mask holds a nucleus" in check(root).problems[0]


def test_what_does_not_stop_training_is_a_note(make_folder):
    sheet = "image,patient,split,mpp\na,1,train,3\nb,1,test,\nc,2,test,\n"
    root = labelled(make_folder, "ab", sheet)
    (root / "images/c.png").write_bytes((root / "images/a.png").read_bytes())
    report = check(root)
    assert report.problems == []
    for note in (
        "1 image without a mask: c.png",
        "2 images with no pixel size",
        "Nuclei of 27.1 µm are unusual",
        "a.png = c.png",
        "patients in two splits, which flatters scores: 1",
    ):
        assert note in "\n".join(report.notes)


def test_slides_are_measured_and_an_absurd_pixel_size_asks_for_the_real_one(make_folder):
    root = make_folder("images/tile.png")
    write_slide(root / "images/scan.tif", 0.5)
    write_slide(root / "images/print.tif", 25_400 / 72)
    square = {"type": "Polygon", "coordinates": [[[0, 0], [8, 0], [8, 8], [0, 8], [0, 0]]]}
    (root / "masks").mkdir()
    (root / "masks/scan.geojson").write_text(json.dumps([square]))
    report = check(root)
    assert report.summary["Holds"] == "1 image and 2 slides, 1 labelled"
    assert report.summary["Nuclei"] == "1, typically 9 pixels or 4.5 µm across"
    (problem,) = report.problems
    assert re.search(r"print\.tif.*--mpp", problem)
    (root / "samples.csv").write_text("image,mpp\nprint,0.25\n")
    assert check(root).problems == []


def test_a_tumour_outline_on_a_slide_is_not_taken_for_a_nucleus(make_folder):
    root = make_folder("images/tile.png", "masks/tile.png")
    write_slide(root / "images/scan.tif", 0.5)
    tumour = {"type": "Polygon", "coordinates": [[[0, 0], [200, 0], [200, 200], [0, 200], [0, 0]]]}
    (root / "masks/scan.geojson").write_text(json.dumps(tumour))
    assert "scan.geojson has a shape about 113 µm across" in check(root).problems[0]


def test_the_contact_sheet_draws_outlines_and_keeps_names_as_text(make_folder, tmp_path):
    page = check(labelled(make_folder, ['<b onclick="x">']), tmp_path / "report").page.read_text()
    assert "<b onclick" not in page
    assert "&lt;b onclick" in page
    encoded = re.search(r'base64,([^"]+)', page)[1]
    picture = np.array(Image.open(io.BytesIO(base64.b64decode(encoded))), float)
    greenness = picture[..., 1] - picture[..., 0]
    assert greenness[4, 4:12].mean() > 180
    assert greenness[6:10, 6:10].mean() < 80


def test_the_command_writes_nothing_beside_the_inputs_and_fails_on_problems(
    broken, shared_cache, monkeypatch
):
    monkeypatch.chdir(broken)
    before = sorted(broken.parent.rglob("*"))
    result = run(".")
    assert result.exit_code == 1
    assert "3 problems" in result.output
    assert "cut.png" in (shared_cache / "checks/lab.html").read_text()
    assert sorted(broken.parent.rglob("*")) == before
    assert run(broken / "images/good.png").exit_code == 0


def test_a_slide_that_asks_for_mpp_can_be_checked_with_it(tmp_path):
    (tmp_path / "slides").mkdir()
    write_slide(tmp_path / "slides" / "print.tif", mpp=352.8)
    arguments = tmp_path / "slides", "--out", tmp_path / "check.html"
    refused, accepted = run(*arguments), run(*arguments, "--mpp", 0.5)
    assert (refused.exit_code, accepted.exit_code) == (1, 0)
    assert "--mpp" in refused.output
    assert "0.5 µm" in accepted.output


@pytest.mark.parametrize("pixels", [np.full((80, 80, 3), 140), np.array([[[0, 90, 255]]])])
def test_a_set_of_flat_or_tiny_images_is_refused(tmp_path, pixels):
    Image.fromarray(np.uint8(pixels)).save(tmp_path / "a.png")
    with pytest.raises(NusegError, match=r"one flat colour, or under 16 pixels a side.*a\.png"):
        require_sound(open_dataset(tmp_path))


def test_fluorescence_is_named_and_may_be_trained_on(scene):
    Image.fromarray(np.uint8((scene.ids > 0) * 180 + 8)).save(scene.root / "images/b.png")
    report = check(scene.root)
    assert report.problems == []
    assert report.summary["Looks like"] == "H&E (1), fluorescence (1)"
    assert "1 image looks like fluorescence: b.png." in report.notes


def test_the_page_replaces_only_an_earlier_one(make_folder, tmp_path):
    root, page = labelled(make_folder, "a"), tmp_path / "notes.html"
    check(root, page)
    assert "Check of lab" in check(root, page).page.read_text()
    page.write_text("<title>Check of my own</title>")
    with pytest.raises(NusegError, match="did not write"):
        check(root, page)
    assert page.read_text() == "<title>Check of my own</title>"
