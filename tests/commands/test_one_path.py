"""The tables score what users run."""

import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from nuseg.cli.main import app
from nuseg.data.labels.reading import read_labels
from nuseg.data.sets.prepared import open_prepared
from nuseg.data.sets.splits import source_split, split


def nuseg(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def copy_as_a_users_folder(dataset, names, folder, with_masks):
    samples = [sample for sample in dataset.samples if sample.name in names]
    for kind in ("images", "masks")[: 1 + with_masks]:
        (folder / kind).mkdir(parents=True)
        for sample in samples:
            shutil.copy(sample.image if kind == "images" else sample.mask, folder / kind)
    rows = "".join(f"{sample.image.name},{sample.mpp}\n" for sample in samples)
    (folder / "samples.csv").write_text(f"image,mpp\n{rows}")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(("method", "target_mpp"), [("stain_teacher", 0.25), ("fda", 0.28)])
def test_a_run_of_the_grid_and_train_then_predict_give_the_same_nuclei(
    method, target_mpp, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.yaml").write_text("settings: {stain_teacher: {head_name: offsets}}\n")
    nuseg("fetch", "demo_b", "--out", "results/data/demo_b", "--mpp", target_mpp)
    shared = "--recipe", "demo", "--steps", 80, "--method", method
    nuseg("cell", "--source", "demo_a", "--target", "demo_b", *shared)
    (run,) = tmp_path.glob("results/demo/runs/*/*/*/trained")
    seed = json.loads((run / "model/model.json").read_text())["seed"]

    source, target = (open_prepared(tmp_path / "results/data" / n) for n in ("demo_a", "demo_b"))
    parts = split(target, 0)
    copy_as_a_users_folder(source, source_split(source, "patient").train, tmp_path / "a", True)
    copy_as_a_users_folder(target, parts.train, tmp_path / "b", False)
    copy_as_a_users_folder(target, parts.test, tmp_path / "test", False)
    nuseg("train", "--source", "a", "--target", "b", "--out", "model", "--seed", seed, *shared)
    nuseg("predict", "model", "test", "--out", "nuclei")

    counts = []
    for name in parts.test:
        scored = read_labels(run / f"predictions/demo_b/last/{name}.tif")
        assert np.array_equal(read_labels(tmp_path / f"nuclei/masks/{name}.tif"), scored)
        counts.append(scored.max())
    assert sum(counts) > 20
