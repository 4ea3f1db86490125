import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from nuseg.plan.grid import Grid
from nuseg.plan.rows import Row
from nuseg.reporting.collection import collect
from nuseg.reporting.comparison import Comparison
from nuseg.reporting.paper import paper_figures
from nuseg.reporting.sheets import Entry, Sheet, latex, markdown
from nuseg.reporting.table_files import write_table
from nuseg.reporting.tables import table_frame

PAIR = ("monuseg", "tnbc")
AWKWARD = r"[a]* 50% & $x_1$ #{~^} \input{gone} <b>|é β"
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


@pytest.fixture(scope="module")
def table1(whole_study):
    frame = table_frame(whole_study, "table1").query("selection == 'last' and target == 'tnbc'")
    return frame.set_index(["method", "variant"])


def written(study, table, folder):
    write_table(study, table, folder)
    return [(folder / f"{table}.{suffix}").read_text() for suffix in ("md", "tex", "csv")]


def compile_latex(folder, name):
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", name]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
    assert "Overfull" not in done.stdout


def test_means_differences_and_gaps_match_a_plain_average(whole_study, table1):
    scores = whole_study.scores.query("selection == 'last' and target == 'tnbc' and backbone == ''")
    scores = scores[scores.labelled_pct.isin([0, 100]) & (scores.source == "monuseg")]
    means = scores.groupby(["method", "variant"])[["iou", "hd", "pq"]].mean().loc[table1.index]
    np.testing.assert_allclose(table1[["iou", "hd", "pq"]], means, atol=1e-5)

    ours, floor = means.iou["stain_teacher", ""], means.iou["source_only", ""]
    plain, jitter = means.iou["target_trained", ""], means.iou["target_trained", "jitter"]
    assert jitter > plain
    expected = {
        "iou_vs_source_only": ours - floor,
        "iou_vs_nuseg_uda": ours - means.iou["nuseg_uda", ""],
        "gap_closed": (ours - floor) / (plain - floor),
        "gap_closed_strongest": (ours - floor) / (jitter - floor),
        "repeats_below_source_only": 0,
    }
    assert dict(table1.loc[("stain_teacher", ""), list(expected)]) == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize("metric", ["iou", "hd"])
def test_equals_are_both_best_and_ceilings_do_not_compete(table1, metric):
    assert set(table1.index[table1[f"{metric}_best"]]) == {("mani", ""), ("stain_teacher", "")}


def test_each_label_fraction_has_its_own_best(whole_study):
    best = Comparison.of(whole_study, "table2", PAIR).best
    assert best == {Row("nuseg_ssda", labelled_pct=percent) for percent in (10, 25, 50, 75)}


def test_p_values_are_corrected_for_the_whole_column(whole_study):
    iou = Comparison.of(whole_study, "table1", PAIR)
    tests = iou.against(Row("source_only")).values()
    smallest = min(tests, key=lambda test: test.difference.p)
    assert smallest.p == pytest.approx(smallest.difference.p * (len(iou.rows) - 1), abs=0)


def test_one_contrast_has_one_interval_in_every_table_and_narrowed_run(whole_grid, whole_study):
    narrowed = Grid(whole_grid.config | {"methods": ["source_only", "cellseg_uda"]})
    places = [(whole_study, "table1"), (whole_study, "table3"), (collect(narrowed, []), "table1")]
    lines = [
        table_frame(study, table).query("method == 'cellseg_uda'").filter(regex="iou.*(low|high)")
        for study, table in places
    ]
    np.testing.assert_array_equal(lines[0], lines[1])
    shared = lines[2].dropna(axis=1)
    assert "iou_vs_source_only_low" in shared
    np.testing.assert_array_equal(lines[0][shared.columns], shared)


def test_an_erratic_row_widens_only_its_own_comparisons(whole_study):
    validation = whole_study.validation_scores.copy()
    validation.loc[(validation.method == "fda") & (validation.repeat == 1), "iou"] -= 0.2
    before, after = (
        Comparison.of(study, "table1", PAIR).against(Row("source_only"))
        for study in (whole_study, replace(whole_study, validation_scores=validation))
    )
    changed = [row for row in before if before[row].difference != after[row].difference]
    assert changed == [Row("fda")]
    assert after[Row("fda")].difference.margin > 0.2


def test_validation_scores_of_other_images_in_each_repeat_are_not_used(whole_study):
    validation = whole_study.validation_scores
    renamed = validation.assign(image=validation.image + validation.repeat.astype(str))
    both, shifting, without = (
        Comparison.of(replace(whole_study, validation_scores=frame), "table1", PAIR).mean(
            Row("fda")
        )
        for frame in (validation, renamed, validation[:0])
    )
    assert shifting == without != both


def test_f1_and_the_count_ratio_are_shown(whole_study, table1, tmp_path):
    scores = whole_study.scores.query(
        "method == 'fda' and source == 'monuseg' and target == 'tnbc' and selection == 'last'"
    )
    expected = [scores.f1.mean(), scores.nuclei.sum() / scores.true_nuclei.sum()]
    assert list(table1.loc[("fda", ""), ["f1", "count_ratio"]]) == pytest.approx(expected, abs=1e-5)
    assert "| PQ | F1 | Count ratio |" in written(whole_study, "table1", tmp_path)[0]


