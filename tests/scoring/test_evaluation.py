import json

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


def test_a_foreground_of_its_own_is_judged_for_overlap_and_the_ids_for_the_rest(tmp_path):
    write_labels(tmp_path / "truth.tif", box(10, 30) * 1)
    foreground = save_binary(tmp_path / "foreground.png", box(10, 50))
    scores = score_files(tmp_path / "truth.tif", tmp_path / "truth.tif", foreground)
    assert (scores["iou"], scores["hd"], scores["pq"]) == (0.5, 20, 1)


def test_outlines_are_drawn_at_the_other_masks_size(tmp_path):
    mask, outlines = save_binary(tmp_path / "a.png", box(10, 30)), tmp_path / "a.geojson"
    ring = [[10, 10], [30, 10], [30, 20], [10, 20], [10, 10]]
    outlines.write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    assert score_files(mask, outlines)["pq"] == score_files(outlines, mask)["pq"] == 1
    assert score_files(outlines, outlines)["pq"] == 1
