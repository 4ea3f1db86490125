import json
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

from nuseg.cli.main import app
from nuseg.errors import NusegError
from nuseg.plan.rows import Row
from nuseg.reporting.collection import collect
from nuseg.reporting.parts import report
from nuseg.reporting.study import Study

FEW = ["source_only", "cellseg_uda", "mani"]
PAIR = ("monuseg", "tnbc")


def folder_of(grid, method, repeat=1):
    return grid.layout.run(grid.cell(Row(method), PAIR, repeat).run)


def test_scores_have_the_public_columns_and_each_rows_own_readout(
    whole_grid, whole_study, tmp_path
):
    whole_study.save(tmp_path)
    text = (tmp_path / "scores.csv").read_text()
    assert text.startswith(
        "source,target,method,variant,backbone,labelled_pct,repeat,selection,image,patient,"
        "iou,dice,hd,hd95,aji,pq,precision,recall,f1,nuclei,true_nuclei\n"
    )
    scores = pd.read_csv(tmp_path / "scores.csv", dtype=str, keep_default_na=False)
    assert not scores.duplicated(list(scores.columns[:9])).any()
    assert scores.patient.str.fullmatch(r"\d\d").all()

    assert scores.nuclei.str.fullmatch(r"\d+").all()

    own = pd.read_csv(folder_of(whole_grid, "selfensemb", 2).scores)
    unrefined = scores.query(
        "variant == 'no_crf' and source == 'monuseg' and target == 'tnbc' and repeat == '2'"
    )
    assert list(unrefined.iou.astype(float)) == list(own[own.readout == "tnbc.unrefined"].iou)


def test_each_run_is_recorded_once(whole_grid, whole_study):
    runs = whole_study.runs
    assert sorted(runs.training + "/repeat" + runs.repeat.astype(str)) == sorted(whole_grid.runs())
    first = runs.iloc[0]
    assert (first.commit, first.packages, first.gpu) == ("0123abc", "numpy=2.1 torch=2.0", "")


def test_curves_are_binned_means(whole_study):
    curve = whole_study.curves.query(
        "training == 'tnbc-to-monuseg/source_only' and series == 'seg'"
    )
    assert list(curve.step) == list(range(2, 51, 2))
    assert curve.value.iloc[0] == pytest.approx((1 + 1 / 2) / 2)


def test_table1_needs_only_its_own_runs_and_leaves_scores(simulate):
    grid = simulate(table="table1", methods=["source_only", "nuseg_uda"], repeats=2)
    report("table", ["table1"], overrides=grid.config)
    scores = pd.read_csv(grid.layout.scores, keep_default_na=False)
    assert set(zip(scores.method, scores.variant, scores.backbone, strict=True)) == {
        ("source_only", "", ""),
        ("nuseg_uda", "", ""),
    }
    with pytest.raises(NusegError, match=r"nuseg_uda\.fcn/repeat0 has no scores"):
        report("table", ["table4"], overrides=grid.config)


def test_a_missing_run_is_named_and_never_averaged_over(simulate):
    grid = simulate(methods=FEW)
    folder_of(grid, "mani").scores.unlink()
    with pytest.raises(NusegError, match="monuseg-to-tnbc/mani/repeat1 has no scores"):
        report("table", ["table1"], overrides=grid.config)
    assert not grid.layout.scores.exists()

    report("table", ["table1"], finished=True, overrides=grid.config)
    text = (grid.layout.root / "tables/table1.md").read_text()
    assert "MaNi" not in text
    assert re.search(r"Partial results: 2 of the \d+ rows of Table 1", text)


def test_a_run_trained_with_other_settings_counts_as_missing(simulate):
    grid = simulate(methods=["source_only"], steps=7)
    with pytest.raises(NusegError, match="trained with steps 7, and the config says 8"):
        report("scores", overrides=grid.config | {"steps": 8})


