import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from nuseg.cli.main import app
from nuseg.data.labels.reading import read_labels, write_labels
from nuseg.data.pixels.images import read_image
from nuseg.data.preparation import prepare
from nuseg.data.sets.prepared import open_prepared
from nuseg.data.sets.splits import split
from nuseg.errors import NusegError
from nuseg.inference.segmentation import segment
from nuseg.models.folder import load_model
from nuseg.plan.config import load_config
from nuseg.plan.grid import Grid
from nuseg.plan.trials import trials_of
from nuseg.runs.fold import Fold
from nuseg.runs.training import train_run
from nuseg.scoring.selection import select


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NUSEG_CACHE", str(folder / "cache"))
        for name in "demo_a", "demo_b":
            prepare(name, folder / "data" / name, name)
    return folder / "data"


@pytest.fixture
def cell(prepared, tmp_path):
    """Runs the command in a results folder of the given name, and gives the run's folder."""

    def run(results, method, *options, steps=6, scrambled=()):
        data = tmp_path / results / "data"
        if not data.exists():
            shutil.copytree(prepared, data)
        for name in scrambled:
            mask = data / "demo_b" / "masks" / f"{name}.tif"
            write_labels(mask, np.rot90(read_labels(mask)).copy())
        arguments = f"cell --recipe demo --source demo_a --target demo_b --method {method}".split()
        arguments += ["--steps", str(steps), "--results", str(tmp_path / results), *options]
        CliRunner().invoke(app, arguments, catch_exceptions=False)
        scored = (tmp_path / results).glob("demo/runs/*/*/*/trained")
        return max(scored, key=lambda trained: trained.stat().st_mtime).parent

    return run


def weights(folder):
    return (folder / "trained" / "model" / "weights.safetensors").read_bytes()


@pytest.mark.parametrize("method", ["nuseg_uda", "stain_teacher"])
def test_scrambling_every_target_mask_leaves_the_weights_unchanged(cell, prepared, method):
    names = [sample.name for sample in open_prepared(prepared / "demo_b").samples]
    assert weights(cell("plain", method)) == weights(cell("other", method, scrambled=names))


def test_only_the_labelled_share_of_target_masks_counts(cell, prepared):
    parts = split(open_prepared(prepared / "demo_b"), 0)
    labelled = parts.labelled(25)
    hidden = {*parts.train, *parts.validation, *parts.test} - set(labelled)
    options = "stain_teacher", "--labelled-pct", "25"
    plain = weights(cell("plain", *options))
    assert weights(cell("hidden", *options, scrambled=hidden)) == plain
    assert weights(cell("labelled", *options, scrambled=labelled[:1])) != plain


def test_scores_repeat_exactly_and_are_those_of_the_saved_model(cell, prepared):
    first, second = (cell(name, "source_only", steps=40) for name in ("first", "second"))
    assert (first / "scores.csv").read_bytes() == (second / "scores.csv").read_bytes()

    rows = list(csv.DictReader((first / "scores.csv").read_text().splitlines()))
    last = {row["image"]: float(row["iou"]) for row in rows if row["selection"] == "last"}
    assert tuple(last) == split(open_prepared(prepared / "demo_b"), 0).test
    assert len(rows) == 3 * len(last)
    model = load_model(first / "trained" / "model")
    for name, iou in last.items():
        found = segment(model, read_image(prepared / "demo_b" / "images" / f"{name}.tif"), 0.25) > 0
        truth = read_labels(prepared / "demo_b" / "masks" / f"{name}.tif") > 0
        assert 0 < iou == pytest.approx((found & truth).sum() / (found | truth).sum(), abs=1e-6)


