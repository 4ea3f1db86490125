import shutil

import pandas as pd
import pytest

from nuseg.errors import NusegError
from nuseg.reporting.collection import collect
from nuseg.reporting.parts import report
from nuseg.reporting.tuning import Tuning, tuning_sheets

TRIALS = """method,trial,settings,published,source,target,iou,pq,agreement
fda,0,{},True,monuseg,tnbc,0.55,0.5,0.9
fda,1,{},False,monuseg,tnbc,0.60,0.5,0.8
advent,0,{},True,monuseg,tnbc,0.51,0.5,0.9
advent,1,{},False,monuseg,tnbc,0.52,0.5,0.95
"""
CHOICES = """method,settings,iou,published_iou,source_only_iou,label_free_settings,label_free_iou
advent,"{""adv_weight"": 0.5}",0.52,0.51,0.5,{},0.52
fda,"{""beta"": 0.25}",0.60,0.55,0.5,{},0.55
"""


@pytest.fixture
def grid(simulate):
    """FDA is trained with its chosen settings, and ADVENT is not."""
    methods = ["source_only", "fda", "advent"]
    grid = simulate(recipe="paper", methods=methods, repeats=1, settings={"fda": {"beta": 0.25}})
    grid.layout.trials.parent.mkdir()
    grid.layout.trials.write_text(TRIALS)
    grid.layout.choices.write_text(CHOICES)
    return grid


def test_the_sheet_says_what_was_chosen_and_what_no_labels_lose(grid):
    [sheet] = tuning_sheets(collect(grid, []), Tuning.load(grid.layout.root))
    fda, advent = ([entry.text for entry in line][1:] for line in sheet.blocks[0])
    assert fda == ["beta=0.25", "yes", "2", "60.00", "55.00", "+10.00", "55.00", "5.00"]
    assert advent[1] == "no"
    assert "loses 2.50 IoU points" in sheet.notes[-1]


def test_the_leaderboard_quotes_trials_only_for_rows_trained_with_their_choice(grid):
    report("table", ["leaderboard"], overrides=grid.config)
    table = pd.read_csv(grid.layout.root / "tables/leaderboard.csv", index_col="method")
    assert table.published_settings_iou.dropna().to_dict() == {"fda": 0.55}
    assert "| 60.0 (55.0) |" in (grid.layout.root / "tables/leaderboard.md").read_text()


def test_publishing_keeps_the_trials(grid, tmp_path, monkeypatch):
    monkeypatch.setattr("nuseg.reporting.plots.plots", lambda study: {})
    folder, tuning = tmp_path / "paper", grid.layout.trials.parent
    aside = shutil.move(tuning, tmp_path / "aside")
    report("publish", published=tmp_path, overrides=grid.config)
    assert 'id="tuning"' not in (folder / "report.html").read_text()

    shutil.move(aside, tuning)
    report("publish", ["tuning"], published=tmp_path, overrides=grid.config)
    assert "beta=0.25" in (folder / "report.html").read_text()

    shutil.rmtree(tuning)
    report("publish", published=tmp_path, replace=True, overrides=grid.config)
    assert (folder / "tuning/trials.csv").read_text() == TRIALS
    assert "beta=0.25" in (folder / "report.html").read_text()


def test_trials_can_be_published_a_method_at_a_time(grid, tmp_path, monkeypatch):
    monkeypatch.setattr("nuseg.reporting.plots.plots", lambda study: {})

    def publish(method, *names):
        for file, text in (grid.layout.trials, TRIALS), (grid.layout.choices, CHOICES):
            header, *lines = text.splitlines(keepends=True)
            file.write_text("".join([header, *(ln for ln in lines if ln.startswith(method))]))
        report("publish", names, published=tmp_path, overrides=grid.config)

    publish("fda")
    publish("advent", "tuning")
    assert (tmp_path / "paper/tuning/trials.csv").read_text() == TRIALS
    with pytest.raises(NusegError, match="already holds the trials of fda"):
        publish("fda", "tuning")


def test_damaged_choices_are_named(grid):
    grid.layout.choices.write_text(CHOICES.replace('0.25}"', '"'))
    with pytest.raises(NusegError, match=r"choices\.csv.*snakemake tune"):
        Tuning.load(grid.layout.root)
