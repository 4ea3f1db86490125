"""One narrowed demo, really run, and what each kind of change to it would rerun."""

import json
import os
import shutil
import signal
from contextlib import contextmanager

import numpy as np
import pytest
import tifffile
from PIL import Image

from nuseg.plan.grid import seed_of
from nuseg.support.locations import BUNDLED

METHODS = "methods=[source_only,cellseg_uda,otsu]"
CONFIG = ["--config", "recipe=demo", "steps=4", METHODS]
FLOOR = "demo_a-to-demo_b/source_only/repeat0"
CELLSEG = "demo_a-to-demo_b/cellseg_uda/repeat0"
OTSU = "demo_a-to-demo_b/otsu/repeat0"
DIVERGING = """
from .cellseg_uda import CellSegUDA

class Mine(CellSegUDA):
    label = "Mine"
    values_to_try = {"reconstruction_weight": [1e300]}
"""


@pytest.fixture(scope="module")
def done(new_project):
    project = new_project("a user's project")
    project.copy("docs/examples/outside", "baselines")
    project.run("--cores", 2, *CONFIG)
    return project


@contextmanager
def edited(file, addition="\nEDITED = True\n"):
    """The edited file is dated long ago, as a restored backup or an unpacked archive is."""
    original = file.read_bytes()
    file.write_bytes(original + addition.encode())
    os.utime(file, (0, 0))
    try:
        yield
    finally:
        file.write_bytes(original)


def runs_to(verb, jobs):
    return {job.removeprefix(f"{verb} ") for job in jobs if job.startswith(f"{verb} ")}


def test_every_result_is_written_and_a_second_call_does_nothing(done):
    names = ["leaderboard", *(f"table{n}" for n in "1234")]
    tables = [f"tables/{name}.{kind}" for name in names for kind in ("csv", "md", "tex")]
    for name in [*tables, "report.html", f"logs/train/{CELLSEG}.log", f"logs/score/{OTSU}.log"]:
        assert (done.results / name).stat().st_size
    assert list((done.results / "figures").glob("*.pdf"))
    scored = {(row["method"], row["selection"]) for row in done.rows("scores.csv")}
    methods, rules = ("source_only", "cellseg_uda", "otsu"), ("last", "source_val", "oracle")
    assert scored == {(method, rule) for method in methods for rule in rules}
    assert "Nothing to be done" in done.run("--cores", 2, *CONFIG)


def test_the_split_record_lists_the_images_that_were_scored(done):
    record = done.rows("splits/demo_b.csv")
    tested = {(row["image"], row["patient"]) for row in record if row["role"] == "test"}
    assert tested == {(row["image"], row["patient"]) for row in done.rows("scores.csv")}
    order = [int(row["labelling_order"]) for row in record if row["role"] == "train"]
    assert order == list(range(1, len(order) + 1))


@pytest.mark.parametrize(
    ("file", "trained", "scored"),
    [
        ("baselines/cellseg_uda.py", {CELLSEG}, {CELLSEG}),
        ("baselines/otsu/segment.py", set(), {OTSU}),
        ("nuseg/training/loop.py", {FLOOR, CELLSEG}, {FLOOR, CELLSEG}),
        ("nuseg/scoring/metrics.py", set(), {FLOOR, CELLSEG, OTSU}),
        ("nuseg/reporting/tables.py", set(), set()),
    ],
)
def test_an_edit_reruns_what_it_can_change(done, file, trained, scored):
    with edited(done.path / file):
        jobs = done.planned(*CONFIG)
    assert (runs_to("Train", jobs), runs_to("Score", jobs)) == (trained, scored)
    assert "Write table1" in jobs


def test_help_comments_resources_and_other_methods_rerun_nothing(done):
    (done.path / "baselines" / "cellseg_uda.py").touch()
    with (
        edited(done.path / "nuseg/cli/cell.py"),
        edited(done.path / "config.yaml", "# A comment.\n"),
        edited(done.path / "nuseg/training/loop.py", '# A comment.\n"""A docstring."""\n'),
        edited(done.path / "baselines/fda.py"),
    ):
        assert done.planned(*CONFIG, "resources={demo: {mem_mb: 1234}}") == set()