def test_a_run_records_what_made_it_and_leaves_no_checkpoint(cell, prepared):
    folder = cell("results", "nuseg_uda")
    record = json.loads((folder / "trained" / "provenance.json").read_text())
    index = json.loads((prepared / "demo_b" / "dataset.json").read_text())
    assert record["data"]["demo_b"] == index["checksum"]
    assert record["settings"]["cluster_weight"] == 0.002
    assert record["run"]["training"]["recipe"]["steps"] == 6
    assert {"torch", "numpy", "nuseg"} <= record["packages"].keys()
    assert 0 < record["train_seconds"] < record["total_seconds"]
    assert record["peak_memory_mb"] > 100
    assert {path.name for path in folder.iterdir()} == {
        "trained",
        "scores.csv",
        "validation_scores.csv",
    }


def test_a_finished_run_is_replaced_only_when_asked(cell):
    first = weights(cell("results", "source_only"))
    with pytest.raises(NusegError, match="--overwrite"):
        cell("results", "source_only", steps=7)
    assert weights(cell("results", "source_only")) == first
    assert weights(cell("results", "source_only", "--overwrite", steps=7)) != first


def test_a_row_that_no_table_has_is_refused_with_those_there_are(cell):
    with pytest.raises(NusegError, match="--labelled-pct 10; --labelled-pct 25"):
        cell("results", "nuseg_ssda")


def test_each_rule_chooses_its_snapshot_and_a_tie_goes_to_the_later():
    chosen = select({10: 0.7, 20: 0.7, 30: 0.6}, {10: 0.5, 20: 0.4, 30: 0.3})
    assert chosen == {"last": 30, "source_val": 20, "oracle": 10}


@pytest.mark.slow
def test_the_demo_has_a_gap_and_the_default_method_closes_much_of_it(cell):
    def iou(method):
        """Over two repeats, since so small a network's floor varies much with the seed."""
        rows = []
        for repeat in "01":
            run = cell(method + repeat, method, "--repeat", repeat, steps=100)
            lines = (run / "scores.csv").read_text().splitlines()
            rows += [row for row in csv.DictReader(lines) if row["selection"] == "last"]
        return np.mean([float(row["iou"]) for row in rows])

    floor, adapted, ceiling = map(iou, ["source_only", "stain_teacher", "target_trained"])
    assert ceiling > floor + 0.15
    assert adapted > (floor + ceiling) / 2


def test_a_run_trained_on_other_data_is_not_scored_as_if_it_were_current(cell, tmp_path):
    folder = cell("results", "source_only")
    index = tmp_path / "results" / "data" / "demo_a" / "dataset.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {"checksum": "changed"}))
    with pytest.raises(NusegError, match="other data"):
        cell("results", "source_only")
    cell("results", "source_only", "--overwrite", "--stage", "train")
    assert [path.name for path in folder.iterdir()] == ["trained"]


def test_a_folders_path_is_not_taken_for_a_data_sets_name(cell, prepared):
    with pytest.raises(NusegError, match="under `datasets`"):
        cell("results", "source_only", "--source", str(prepared / "demo_a"))


def read_rows(file):
    return list(csv.DictReader(file.read_text().splitlines()))


def demo_grid(prepared, folder, **config):
    shutil.copytree(prepared, folder / "data")
    return Grid(load_config({"recipe": "demo", "steps": 4, "results": str(folder), **config}))


def test_the_targets_validation_images_are_scored_by_the_saved_model(cell, prepared):
    folder = cell("results", "source_only", steps=30)
    rows = read_rows(folder / "validation_scores.csv")
    assert list(rows[0]) == list(read_rows(folder / "scores.csv")[0])
    validation = split(open_prepared(prepared / "demo_b"), 0).validation
    assert sorted(row["image"] for row in rows) == sorted(validation)
    model = load_model(folder / "trained" / "model")
    for row in rows:
        found = segment(model, read_image(prepared / f"demo_b/images/{row['image']}.tif")) > 0
        truth = read_labels(prepared / f"demo_b/masks/{row['image']}.tif") > 0
        iou = (found & truth).sum() / (found | truth).sum()
        assert (row["selection"], float(row["iou"])) == ("last", pytest.approx(iou, abs=1e-6))


