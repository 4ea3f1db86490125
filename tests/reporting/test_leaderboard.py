from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from nuseg.errors import NusegError
from nuseg.plan.rows import Row
from nuseg.reporting.collection import collect
from nuseg.reporting.leaderboard import leaderboard_frame, leaderboard_sheets
from nuseg.reporting.parts import report
from nuseg.reporting.ranking_plot import leaderboard
from nuseg.reporting.tuning import Tuning
from nuseg.reporting.unseen import SEEN, unseen_sheets

METHODS = ["source_only", "fda", "mani", "stain_teacher", "target_trained"]
TRUTH = {"source_only": 0.5, "fda": 0.53, "mani": 0.56, "stain_teacher": 0.62}
UNTUNED = Tuning({}, [])
# MaNi beats FDA everywhere else.
COLLAPSE = {"nuinsseg-to-tnbc/mani": 0.44}


@pytest.fixture(scope="module")
def grid(simulate):
    return simulate(TRUTH | COLLAPSE, table="leaderboard", methods=METHODS)


@pytest.fixture(scope="module")
def study(grid):
    return collect(grid, ["leaderboard"])


def test_the_csv_is_what_a_plain_average_of_scores_gives(grid):
    report("table", ["leaderboard"], overrides=grid.config)
    scores = pd.read_csv(grid.layout.scores).query("selection == 'last' and labelled_pct == 0")
    iou, pq = (
        scores.pivot_table(metric, index="method", columns=["source", "target"])
        for metric in ("iou", "pq")
    )
    assert iou.shape == (4, 6)
    gains = iou - iou.loc["source_only"]
    expected = pd.DataFrame({"iou": iou.mean(axis=1), "pq": pq.mean(axis=1)}).assign(
        mean_rank=iou.rank(ascending=False).mean(axis=1),
        worst_gain=gains.min(axis=1),
        iou_vs_source_only=gains.mean(axis=1),
    )
    table = pd.read_csv(grid.layout.root / "tables/leaderboard.csv", index_col="method")
    assert list(table.index) == ["stain_teacher", "mani", "fda", "source_only"]
    np.testing.assert_allclose(table[expected.columns], expected.loc[table.index], atol=1e-5)
    assert table.mean_rank["mani"] == pytest.approx((5 * 2 + 4) / 6, abs=1e-5)

    ours = table.loc["stain_teacher"]
    assert 0.1 < ours.iou_vs_source_only_low < 0.12 < ours.iou_vs_source_only_high < 0.14
    assert ours.iou_vs_source_only_p < 0.001
    assert list(table.iou_best) == [True, False, False, False]


def test_one_sheet_ranks_the_methods_above_the_ceilings_and_says_what_a_patient_is(grid):
    report("table", ["leaderboard"], overrides=grid.config)
    text, tex = ((grid.layout.root / f"tables/leaderboard.{s}").read_text() for s in ("md", "tex"))
    assert tex.count(r"\begin{table}") == 1
    assert text.index("| StainTeacher") < text.index("(source-trained)") < text.index("(target-tr")
    for words in ("each organ counts as one patient", "Mean of 6 directions", "Count ratio"):
        assert words in text
        assert words in tex


def test_the_papers_tables_do_not_wait_for_the_leaderboards_other_directions(simulate):
    study = collect(simulate(table="table1", methods=["source_only", "fda"]), ["table1"])
    assert (len(study.tables["table1"]), study.tables["leaderboard"]) == (2, [])
    assert set(study.scores.target) == {"tnbc", "monuseg"}
    assert leaderboard_frame(study, UNTUNED).empty
    assert leaderboard_sheets(study, UNTUNED) == []


def test_without_source_only_there_are_ranks_but_no_gains(study):
    alone = replace(
        study, trainings={k: v for k, v in study.trainings.items() if k[0] == Row("fda")}
    )
    frame = leaderboard_frame(alone, UNTUNED)
    assert list(frame.mean_rank) == [1]
    assert frame[["worst_gain", "iou_vs_source_only"]].isna().all(axis=None)
    assert "Worst gain" not in leaderboard_sheets(alone, UNTUNED)[0].header


def test_directions_that_tested_different_images_of_one_target_are_refused(study):
    scores = study.scores
    lost = scores.query("source == 'nuinsseg' and target == 'tnbc' and patient == '02'").index
    with pytest.raises(NusegError, match="tested different images of tnbc"):
        leaderboard_frame(replace(study, scores=scores.drop(lost)), UNTUNED)


def test_the_figure_shows_each_directions_gain_on_the_methods_line(study):
    forest, cells = leaderboard(study).figure.axes
    line = [label.get_text() for label in forest.get_yticklabels()].index("MaNi")
    column = [label.get_text() for label in cells.get_xticklabels()].index("NuInsSeg\n↓\nTNBC")
    gains = cells.images[0].get_array()
    assert np.unravel_index(gains.argmin(), gains.shape) == (line, column)


def test_a_lead_on_the_patients_that_informed_the_design_vanishes_without_them(study):
    scores = study.scores.copy()
    seen = (scores.target == "tnbc") & scores.patient.isin(SEEN["tnbc"])
    floor = scores.groupby(["source", "target", "selection", "image"]).iou.transform("first")
    scores["iou"] = floor + 0.2 * (seen & (scores.method == "stain_teacher"))
    [sheet] = unseen_sheets(replace(study, scores=scores))
    lines = [[entry.text for entry in line] for block in sheet.blocks for line in block]
    assert {line[0] for line in lines} == {
        *("Mean of 6 directions", "MoNuSeg → TNBC", "NuInsSeg → TNBC")
    }
    for _, _, everyone, others, _ in lines:
        assert float(everyone.split()[0]) > 1
        assert others.startswith("+0.00 [")
