"""The figures, and the page that holds them."""

import base64
import io
import json
import os
import re
from dataclasses import replace
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from nuseg.data.labels.reading import read_labels, write_labels
from nuseg.errors import NusegError
from nuseg.plan.rows import Row
from nuseg.reporting import curves, plots
from nuseg.reporting.collection import collect
from nuseg.reporting.drawing import LeftOut
from nuseg.reporting.error_pages import write_error_pages
from nuseg.reporting.outcomes import PALETTE, outcomes
from nuseg.reporting.page import write_page
from nuseg.reporting.parts import report
from nuseg.reporting.pictures import error_maps, median_example

pytestmark = pytest.mark.slow  # most of these draw figures

PAIR = ("monuseg", "tnbc")
FIGURES = {
    *("leaderboard", "paired_gains", "label_fractions", "oracle_selection", "accuracy_and_time"),
    *("validation_curves", "loss_curves", "domains", "translations"),
    *("errors_unsupervised", "errors_label_fractions", "errors_losses"),
}


@pytest.fixture(scope="module")
def demo(simulate):
    """Every mask is the truth moved three pixels down."""
    grid = simulate(recipe="demo", methods=["source_only", "nuseg_uda", "nuseg_ssda"])
    for cell in grid.cells():
        folder = grid.layout.run(cell.run)
        masks, translated = folder.predictions(cell.readout, "last"), folder.illustrations
        for place in (masks, translated / "translated"):
            place.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (24, 24), "pink").save(translated / "translated/00_0.png")
        for truth in (grid.layout.dataset(cell.target) / "masks").iterdir():
            moved = np.roll(read_labels(truth), 3, axis=0)
            write_labels(masks / truth.name, moved)
    report("all", overrides=grid.config)
    return grid


def test_every_figure_is_written_twice_and_embedded(demo):
    root = demo.layout.root
    files = {file.name for file in (root / "figures").iterdir()} - {"figures.json"}
    assert files == {f"{name}.{suffix}" for name in FIGURES for suffix in ("png", "pdf")}
    page = (root / "report.html").read_text()
    addresses = re.findall(r'(?:src|href)="([^"]{1,11})', page)
    assert addresses.count("data:image/") == len(FIGURES)
    assert all(address.startswith(("#", "data:", "errors/")) for address in addresses)
    assert page.index("Generated tissue") < page.index("<table")
    assert page.index("Mean rank") < page.index("leaderboard-figure") < page.index("paper's claims")
    assert "nuseg report errors --recipe demo" in (root / "errors/index.html").read_text()
    assert 'class="verdict supported"' not in page


def test_the_colours_of_errors():
    painted = PALETTE[outcomes(np.array([1, 1, 0, 0, 1], bool), np.array([7, 0, 2, 0, -1]))]
    assert list(painted[:3].argmax(1)) == [1, 0, 2]  # green, red, blue
    assert painted[3:].tolist() == [[255] * 3, [205] * 3]


def linked(page, pattern):
    return [page.parent / unquote(found) for found in re.findall(pattern, page.read_text())]


def error_colours(page):
    """Down one column of the first picture: 0 for red, 1 for green and 2 for blue."""
    content = re.search(r'data:image/png;base64,([^"]+)', page.read_text())[1]
    picture = Image.open(io.BytesIO(base64.b64decode(content))).convert("RGB")
    return list(np.asarray(picture)[4:15, 8].argmax(1))


