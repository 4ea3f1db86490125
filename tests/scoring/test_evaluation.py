import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

from nuseg.cli.evaluate import evaluate as command
from nuseg.data.labels.reading import write_labels
from nuseg.errors import NusegError
from nuseg.scoring.evaluation import evaluate, score_files

Y, X = np.indices((60, 90))
LEFT, RIGHT = np.hypot(X - 30, Y - 30), np.hypot(X - 53, Y - 30)
TOUCHING = np.where(np.minimum(LEFT, RIGHT) < 14, np.where(LEFT < RIGHT, 1, 2), 0)


def save_binary(path, mask):
    Image.fromarray(mask.astype(np.uint8) * 255).save(path)
    return path


def box(left, right):
    return (left <= X) & (right > X) & (Y >= 10) & (Y < 20)


@pytest.fixture
def folders(tmp_path):
    predicted, truth = tmp_path / "predicted", tmp_path / "truth"
    predicted.mkdir()
    truth.mkdir()
    # In the opposite order by name, so that pairing by position would be wrong.
    save_binary(predicted / "a.png", box(10, 30))
    save_binary(predicted / "a_b.png", box(50, 60))
    save_binary(truth / "a_mask.TIFF", box(10, 26))
    save_binary(truth / "A_B_label.png", box(50, 60))
    (truth / "._a_mask.png").write_text("litter")
    return predicted, truth


def test_the_command_pairs_by_stem_and_writes_a_row_per_image(folders, tmp_path):
    app = typer.Typer()
    app.command()(command)
    run = CliRunner().invoke(app, [*map(str, folders), "--out", str(tmp_path / "scores.csv")])
    assert "Mean of 2 images: iou 0.900" in run.output
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert list(scores) == [
        "image",
        "iou",
        "dice",
        "hd",
        "hd95",
        "aji",
        "pq",
        "precision",
        "recall",
        "f1",
        "nuclei",
        "true_nuclei",
    ]
    assert scores.to_numpy().tolist() == [
        ["a", 0.8, pytest.approx(16 / 18), 4, 4, 0.8, 0.8, 1, 1, 1, 1, 1],
        ["a_b", 1, 1, 0, 0, 1, 1, 1, 1, 1, 1, 1],
    ]


def test_every_unmatched_file_is_named(folders):
    predicted, truth = folders
    save_binary(predicted / "extra.png", box(0, 9))
    save_binary(truth / "forgotten.png", box(0, 9))
    with pytest.raises(NusegError, match=r"(?s)forgotten\.png.*extra\.png"):
        evaluate(predicted, truth)


def test_every_unreadable_or_misshapen_mask_is_named(folders, tmp_path):
    predicted, truth = folders
    save_binary(predicted / "a.png", box(10, 30)[:50])
    (predicted / "a_b.png").write_text("no image")
    with pytest.raises(NusegError, match=r"(?s)a_mask\.TIFF is 90 x 60.*a_b\.png"):
        evaluate(predicted, truth, tmp_path / "scores.csv")
    assert not (tmp_path / "scores.csv").exists()


def test_only_earlier_scores_are_replaced_and_names_stay_text(folders, tmp_path):
    for folder in folders:
        save_binary(folder / "=1+1.png", box(0, 9))
    out = tmp_path / "scores.csv"
    evaluate(*folders, out)
    assert evaluate(*folders, out)["image"][0] == "=1+1"
    assert out.read_text().splitlines()[1].startswith("'=1+1,")
    out.write_text("image,patient\n")
    with pytest.raises(NusegError, match="holds no scores"):
        evaluate(*folders, out)
    assert out.read_text() == "image,patient\n"


def test_a_binary_mask_is_split_and_instance_labels_are_not(tmp_path):
    truth, merged = tmp_path / "truth.tif", tmp_path / "merged.tif"
    write_labels(truth, TOUCHING)
    write_labels(merged, (TOUCHING > 0).astype(int))
    binary = save_binary(tmp_path / "binary.png", TOUCHING > 0)
    assert score_files(binary, truth)["pq"] > 0.95
    assert score_files(merged, truth)["aji"] == 0.5


def test_outlines_are_drawn_at_the_other_masks_size(tmp_path):
    mask, outlines = save_binary(tmp_path / "a.png", box(10, 30)), tmp_path / "a.geojson"
    ring = [[10, 10], [30, 10], [30, 20], [10, 20], [10, 10]]
    outlines.write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    assert score_files(mask, outlines)["pq"] == score_files(outlines, mask)["pq"] == 1
    assert score_files(outlines, outlines)["pq"] == 1


