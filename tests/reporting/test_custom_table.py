import shutil
import subprocess

import pandas as pd
import pytest
from typer.testing import CliRunner

from nuseg.cli.main import app
from nuseg.errors import NusegError
from nuseg.reporting.custom_table import custom_table
from nuseg.reporting.parts import report

ROWS = ["stain_teacher=Ours & co", "nuseg_ssda.25pct", "source_only"]


@pytest.fixture(scope="module")
def results(simulate):
    """A narrowed run, whose own tables are therefore partial."""
    truth = {"source_only": 0.4, "nuseg_ssda.25pct": 0.7}
    methods = ["source_only", "stain_teacher", "nuseg_ssda", "fda"]
    grid = simulate(truth, methods=methods, labelled_pcts=[25])
    report("table", ["table1", "leaderboard"], overrides=grid.config)
    return grid.layout.root


def command(*arguments):
    words = ["report", "custom", *map(str, arguments)]
    return CliRunner().invoke(app, words, catch_exceptions=False).output


def test_chosen_rows_and_columns_stand_side_by_side_and_are_not_partial(results):
    table = custom_table(results, ROWS, ["pq", "iou_gain"], reference="fda")
    header, _, *lines = table.markdown.split("\n\n")[0].splitlines()
    assert header == (
        "| Method | MoNuSeg → TNBC: PQ | MoNuSeg → TNBC: IoU gain "
        "| TNBC → MoNuSeg: PQ | TNBC → MoNuSeg: IoU gain |"
    )
    names = [line.split(" | ")[0][2:] for line in lines]
    assert names == [r"Ours \& co", "NuSegSSDA, 25% labels", "U-Net (source-trained)"]
    assert "Gains are over FDA" in table.latex
    assert "Partial" in (results / "tables/table1.md").read_text()
    assert "artial" not in table.markdown + table.latex

    scores = pd.read_csv(results / "scores.csv").query(
        "source == 'tnbc' and target == 'monuseg' and selection == 'last'"
    )
    iou = scores.groupby("method").iou.mean()
    gain = table.frame.set_index("method")["tnbc-to-monuseg_iou_vs_fda"]["nuseg_ssda"]
    assert gain == pytest.approx(iou["nuseg_ssda"] - iou["fda"], abs=1e-5)


def test_the_mean_has_the_leaderboards_interval(results):
    [ours] = custom_table(results, ["fda"], directions=["mean"]).frame.to_dict("records")
    board = pd.read_csv(results / "tables/leaderboard.csv", index_col="method").loc["fda"]
    for name in ("iou", "iou_high", "iou_vs_source_only_low"):
        assert ours[f"mean_{name}"] == board[name]


def test_the_mean_is_over_the_directions_named(results):
    names = ["nuinsseg-to-tnbc", "tnbc-to-nuinsseg"]
    table = custom_table(results, ["stain_teacher"], ["iou"], directions=[*names, "mean"])
    line = table.frame.iloc[0]
    assert line.mean_iou == pytest.approx(line[[f"{n}_iou" for n in names]].mean(), abs=1e-5)
    assert "each organ counts as one" in table.markdown


def test_an_ablation_names_its_method_and_oracle_selection_is_marked(results):
    text = custom_table(results, ["stain_teacher.no_jitter"], selection="oracle").markdown
    assert "| StainTeacher w/o" in text
    assert "not an unsupervised result" in text


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"rows": ["stain_techer"]}, "Did you mean 'stain_teacher'"),
        ({"columns": ["IoU"]}, "Did you mean 'iou'"),
        ({"reference": "mani"}, "Unknown row 'mani'"),
        ({"reference": "fda", "columns": ["iou"]}, "No column is compared with fda"),
        ({"directions": ["tnbc"]}, "Known: .*monuseg-to-tnbc"),
        ({"rows": ROWS, "directions": ["tnbc-to-nuinsseg"]}, "25pct has no scores for tnbc-to-nu"),
    ],
    ids=str,
)
def test_mistakes_are_explained(results, choice, message):
    with pytest.raises(NusegError, match=message):
        custom_table(results, **choice)


def test_the_command_prints_or_writes_and_replaces_nothing_unasked(results, tmp_path):
    assert command("--results", results.parent, "--rows", "fda, source_only").count("\n| ") == 3
    (tmp_path / "paper.v2.tex").write_text("my paper")
    with pytest.raises(NusegError, match=r"paper\.v2\.tex exists"):
        command("--from", results, "--out", tmp_path / "paper.v2")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["my paper"]
    command("--from", results, "--out", tmp_path / "paper.v2", "--replace")
    command("--from", results, "--out", tmp_path / "one.tex")
    assert sorted(file.name for file in tmp_path.iterdir()) == [
        *("one.tex", "paper.v2.csv", "paper.v2.md", "paper.v2.tex")
    ]
    with pytest.raises(NusegError, match="--repeats has no effect"):
        command("--from", results, "--repeats", 2)


def test_the_published_results_need_no_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "| StainTeacher | " in command("--from", "published", "--rows", "stain_teacher")
    with pytest.raises(NusegError, match=r"has no study\.json"):
        command()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles_as_pasted(results, tmp_path):
    table = custom_table(results, ROWS, ["iou", "iou_gain", "iou_p", "count_ratio"]).latex
    assert r"\cmidrule(lr){2-5} \cmidrule(lr){6-9}" in table
    (tmp_path / "main.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}"
        rf"\begin{{document}}{table}\end{{document}}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "main"], cwd=tmp_path, input=b"", check=True)