def test_an_outside_programs_edited_mask_is_scored_and_its_new_label_shown(done):
    with edited(next((done.results / "runs" / OTSU / "masks").glob("*.png"))):
        jobs = done.planned(*CONFIG)
    assert (runs_to("Collect the masks of", jobs), runs_to("Hand over", jobs)) == ({OTSU}, set())
    with edited(done.path / "baselines/otsu.smk", "# label: Another name\n"):
        jobs = done.planned(*CONFIG)
    assert ("Write table1" in jobs, runs_to("Score", jobs)) == (True, set())


def test_a_setting_retrains_its_method_and_a_repeat_only_adds(done):
    jobs = done.planned(*CONFIG, "repeats=2", "settings={cellseg_uda: {auxiliary_rate: 1e-5}}")
    added = {run.replace("repeat0", "repeat1") for run in (FLOOR, CELLSEG)}
    assert runs_to("Train", jobs) == {CELLSEG, *added}


def test_an_outside_program_sees_no_target_mask(done):
    task = done.results / "runs" / OTSU / "task"
    handed = {file.read_bytes() for file in task.rglob("*") if file.is_file()}
    masks = done.path / "results/data/demo_b/masks"
    assert not handed & {file.read_bytes() for file in masks.iterdir()}
    rows = {name: done.rows(f"splits/{name}.csv") for name in ("demo_a", "demo_b")}
    for folder, dataset, roles in [
        ("source/masks", "demo_a", {"train", "test"}),
        ("target/images", "demo_b", {"train"}),
        ("test/images", "demo_b", {"test", "validation"}),
    ]:
        listed = {row["image"] for row in rows[dataset] if row["role"] in roles}
        assert {file.stem for file in (task / folder).iterdir()} == listed
    assert json.loads((task / "task.json").read_text())["seed"] == seed_of(("demo_a", "demo_b"), 0)


def test_an_outside_program_is_scored_like_the_rest(done):
    rows = [row for row in done.rows("scores.csv") if row["method"] == "otsu"]
    for row in rows:
        found = np.array(Image.open(done.results / f"runs/{OTSU}/masks/{row['image']}.png")) > 0
        true = tifffile.imread(done.path / f"results/data/demo_b/masks/{row['image']}.tif") > 0
        iou = (found & true).sum() / (found | true).sum()
        assert float(row["iou"]) == pytest.approx(iou, abs=1e-4)
    assert rows
    assert "Otsu" in (done.results / "tables/table1.md").read_text()


@pytest.fixture
def moved(done, tmp_path):
    """The finished project in another folder, which a test may spoil."""
    project = object.__new__(type(done))
    path = shutil.copytree(done.path, tmp_path / "moved", symlinks=True)
    vars(project).update(vars(done), path=path, results=path / "results" / "demo")
    return project


def test_narrowing_redraws_without_training_even_in_a_moved_project(moved):
    output = moved.run("table1", "--cores", 1, *CONFIG[:-1], "methods=[source_only]")
    assert "Train " not in output
    assert "Score " not in output
    assert {row["method"] for row in moved.rows("scores.csv")} == {"source_only"}
    assert "CellSegUDA" not in (moved.results / "tables/table1.md").read_text()


def test_a_run_that_snakemake_has_no_record_of_counts_by_its_own(moved):
    shutil.rmtree(moved.path / ".snakemake")
    with edited(moved.path / "baselines/cellseg_uda.py"):
        assert runs_to("Train", moved.planned(*CONFIG)) == {CELLSEG}


def test_a_run_replaced_by_hand_with_other_settings_is_trained_again(moved):
    file = moved.results / "runs" / FLOOR / "trained/provenance.json"
    file.write_text(file.read_text().replace('"steps": 4', '"steps": 3'))
    assert runs_to("Train", moved.planned(*CONFIG)) == {FLOOR}


def test_touch_accepts_an_edit(moved):
    with edited(moved.path / "nuseg/training/loop.py"):
        moved.run("--touch", "--cores", 2, *CONFIG)
        assert moved.planned(*CONFIG) == set()


def test_tuning_outlives_a_diverging_trial_and_its_choice_retrains_no_trial(moved):
    (moved.path / "baselines/mine.py").write_text(DIVERGING)
    config = [*CONFIG[:-1], "methods=[mine]"]
    moved.run("tune", "--cores", 2, *config)
    trials = [(row["method"], row["diverged"]) for row in moved.rows("tuning/trials.csv")]
    assert trials == [("source_only", "False"), ("mine", "False"), ("mine", "True")]
    chosen = ["--configfile", "results/demo/tuning/settings.yaml"]
    assert moved.planned("tune", *chosen, *config) == set()
    assert {"Write leaderboard", "Write results/demo/report.html"} <= moved.planned(*CONFIG)