def squares(path, corners, side=10, kind="detection", region=None):
    def feature(x, y, side, **properties):
        ring = [[x, y], [x + side, y], [x + side, y + side], [x, y + side], [x, y]]
        shape = {"type": "Polygon", "coordinates": [ring]}
        return {"type": "Feature", "geometry": shape, "properties": properties}

    features = [feature(x, y, side, objectType=kind) for x, y in corners]
    if region:
        features.append(feature(*region, classification={"name": "Region*"}))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def test_the_scores_of_the_last_version_may_be_replaced(folders, tmp_path):
    (tmp_path / "scores.csv").write_text("image,iou,dice,hd,hd95,aji,pq\na,1,1,0,0,1,1\n")
    evaluate(*folders, tmp_path / "scores.csv")
    assert pd.read_csv(tmp_path / "scores.csv")["true_nuclei"].tolist() == [1, 1]


def test_a_slides_outlines_are_scored_in_little_memory(tmp_path):
    true = [(1020, 1020), (90_000, 70_000), (50_000, 300)]
    truth = squares(tmp_path / "truth.geojson", true)
    predicted = squares(tmp_path / "a.geojson", [(1022, 1020), true[1], (53_000, 4_300)])
    score_files(predicted, truth)  # Loads the libraries.
    tracemalloc.start()
    scores = score_files(predicted, truth)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert (scores["iou"], scores["hd"], scores["f1"]) == (180 / 420, 5000, 2 / 3)
    assert scores["pq"] == pytest.approx((80 / 120 + 1) / 3)


def test_only_a_slides_finished_region_is_scored(tmp_path):
    inside, region = [(40_010, 40_010), (40_050, 40_050)], (40_000, 40_000, 100)
    truth = squares(tmp_path / "truth.geojson", inside, kind="annotation", region=region)
    predicted = squares(
        tmp_path / "a.geojson", [*inside, (40_080, 40_010), (5, 5), (40_098, 40_050)]
    )
    scores = score_files(predicted, truth)
    assert (scores["nuclei"], scores["precision"], scores["iou"]) == (3, 2 / 3, 2 / 3)


def test_few_outlines_without_their_image_forgive_no_false_nucleus(tmp_path):
    corners = [(x, 100) for x in range(0, 200, 20)]
    squares(tmp_path / "truth/a.geojson", corners[:2], kind="annotation")
    squares(tmp_path / "few/a.geojson", corners[:3])
    squares(tmp_path / "many/a.geojson", corners)
    assert evaluate(tmp_path / "few", tmp_path / "truth")["precision"][0] == 2 / 3
    with pytest.raises(NusegError, match="outlines 2 nuclei where 10 were predicted"):
        evaluate(tmp_path / "many", tmp_path / "truth")
    for kind, precision in (("complete", 0.2), ("partial", 1)):
        scores = evaluate(tmp_path / "many", tmp_path / "truth", mask_kind=kind)
        assert scores["precision"][0] == precision


def test_a_predictions_folder_is_scored_against_a_data_set_by_case(tmp_path, caplog):
    out, data = tmp_path / "out", tmp_path / "data"
    (out / ".nuseg").mkdir(parents=True)
    for case, right in (("A", 30), ("B", 20), ("C", 20)):
        (data / case / "images").mkdir(parents=True)
        Image.new("RGB", (90, 60), "pink").save(data / case / "images/HE.png")
        squares(out / f"outlines/{case}/HE.geojson", [(10, 10)])
        if case != "B":
            write_labels(out / f"masks/{case}/HE.tif", box(10, right) * 1)
        if case != "C":
            write_labels(data / case / "masks/HE.tif", box(10, 20) * 1)
    scores = evaluate(out, data)
    assert scores[["image", "iou"]].to_numpy().tolist() == [["A/HE", 0.5], ["B/HE", 1]]
    assert "Left out 1 prediction" in caplog.text


