"""Dry runs."""

import re

import pytest

from nuseg.support.locations import BUNDLED

ONLY_SNAKEMAKE = """
import pkgutil, sys
found = pkgutil.iter_modules
pkgutil.iter_modules = lambda *a: (m for m in found(*a) if "executor_plugin" not in m.name)
for name in ("torch", "numpy", "pandas", "scipy", "PIL", "typer", "rich", "tifffile", "filelock"):
    sys.modules[name] = None
"""


def test_the_full_grid_is_planned_where_only_snakemake_is_installed(project):
    (project.path / "site").mkdir()
    (project.path / "site" / "sitecustomize.py").write_text(ONLY_SNAKEMAKE)
    project.env["PYTHONPATH"] = str(project.path / "site")
    jobs = project.planned()
    assert {"Fetch tnbc", "Train tnbc-to-monuseg/nuseg_uda.transunet/repeat2"} <= jobs
    assert any(job.startswith("Download the encoder") for job in jobs)


def test_a_table_needs_no_other_tables_runs(project):
    jobs = project.planned("table4", "--config", "recipe=demo")
    trained = {job.split("/")[1] for job in jobs if job.startswith("Train")}
    backbones = {f"nuseg_uda.{backbone}" for backbone in ("fcn", "unetpp", "transunet")}
    references = {"source_only", "target_trained", "target_trained.jitter"}
    assert trained == {"nuseg_uda", *references, *backbones}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--config", "methods=[nuseg_udaa]"], "Did you mean 'nuseg_uda'"),
        (["--config", "recepie=demo"], "Did you mean 'recipe'"),
        (["--configfile", "twice.yaml"], "'steps' is already given on line 1"),
        (["--config", "datasets={kirc: nowhere}"], "nowhere, which is not a folder"),
        (["slides"], "needs slides.model, slides.inputs, slides.out"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(project, arguments, message):
    (project.path / "twice.yaml").write_text("steps: 1\nsteps: 2\n")
    output = project.run("--dry-run", *arguments, succeeds=False)
    assert message in output
    assert not re.search(r'Traceback|File ".*", line', output)


def test_a_data_set_in_the_place_of_an_output_is_not_deleted(project):
    image = project.path / "data/kirc/images/a.png"
    image.parent.mkdir(parents=True)
    image.write_text("the only copy")
    config = ["--config", "results=.", "datasets={kirc: data/kirc}"]
    output = project.run("data/kirc", "--cores", 1, "--forceall", *config, succeeds=False)
    assert "datasets.kirc is data/kirc, which overlaps data/kirc" in output
    assert image.read_text() == "the only copy"


def test_the_manual_shows_the_example_rule_that_is_tested():
    rule = (BUNDLED / "docs/examples/outside/otsu.smk").read_text()
    assert rule in (BUNDLED / "docs/outside-methods.md").read_text()


def test_the_manuals_config_examples_are_planned(project):
    backbone, datasets = re.findall(
        r"```yaml\n(.*?)```", (BUNDLED / "docs/configuration.md").read_text(), re.DOTALL
    )
    (project.path / "backbone.yaml").write_text(backbone)
    (project.path / "datasets.yaml").write_text(datasets.replace("~/data/", ""))
    for folder in ("kirc", "tiles"):
        (project.path / folder).mkdir()
    jobs = project.planned("table6", "--configfile", "backbone.yaml", "datasets.yaml")
    assert {
        "Download the encoder resnet18.a1_in1k",
        "Train lab-to-monuseg/source_only.linknet/repeat0",
        "Train kirc-to-tnbc/nuseg_uda/repeat0",
    } <= jobs
