import pytest

from nuseg.data.sets.ownership import mark_as_ours
from nuseg.errors import NusegError
from nuseg.plan.config import load_config
from nuseg.plan.grid import Grid
from nuseg.plan.overlaps import require_apart, require_inputs_apart


def plan(**overrides):
    require_apart(Grid(load_config(overrides)))


def write(file):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("mine")
    return file


@pytest.mark.parametrize(
    "overrides",
    [
        {"results": ".", "datasets": {"kirc": "data/kirc"}},
        {"results": ".", "datasets": {"kirc": "data"}},
        {"results": ".", "datasets": {"kirc": "elsewhere/../data/tnbc/tiles"}},
        {"datasets": {"kirc": "results/paper/figures"}},
        {"datasets": {"kirc": "results/fast/tuning"}},
        {"recipe": "demo", "datasets": {"kirc": "results/data/nuinsseg"}},
        {"slides": {"model": "results/fast/runs/tnbc/source_only/repeat0/trained/model"}},
        {"slides": {"inputs": ["slides", "results/data/tnbc/images"]}},
        {"slides": {"inputs": "nuclei/.workflow/slides", "out": "nuclei"}},
    ],
)
def test_a_path_that_overlaps_an_output_is_refused(overrides):
    with pytest.raises(NusegError, match="overlaps"):
        plan(**overrides)


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("lab", "results/data/kirc"),
        ("lab/images", "results/data/tnbc/images"),
        ("lab/images/a.png", "results/fast/figures/a.png"),
        ("results/data", "lab"),
        ("results/fast/figures", "lab/images"),
        ("baselines/mine", "results/fast/runs/mine"),
    ],
)
def test_an_overlap_through_a_link_is_refused(folder, link, target):
    (folder / target).mkdir(parents=True)
    (folder / link).parent.mkdir(parents=True, exist_ok=True)
    (folder / link).symlink_to(folder / target)
    with pytest.raises(NusegError, match="overlaps"):
        plan(datasets={"kirc": "lab"})


def test_files_in_a_prepared_sets_place_are_refused_unless_nuseg_wrote_them(folder):
    write(folder / "data/tnbc/images/a.tif")
    mark_as_ours(folder / "data/tnbc")
    plan(results=".")
    write(folder / "data/tnbc/notes.txt")
    with pytest.raises(NusegError, match=r"nuseg did not write: notes\.txt"):
        plan(results=".")


def test_neighbours_of_the_outputs_are_allowed(folder):
    write(folder / "data/kirc_raw/images/a.png")
    (folder / "data/kirc_raw/loop").symlink_to(folder / "data/kirc_raw")
    slides = {"model": "model", "inputs": "slides", "out": "slides/nuclei"}
    assert plan(results=".", datasets={"kirc": "data/kirc_raw"}, slides=slides) is None


def test_what_an_outside_program_reads_may_not_lie_among_the_outputs(folder):
    grid = Grid(load_config())
    require_inputs_apart(grid, [folder / "results/my_masks"])
    with pytest.raises(NusegError, match="An outside method's input"):
        require_inputs_apart(grid, [folder / "results/fast/runs/my_masks"])