def test_a_run_that_is_older_than_a_key_of_the_recipe_was_trained_with_its_default(simulate):
    grid = simulate(methods=["source_only"], repeats=1)
    for file in grid.layout.root.rglob("provenance.json"):
        file.write_text(file.read_text().replace(', "exposure": 1.5', ""))
    with pytest.raises(NusegError, match=r"trained with exposure 1\.0, and the config says 1\.5"):
        report("scores", overrides=grid.config)


def test_a_run_made_on_other_data_counts_as_missing(simulate):
    grid = simulate(methods=["source_only"], repeats=1)
    index = grid.layout.dataset("tnbc") / "dataset.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {"checksum": "edited"}))
    with pytest.raises(NusegError, match="repeat0 was made before the data set tnbc changed"):
        report("scores", overrides=grid.config)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda lines: lines[:1] + lines[4:], "mani on tnbc .* repeat 1 has 0 scores for image"),
        (lambda lines: lines + lines[1:2], "mani on tnbc .* repeat 1 has 2 scores for image"),
        (lambda lines: lines[:1], "repeat1/scores.csv has no 'last' scores"),
        (lambda lines: [*lines[:-1], lines[-1].rsplit(",", 3)[0] + ",nan,1,1"], "repeat1.* empty"),
        (lambda lines: [], "Cannot read .*repeat1/scores.csv"),
    ],
    ids=["image lost", "image twice", "no scores", "not a number", "empty file"],
)
def test_spoilt_scores_are_refused(simulate, spoil, message):
    grid = simulate(methods=FEW, repeats=2)
    path = folder_of(grid, "mani").scores
    path.write_text("\n".join(spoil(path.read_text().splitlines())))
    with pytest.raises(NusegError, match=message):
        report("scores", overrides=grid.config)


def test_a_run_with_nothing_but_scores_is_tabulated(simulate):
    grid = simulate(methods=FEW, repeats=1)
    shutil.rmtree(folder_of(grid, "mani", repeat=0).trained)
    study = collect(grid, ["table1"])
    assert Row("mani") in study.tables["table1"]
    assert study.runs.train_seconds.isna().sum() == 1


def test_awkward_image_names_survive_saving_as_text(simulate, tmp_path):
    study = collect(simulate(methods=["source_only"], repeats=1), ["table1"])
    names = ["=1+1", "NA", "007", "-x", "a,b"]
    study.scores = study.scores.iloc[:5].assign(image=names)
    study.save(tmp_path)
    assert ",'=1+1," in (tmp_path / "scores.csv").read_text()
    assert list(Study.load(tmp_path).scores.image) == names


def test_the_command_takes_options_or_json(simulate, tmp_path):
    grid = simulate(methods=FEW, repeats=1)
    table = grid.layout.root / "tables/table1.csv"
    (tmp_path / "config.json").write_text(json.dumps(grid.config))
    ways = [
        ["--results", grid.config["results"], "--methods", "mani, source_only", "--repeats", "1"],
        ["--config-json", json.dumps(grid.config), "--methods", "[mani,source_only]"],
        ["--config-json", str(tmp_path / "config.json"), "--methods", "mani,source_only"],
    ]
    for options in ways:
        CliRunner().invoke(app, ["report", "table", "table1", *options], catch_exceptions=False)
        assert set(pd.read_csv(table).method) == {"source_only", "mani"}
        table.unlink()


def test_mistakes_are_explained(tmp_path):
    with pytest.raises(NusegError, match="Did you mean 'table1'"):
        report("table", ["Table 1"])
    with pytest.raises(NusegError, match="holds no runs"):
        report("all", overrides={"results": str(tmp_path)})
    assert not list(tmp_path.iterdir())


def test_reporting_imports_no_torch_and_tables_need_no_matplotlib():
    program = (
        "import sys, nuseg.reporting.parts; assert 'matplotlib' not in sys.modules;"
        "import nuseg.reporting.plots, nuseg.reporting.pictures; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