@pytest.mark.parametrize("pair", [("nuinsseg", "tnbc"), ("tnbc", "nuinsseg"), ("demo_a", "demo_b")])
def test_other_data_sets_do_not_stand_beside_the_papers_figures(simulate, tmp_path, pair):
    recipes = {"paper": {"pairs": [list(pair)]}}
    grid = simulate(recipe="paper", recipes=recipes, methods=["source_only"], repeats=1)
    text, tex, _ = written(collect(grid, ["table1"]), "table1", tmp_path)
    assert "source-trained" in text
    assert not re.search("KIRC|Paper|Haq", text + tex)
    assert pd.read_csv(tmp_path / "table1.csv").filter(like="paper_").isna().all(axis=None)


def test_every_figure_of_the_paper_finds_its_row(whole_study):
    found = {
        table: sum(bool(paper_figures(table, row, PAIR)) for row in rows)
        for table, rows in whole_study.tables.items()
    }
    assert [found[f"table{number}"] for number in (1, 2, 3, 4)] == [10, 13, 8, 4]


@pytest.mark.parametrize(("pair", "percent"), [(PAIR, 56), (PAIR[::-1], 40)])
def test_the_papers_figures_close_its_stated_gap(pair, percent):
    rows = Row("source_only"), Row("nuseg_uda"), Row("target_trained", labelled_pct=100)
    floor, theirs, ceiling = (paper_figures("table1", row, pair)["iou"] for row in rows)
    assert round(100 * (theirs - floor) / (ceiling - floor)) == percent


def test_a_whole_table_names_its_pair_and_marks_what_is_not_ours(whole_study, tmp_path):
    text = written(whole_study, "table1", tmp_path)[0]
    headings = [line for line in text.splitlines() if line.startswith("#")]
    assert headings[1:3] == ["## MoNuSeg → TNBC", "## TNBC → MoNuSeg"]
    assert "KIRC" not in "".join(headings)
    assert "60.51 | 0.7525 | 8.0011 |" in text
    for caution in ("for KIRC → TNBC", "HD is not comparable", "Oracle selection uses labelled"):
        assert caution in text
    assert "Partial" not in text
    assert "Generated" not in text


def test_the_demo_says_that_it_is_generated_and_judges_nothing(simulate, tmp_path):
    study = collect(simulate(recipe="demo", methods=["source_only", "mani"]), ["table1"])
    text, tex, csv = written(study, "table1", tmp_path)
    assert "Generated tissue" in text
    assert tex.count("Generated tissue") == tex.count(r"\caption") == 3
    assert csv.splitlines()[1].endswith(",generated")
    assert "±" not in text
    assert "| **" not in text
    assert pd.read_csv(tmp_path / "table1.csv").filter(regex="_(low|p|best)$").isna().all(axis=None)


def test_a_narrowed_run_holds_the_rows_asked_for(simulate, tmp_path):
    grid = simulate(methods=["mani"], repeats=2)
    study = collect(grid, grid.tables)
    text = written(study, "table1", tmp_path)[0]
    assert {line.split(" | ")[0] for line in text.splitlines() if "±" in line and "|" in line} == {
        "| MaNi"
    }
    assert "Gap" not in text
    assert "2 of 3 repeats" in text
    assert "0 of the 4 rows of Table 4" in written(study, "table4", tmp_path)[1]


def test_a_ceiling_below_the_floor_leaves_no_gap(whole_study, tmp_path):
    scores = whole_study.scores.copy()
    scores.loc[scores.method == "target_trained", "iou"] -= 0.6
    study = replace(whole_study, scores=scores)
    assert "no gap to close" in written(study, "table4", tmp_path)[0]
    assert pd.read_csv(tmp_path / "table4.csv").gap_closed.isna().all()


def test_unknown_patients_and_a_random_split_are_said(simulate, tmp_path):
    grid = simulate(methods=["source_only"], datasets={"kirc": str(tmp_path)}, split="random")
    text = written(collect(grid, ["table1"]), "table1", tmp_path)[0]
    for words in ("## KIRC → TNBC", "patients of KIRC are unknown", "split is by image"):
        assert words in text


def test_a_label_stays_text_in_markdown():
    parser = pytest.importorskip("markdown_it").MarkdownIt().enable("table")
    label = AWKWARD + " _a_ [b](c) `d` &amp;"
    text = markdown("T", [], [Sheet("k", "c", ["Method", "IoU"], [[[Entry(label), Entry("1")]]])])
    cell = [token for token in parser.parse(text) if token.type == "inline"][-2]
    assert [(child.type, child.content) for child in cell.children] == [("text", label)]


@needs_latex
def test_the_tables_compile_inside_a_document(whole_study, tmp_path):
    for table in whole_study.tables:
        write_table(whole_study, table, tmp_path)
    inputs = "".join(rf"\input{{{table}}}\clearpage" for table in whole_study.tables)
    (tmp_path / "main.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}"
        rf"\begin{{document}}{inputs}\end{{document}}"
    )
    compile_latex(tmp_path, "main.tex")


@needs_latex
@pytest.mark.parametrize("count", [0, 1])
def test_a_table_compiles_alone_whatever_its_labels(tmp_path, count):
    sheet = Sheet(AWKWARD, AWKWARD, ["Method", "IoU"], [[[Entry(AWKWARD), Entry("1", True)]] * 2])
    (tmp_path / "table.tex").write_text(latex(AWKWARD, [AWKWARD], [sheet] * count))
    compile_latex(tmp_path, "table.tex")
    assert (tmp_path / "table.pdf").is_file()
