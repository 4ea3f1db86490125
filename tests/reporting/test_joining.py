import json
import shutil

import pytest

from nuseg.errors import NusegError
from nuseg.reporting.parts import report
from nuseg.reporting.study import Study

pytestmark = pytest.mark.slow  # publishing draws figures

SMALL = {"recipe": "paper", "repeats": 2}
NARROW = {"architecture": "unet", "width": 8}


def publish(grid, root, **options):
    report("publish", ["table1"], published=root, overrides=grid.config, **options)
    return root / "paper"


def files_in(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture(scope="module")
def in_two_parts(simulate, tmp_path_factory):
    """Each part has a results folder of its own, as on two machines."""
    root = tmp_path_factory.mktemp("published")
    publish(simulate(methods=["mani"], **SMALL), root, add=True)
    return publish(simulate(methods=["source_only", "endouda"], **SMALL), root, add=True)


def test_a_set_published_in_parts_is_the_one_published_whole(in_two_parts, simulate, tmp_path):
    whole = publish(simulate(methods=["source_only", "endouda", "mani"], **SMALL), tmp_path)
    for name in ("tables/table1.csv", "tables/table1.tex", "claims.csv"):
        assert (in_two_parts / name).read_text() == (whole / name).read_text()
    for name in ("scores.csv", "validation_scores.csv", "runs.csv", "curves.csv"):
        parts, once = (sorted((f / name).read_text().splitlines()) for f in (in_two_parts, whole))
        assert parts == once


def test_a_later_part_needs_only_the_directions_that_are_not_published(simulate, tmp_path):
    grid = simulate(recipe="fast", repeats=2, methods=["source_only", "fda"])

    def published(table, root, **options):
        report("publish", [table], published=tmp_path / root, overrides=grid.config, **options)
        return tmp_path / root / "fast"

    whole = published("leaderboard", "whole")
    published("table1", "parts")
    for direction in "monuseg-to-tnbc", "tnbc-to-monuseg":
        shutil.rmtree(grid.layout.root / "runs" / direction)
    with pytest.raises(NusegError, match="Runs are missing"):
        published("leaderboard", "alone", add=True)
    parts = published("leaderboard", "parts", add=True)
    for name in ("tables/leaderboard.csv", "tables/table1.csv", "claims.csv"):
        assert (parts / name).read_text() == (whole / name).read_text()


def test_a_row_that_is_published_already_stays_as_it_is(in_two_parts, simulate):
    before = Study.load(in_two_parts)
    publish(simulate(methods=["mani"], seed=5, **SMALL), in_two_parts.parent, add=True)
    after = Study.load(in_two_parts)
    assert after.scores.equals(before.scores)
    assert after.runs.equals(before.runs)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"steps": 7}, "steps: 7 against 5000"),
        ({"repeats": 1}, "repeats: 1 against 2"),
        ({"settings": {"mani": {"warm_up": 0.4}}}, "warm_up of mani: 0.4 against 0.1"),
        ({"recipes": {"paper": {"exposure": 2}}}, r"exposure: 2(\.0)? against 1"),
        ({"recipes": {"paper": {"backbones": {"unet": NARROW}}}}, "backbones.unet: .*'width': 8"),
    ],
)
def test_rows_trained_otherwise_are_refused_and_nothing_is_lost(
    in_two_parts, simulate, change, cause
):
    before = files_in(in_two_parts)
    with pytest.raises(NusegError, match=cause):
        publish(simulate(methods=["mani", "fda"], **SMALL | change), in_two_parts.parent, add=True)
    assert files_in(in_two_parts) == before


def test_rows_of_other_data_are_refused(in_two_parts, simulate):
    grid = simulate(methods=["fda"], **SMALL)
    index = grid.layout.dataset("tnbc") / "dataset.json"
    checksum = json.loads(index.read_text())["checksum"]
    for file in [index, *grid.layout.root.rglob("provenance.json")]:
        file.write_text(file.read_text().replace(checksum, "0" * len(checksum)))
    with pytest.raises(NusegError, match="checksum of tnbc"):
        publish(grid, in_two_parts.parent, add=True)


def test_rows_of_another_commit_are_refused(in_two_parts, simulate):
    grid = simulate(methods=["fda"], **SMALL)
    for file in grid.layout.root.rglob("provenance.json"):
        file.write_text(file.read_text().replace("0123abc", "4567def"))
    with pytest.raises(NusegError, match="commit: 4567def against 0123abc"):
        publish(grid, in_two_parts.parent, add=True)
