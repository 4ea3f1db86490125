import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nuseg.errors import NusegError
from nuseg.plan.rows import Row
from nuseg.reporting.agreement import agreements
from nuseg.reporting.claims import claims_frame
from nuseg.reporting.collection import collect
from nuseg.reporting.frames import write_csv
from nuseg.reporting.page import write_page
from nuseg.reporting.parts import report
from nuseg.reporting.publishing import published_sets
from nuseg.reporting.study import Study
from nuseg.reporting.table_files import write_table
from nuseg.support.locations import BUNDLED

pytestmark = pytest.mark.slow  # most of these draw figures

THREE = ["source_only", "cellseg_uda", "mani"]
# Three rows and one direction of the `fast` set that version 0.2.0 published.
EARLIER_SET = Path(__file__).parent / "stored" / "version_0_2"


def stale_files(folder, scratch):
    """The tables and verdicts of a published set that are not what its scores give."""
    study = Study.load(folder)
    if (folder / "tuning").is_dir():
        shutil.copytree(folder / "tuning", scratch / "tuning")
    for table in study.tables:
        write_table(study, table, scratch / "tables")
    write_csv(scratch / "claims.csv", claims_frame(study))
    committed, fresh = (
        {
            file.name: file.read_text(encoding="utf-8")
            for file in [*root.glob("tables/*"), root / "claims.csv"]
        }
        for root in (folder, scratch)
    )
    return sorted(name for name in committed | fresh if committed.get(name) != fresh.get(name))


@pytest.mark.parametrize(
    "folder", published_sets(BUNDLED / "results" / "published"), ids=lambda folder: folder.name
)
def test_committed_tables_are_what_the_committed_scores_give(folder, tmp_path):
    assert stale_files(folder, tmp_path) == [], "Run `nuseg report redraw`."


@pytest.fixture(scope="module")
def published(simulate, tmp_path_factory):
    """Three rows of Table 1 under `paper`, and the grid that they came from."""
    grid = simulate(recipe="paper", methods=THREE, repeats=2)
    root = tmp_path_factory.mktemp("published")
    report("publish", ["table1"], published=root, overrides=grid.config)
    return root / "paper", grid


def test_a_published_table_is_the_runs_own(published):
    folder, grid = published
    report("table", ["table1"], overrides=grid.config)
    for name in ("scores.csv", "runs.csv", "tables/table1.csv", "tables/table1.tex"):
        assert (folder / name).read_bytes() == (grid.layout.root / name).read_bytes()


def test_a_published_set_shows_no_tissue_and_says_that_it_is_partial(published):
    folder, grid = published
    assert {file.stem for file in folder.glob("figures/*.p*")} == {
        *("paired_gains", "oracle_selection", "accuracy_and_time"),
        *("validation_curves", "loss_curves"),
    }
    for name in ("report.html", "tables/table1.md", "tables/table1.tex"):
        text = (folder / name).read_text()
        assert re.search(r"Partial results: .*3 of the \d+ rows of Table 1.*2 of 3 repeats", text)
    assert grid.config["results"] not in (folder / "study.json").read_text()


def test_an_edited_score_is_noticed_and_redrawing_needs_only_the_scores(published, tmp_path):
    folder = shutil.copytree(published[0], tmp_path / "published/paper")
    assert stale_files(folder, tmp_path / "before") == []

    study = Study.load(folder)
    study.scores.loc[0, "iou"] += 0.01
    study.save(folder)
    assert stale_files(folder, tmp_path / "edited") == [
        *("claims.csv", "table1.csv", "table1.md", "table1.tex")
    ]

    shutil.rmtree(folder / "figures")
    report("redraw", published=folder.parent)
    assert stale_files(folder, tmp_path / "after") == []
    unchanged = "figures/loss_curves.pdf"
    assert (folder / unchanged).read_bytes() == (published[0] / unchanged).read_bytes()


def test_a_published_set_is_not_replaced_unasked(published):
    folder, grid = published
    with pytest.raises(NusegError, match="--replace"):
        report("publish", published=folder.parent, overrides=grid.config)


def test_redrawing_nothing_is_an_error(tmp_path):
    with pytest.raises(NusegError, match="no published scores"):
        report("redraw", published=tmp_path)


def test_retrained_rows_agree_and_a_broken_one_is_flagged(simulate, tmp_path):
    methods = [*THREE, "fda", "advent", "macenko", "da_adv", "orclemb"]
    theirs = collect(simulate(noise=0.01, methods=methods, table="table1"), ["table1"])
    grid = simulate({"mani": 0.45}, noise=0.01, seed=1, methods=methods, repeats=1)
    ours = collect(grid, ["table1"])
    found = agreements(ours, theirs)
    assert [agreement.outside for agreement in found if agreement.row == Row("mani")] == [True] * 2
    assert sum(agreement.outside for agreement in found) <= 3

    # Only the repeat that both ran is compared.
    same = theirs.scores.query("method == 'source_only' and target == 'tnbc' and repeat == 0")
    same = same[same.source == "monuseg"]
    before = found[0].yours - found[0].difference.value
    assert before == pytest.approx(same[same.selection == "last"].iou.mean())

    (tmp_path / "figures").mkdir()
    (tmp_path / "figures/figures.json").write_text("{}")
    write_page(ours, tmp_path, replace(theirs, steps=9))
    page = (tmp_path / "report.html").read_text()
    assert re.search(r"outside the expected spread:\s.*MaNi \(TNBC → MoNuSeg\)", page)
    assert "the published one has 9" in page


def test_one_published_repeat_judges_nothing(simulate):
    ours, theirs = (
        collect(simulate(truth, methods=THREE, repeats=1), ["table1"])
        for truth in ({"mani": 0.3}, {})
    )
    found = agreements(ours, theirs)
    assert len(found) == 3 * 6
    assert not any(agreement.judged or agreement.outside for agreement in found)


def test_runs_under_another_protocol_are_shown_but_not_judged(simulate, tmp_path):
    ours = collect(simulate(methods=THREE, table="table1"), ["table1"])
    theirs = replace(ours, protocol=1, scores=ours.scores.assign(iou=ours.scores.iou - 0.1))
    found = agreements(ours, theirs)
    assert [agreement.difference.value for agreement in found] == pytest.approx([0.1] * 6)
    assert not any(agreement.judged for agreement in found)


def test_a_set_of_version_0_2_opens_whole_and_redraws(tmp_path):
    folder = shutil.copytree(EARLIER_SET, tmp_path / "fast")
    report("redraw", published=tmp_path)
    for name in ("scores.csv", "study.json"):
        assert (folder / name).read_bytes() == (EARLIER_SET / name).read_bytes()

    scores = pd.read_csv(folder / "scores.csv").query("selection == 'last'")
    table = pd.read_csv(folder / "tables/table1.csv").query("selection == 'last'")
    table = table.set_index("method").sort_index()
    np.testing.assert_allclose(table.iou, scores.groupby("method").iou.mean(), atol=1e-5)
    assert (table.iou_low < table.iou).all()
    assert "f1" not in table
    for name in ("report.html", "tables/table1.md", "tables/table1.tex"):
        assert "follow the protocol of version 0.2.0" in (folder / name).read_text()
    assert "leaderboard has not been trained" in (folder / "report.html").read_text()