def test_a_deleted_scores_file_is_written_again(moved):
    (moved.results / "scores.csv").unlink()
    assert moved.planned(*CONFIG) == {"Gather all scores"}


def test_a_failed_run_stops_its_own_tables_and_nothing_else(moved):
    shutil.rmtree(moved.results / "tables")
    lose_a_mask = "\nnext(masks.iterdir()).unlink()\n"
    with edited(moved.path / "baselines/otsu/segment.py", lose_a_mask):
        output = moved.run("table1", "table3", "--cores", 1, *CONFIG, succeeds=False)
    assert "holds no mask for the test image" in output
    assert {file.stem for file in (moved.results / "tables").iterdir()} == {"table3"}


def test_training_resumes_after_the_whole_workflow_is_killed(moved):
    arguments = [f"results/demo/runs/{FLOOR}/trained", "--cores", 1, *CONFIG, "steps=150"]
    with moved.start(*arguments, NUSEG_CHECKPOINT_SECONDS="0") as snakemake:
        try:
            moved.wait_for_checkpoint(snakemake)
        finally:
            os.killpg(snakemake.pid, signal.SIGKILL)
    moved.run("--unlock")
    moved.run(*arguments)
    assert "Resuming after step" in (moved.results / f"logs/train/{FLOOR}.log").read_text()


def test_a_users_folder_is_a_data_set(moved):
    folder = moved.path / "my lab's {tiles}"
    for kind in ("images", "masks"):
        shutil.copytree(moved.path / "results/data/demo_b" / kind, folder / kind)
    own = {"datasets": {"lab": folder.name}, "recipes": {"demo": {"pairs": [["demo_a", "lab"]]}}}
    (moved.path / "own.yaml").write_text(json.dumps(own))
    arguments = ["table1", "--configfile", "own.yaml", *CONFIG[:-1], "methods=[otsu]"]
    moved.run("--cores", 2, *arguments)
    assert {row["target"] for row in moved.rows("scores.csv")} == {"lab"}

    (folder / "images" / "Thumbs.db").touch()
    assert moved.planned(*arguments) == set()
    with edited(next((folder / "masks").iterdir())):
        assert "Fetch lab" in moved.planned(*arguments)


def test_many_slides_get_one_job_each(moved):
    images = sorted((moved.path / "results/data/demo_b/images").iterdir())
    folder = moved.path / "slides"
    folder.mkdir()
    shutil.copy(images[0], folder / "-a's {1} $(b).tif")
    shutil.copytree(moved.results / "runs" / FLOOR / "trained/model", moved.path / "model")
    arguments = ["slides", "--config", "slides={model: model, inputs: slides, out: nuclei}"]
    assert moved.run("--cores", 1, *arguments).count(": Predict ") == 1
    assert "Nothing to be done" in moved.run("--cores", 1, *arguments)

    shutil.copy(images[1], folder / "second.tif")
    output = moved.run("--cores", 1, *arguments)
    assert ": Predict second-" in output
    assert output.count(": Predict ") == 1
    summary = moved.rows("../../nuclei/summary.csv")
    assert [row["status"] for row in summary] == ["done", "done"]
    assert (moved.path / "nuclei/outlines/-a's {1} $(b).geojson").is_file()

    (folder / "second.tif").rename(folder / "third.tif")
    (folder / "broken.png").write_text("not an image")
    assert "broken.png" in moved.run("--cores", 1, *arguments, succeeds=False)
    assert (moved.path / "nuclei/outlines/third.geojson").is_file()


def test_the_published_tables_are_redrawn_without_data_or_training(project):
    committed = BUNDLED / "results/published/paper"
    copy = project.path / "results/published/paper"
    shutil.copytree(committed, copy)
    for _ in range(2):
        shutil.rmtree(copy / "tables")
        project.run("published", "--cores", "1")
        assert (copy / "tables/table1.md").read_bytes() == (
            committed / "tables/table1.md"
        ).read_bytes()
    assert not (project.path / "results/data").exists()