def test_the_source_is_whole_in_every_repeat_and_a_ceiling_never_sees_its_test_fold(
    prepared, tmp_path
):
    grid = demo_grid(prepared, tmp_path, repeats=3)
    for repeat in range(3):
        floor, ceiling = (
            grid.runs()[f"demo_a-to-demo_b/{name}/repeat{repeat}"]
            for name in ("source_only", "target_trained")
        )
        source = Fold(grid.layout, floor, floor.source)
        assert set(source.train) == set(source.dataset.samples) - set(source.validation)
        learnt = Fold(grid.layout, ceiling, ceiling.source).train
        tested = Fold(grid.layout, floor, "demo_b").test
        assert tested
        assert not {s.patient for s in learnt} & {s.patient for s in tested}


def test_a_changed_setting_trains_beside_the_grids_run(cell):
    plain = cell("results", "nuseg_uda")
    before = weights(plain)
    changed = cell("results", "nuseg_uda", "--set", "cluster_weight=5e-1")
    assert changed == plain.parent.with_name("nuseg_uda.cluster_weight=0.5") / "repeat0"
    assert weights(changed) != weights(plain) == before
    record = json.loads((changed / "trained/provenance.json").read_text())
    assert record["settings"]["cluster_weight"] == 0.5
    with pytest.raises(NusegError, match="Did you mean 'cluster_weight'"):
        cell("results", "nuseg_uda", "--set", "clusterweight=1")


def test_a_run_of_other_code_is_not_taken_for_finished(cell, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = tmp_path / "baselines" / "edited.py"
    file.parent.mkdir()
    text = "from .source_only import SourceOnly\nclass Edited(SourceOnly):\n    label = 'E'\n"
    file.write_text(text)
    cell("results", "edited")
    file.write_text(f"{text}# A comment.\n")
    cell("results", "edited")
    file.write_text(f"{text}SIZE = 1\n")
    with pytest.raises(NusegError, match="other code"):
        cell("results", "edited")


def test_a_users_changed_masks_are_the_ones_scored(cell, prepared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for kind in ("images", "masks"):
        shutil.copytree(prepared / "demo_b" / kind, tmp_path / "tiles" / kind)
    own = {"datasets": {"lab": "tiles"}, "recipes": {"demo": {"pairs": [["demo_a", "lab"]]}}}
    (tmp_path / "config.yaml").write_text(json.dumps(own))
    run = "results", "source_only", "--target", "lab"
    first = read_rows(cell(*run) / "scores.csv")[0]
    index = tmp_path / "results/data/lab/dataset.json"
    written = index.stat().st_mtime_ns
    cell(*run)
    assert index.stat().st_mtime_ns == written

    mask = tmp_path / f"tiles/masks/{first['image']}.tif"
    ids = read_labels(mask)
    write_labels(mask, np.where(ids == 1, 0, ids))
    with pytest.raises(NusegError, match="other data"):
        cell(*run)
    again = read_rows(cell(*run, "--overwrite") / "scores.csv")[0]
    assert float(again["true_nuclei"]) == float(first["true_nuclei"]) - 1


def test_a_trial_needs_no_test_image(prepared, tmp_path):
    grid = demo_grid(prepared, tmp_path, methods=["nuseg_uda"])
    for name in split(open_prepared(prepared / "demo_b"), 0).test:
        for file in (tmp_path / "data/demo_b").glob(f"*/{name}.tif"):
            file.unlink()
    run = trials_of(grid)[-1].run
    train_run(run, grid.layout)
    assert [f.name for f in grid.layout.run(run).trained.glob("predictions/*/*")] == ["validation"]


def test_divergence_is_a_trials_result_and_a_runs_failure(prepared, tmp_path):
    absurd = {"cellseg_uda": {"reconstruction_weight": 1e300}}
    grid = demo_grid(prepared, tmp_path, settings=absurd)
    run = grid.runs()["demo_a-to-demo_b/cellseg_uda/repeat0"]
    with pytest.raises(NusegError, match="'reconstruction' is inf at step 1"):
        train_run(run, grid.layout)
    train_run(replace(run, trial=True), grid.layout)
    assert "'reconstruction' is inf" in grid.layout.run(run).divergence.read_text()