def test_a_runs_page_has_every_test_image_worst_first(demo):
    index = write_error_pages(demo, ["source_only"])
    [page] = linked(index, r'href="([^"]+/errors\.[^"]+)"')
    scores = pd.read_csv(page.with_name("scores.csv"), dtype={"image": str})
    expected = list(scores[scores.selection == "last"].sort_values("iou").image)
    tissue = linked(page, r'src="([^"]+\.jpg)"')
    assert [file.stem for file in tissue] == expected != sorted(expected)
    assert all(file.is_file() for file in tissue)
    assert "Generated tissue" in page.read_text()
    assert error_colours(page) == [2] * 3 + [1] * 5 + [0] * 3

    # Once the run is scored again, its page is no longer offered.
    os.utime(page, (0, 0))
    pages = linked(write_error_pages(demo, ["nuseg_ssda.10pct"]), r'href="([^"]+/errors\.[^"]+)"')
    assert [page.name for page in pages] == ["errors.nuseg_ssda.10pct.html"]


def test_an_error_map_sets_the_prediction_against_the_truth(demo):
    study = collect(demo, ["table1"])
    [axes] = error_maps(study, demo, "table1", study.tables["table1"]).figure.axes
    column = np.asarray(axes.images[2].get_array())[4:15, 8]
    assert list(column.argmax(1)) == [2] * 3 + [1] * 5 + [0] * 3


def test_the_example_is_the_median_image(whole_study):
    rows = [Row("mani"), Row("fda")]
    scores = whole_study.scores.query(
        "method in ('mani', 'fda') and target == 'tnbc' and selection == 'last'"
    ).query("source == 'monuseg'")
    means = scores.groupby("image").iou.mean()
    _, image = whole_study.direction(PAIR).tested[median_example(whole_study, rows, PAIR)]
    assert means[image] == means.quantile(0.5, interpolation="lower")


def test_the_forest_plot_draws_each_gain_on_its_own_line(whole_study):
    axes = plots.paired_gains(whole_study).figure.axes[0]
    labels = [row.label for row in whole_study.tables["table1"]]
    drawn = {labels[line.get_ydata()[0]]: line.get_xdata() for line in axes.lines[:-1]}
    low, gain, high = drawn["StainTeacher"]
    assert low < gain < high
    assert gain == pytest.approx(55, abs=1)


def test_the_oracle_plot_draws_what_selection_adds(whole_study):
    axes = plots.oracle_selection(whole_study).figure.axes[0]
    gains = {round(line.get_xdata()[1], 3) for line in axes.lines if len(line.get_xdata()) == 3}
    assert gains == {2.0, 0.5}


def test_label_fractions_start_from_the_unsupervised_form(whole_study):
    axes = plots.label_fractions(whole_study).figure.axes[0]
    [series] = [bars for bars in axes.containers if bars.get_label() == "NuSegSSDA"]
    np.testing.assert_allclose(series[0].get_ydata().astype(float), [72, 66, 72, 82, 92], atol=3)


def test_rows_without_records_are_left_out_of_time_and_curves(whole_study):
    study = replace(whole_study, runs=whole_study.runs[:0], curves=whole_study.curves[:0])
    for plot in (plots.accuracy_and_time, curves.validation_curves, curves.loss_curves):
        with pytest.raises(LeftOut):
            plot(study)


def test_figures_without_their_rows_are_left_out_with_a_note(simulate):
    grid = simulate(methods=["joint"], repeats=2, labelled_pcts=[10])
    figures = grid.layout.root / "figures"
    figures.mkdir()
    (figures / "paired_gains.png").write_text("from a wider run")
    report("all", overrides=grid.config)
    assert {file.stem for file in figures.glob("*.png")} == {"label_fractions", "domains"}
    assert set(json.loads((figures / "figures.json").read_text())) == FIGURES
    page = (grid.layout.root / "report.html").read_text()
    assert page.count("is left out. It needs") == len(FIGURES) - 2


def test_a_label_stays_text_on_the_page(whole_study, tmp_path):
    with pytest.raises(NusegError, match="nuseg report figures"):
        write_page(whole_study, tmp_path)
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures/figures.json").write_text("{}")
    rows = [replace(row, label="<script>") for row in whole_study.tables["table1"]]
    write_page(replace(whole_study, tables=whole_study.tables | {"table1": rows}), tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