def test_a_case_may_be_called_outlines(tmp_path):
    out = tmp_path / "out"
    (out / ".nuseg").mkdir(parents=True)
    squares(out / "outlines/outlines/HE.geojson", [(10, 10)])
    write_labels(out / "masks/outlines/HE.tif", box(10, 30) * 1)
    write_labels(tmp_path / "truth/outlines/HE.tif", box(10, 20) * 1)
    scores = evaluate(out, tmp_path / "truth")
    assert scores[["image", "iou"]].to_numpy().tolist() == [["outlines/HE", 0.5]]


def test_masks_beside_their_images_are_told_from_them(tmp_path):
    for folder, name in (("cellpose", "a_cp_masks.tif"), ("truth", "a_mask.tif")):
        write_labels(tmp_path / folder / name, TOUCHING)
        Image.new("RGB", (90, 60), "pink").save(tmp_path / folder / "a.png")
    assert evaluate(tmp_path / "cellpose", tmp_path / "truth")["pq"].tolist() == [1]


@pytest.mark.parametrize("has_images", [True, False])
@pytest.mark.parametrize("truth", ["data", "data/masks"])
def test_the_truths_sheet_is_obeyed(tmp_path, truth, has_images):
    write_labels(tmp_path / "predicted/a.tif", box(10, 30) * 1)
    (tmp_path / "data/masks").mkdir(parents=True)
    Image.fromarray(np.uint8(2 - box(10, 30))).save(tmp_path / "data/masks/a.png")
    if has_images:
        (tmp_path / "data/images").mkdir()
        Image.new("RGB", (90, 60), "pink").save(tmp_path / "data/images/a.png")
    with pytest.raises(NusegError, match="mask_kind"):
        evaluate(tmp_path / "predicted", tmp_path / truth)
    (tmp_path / "data/samples.csv").write_text("image,mask_kind\na.png,inverted\n")
    assert evaluate(tmp_path / "predicted", tmp_path / truth)["pq"][0] == 1


def test_an_inverted_prediction_needs_its_kind(folders):
    for name in ("a", "a_b"):
        save_binary(folders[0] / f"{name}.png", ~box(50, 60))
    with pytest.raises(NusegError, match="--predicted-kind"):
        evaluate(*folders)
    assert evaluate(*folders, predicted_kind="inverted")["iou"].tolist() == [0, 1]


@pytest.mark.parametrize("mpp", [1.0, None])
def test_a_binary_prediction_is_split_at_its_own_pixel_size(tmp_path, mpp):
    small = np.kron(np.arange(1, 10).reshape(3, 3), np.pad(np.ones((6, 6), int), 3))
    write_labels(tmp_path / "truth/a.tif", small)
    save_binary(tmp_path / "a.png", small > 0)
    assert evaluate(tmp_path / "a.png", tmp_path / "truth", mpp=mpp)["pq"][0] == 1
    assert evaluate(tmp_path / "a.png", tmp_path / "truth", mpp=0.25)["pq"][0] == 0


def test_the_command_loads_no_heavy_library(tmp_path):
    write_labels(tmp_path / "predicted/a.tif", TOUCHING)
    (tmp_path / "truth").mkdir()
    Image.fromarray(
        np.uint16(np.kron([[1, 2], [3, 4]], np.pad(np.ones((10, 15)), ((10,), (15,)))))
    ).save(tmp_path / "truth/a.png")
    job = """
import sys
from nuseg.cli.evaluate import evaluate
evaluate(*sys.argv[1:])
print(*{"pandas", "medpy", "scipy", "skimage", "torch"} & set(sys.modules), file=sys.stderr)
"""
    arguments = [tmp_path / name for name in ("predicted", "truth", "scores.csv")]
    run = subprocess.run([sys.executable, "-c", job, *arguments], capture_output=True, text=True)
    assert (run.returncode, run.stderr.split()) == (0, [])


@pytest.mark.parametrize("names", [("A/x", "B/x"), ("x.1", "x.2")])
def test_each_mask_without_an_image_gets_its_own_row_of_the_sheet(tmp_path, names):
    for name, true in zip(names, (box(10, 30), ~box(10, 30)), strict=True):
        for side, mask in ("predicted", box(10, 30)), ("truth", true):
            (tmp_path / side / name).parent.mkdir(parents=True, exist_ok=True)
            save_binary(tmp_path / side / f"{name}.png", mask)
    sheet = "image,mask_kind\n{},binary\n{},inverted\n".format(*names)
    (tmp_path / "truth/samples.csv").write_text(sheet)
    assert evaluate(tmp_path / "predicted", tmp_path / "truth").iou.tolist() == [1, 1]
