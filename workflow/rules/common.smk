# The config, the machine, and the functions that the rules share.

import json
import os
import re
import sys
import time
import traceback
from functools import wraps

from snakemake.exceptions import IncompleteCheckpointException
from snakemake.io import IOFile
from snakemake.settings.types import DeploymentMethod

from nuseg.errors import NusegError
from nuseg.support.atomic import write_text
from nuseg.support.locations import BUNDLED
from nuseg.plan.config import load_config, paired_datasets
from nuseg.plan.documents import read_yaml
from nuseg.plan.grid import Grid
from nuseg.plan.jobs import Jobs, shell_functions
from nuseg.specs.layout import RunFolder
from nuseg.plan.machine import Request, gpu_locks, this_machine
from nuseg.plan.overlaps import require_apart, require_inputs_apart
from nuseg.plan.slide_jobs import SlideJobs
from nuseg.specs.code_files import code_digest, imported_files


def plainly(function):
    """Show a mistake of the user's as its message alone, where Snakemake would add a traceback."""

    @wraps(function)
    def call(*arguments):
        try:
            return function(*arguments)
        except NusegError as error:
            sys.exit(f"Error: {error}")
        except IncompleteCheckpointException:
            raise
        except Exception:
            # Snakemake would drop the job in silence, and take its old outputs for current.
            sys.exit(traceback.format_exc())

    return call


@plainly
def plan():
    # Snakemake has merged any --configfile into `config`, but lets a key given twice pass.
    for file in workflow.overwrite_configfiles:
        read_yaml(Path(file))
    grid = Grid(load_config(config))
    if not workflow.remote_exec:
        require_apart(grid)
    return Jobs(grid)


def local_machine():
    """This machine, whose memory and GPUs then limit the jobs, or None if --jobs limits them."""
    if workflow.remote_exec or workflow.resource_settings.nodes is not None:
        return None
    machine = this_machine(workflow.resource_settings.cores or 1, IN_CONDA)
    for name, amount in {"mem_mb": machine.mem_mb, "gpu": machine.gpus}.items():
        if amount and name not in workflow.global_resources:
            workflow.register_resource(name, amount)
    return machine


def define_nuseg_in_shell():
    """Not a parameter of the rules, since then moving the checkout would retrain everything."""
    functions = shell_functions("python" if IN_CONDA else sys.executable)
    # The prefix goes through Snakemake's formatting.
    shell.prefix("set -euo pipefail; " + functions.replace("{", "{{").replace("}", "}}"))


@plainly
def code_of(module):
    """A parameter that reruns a job when its code changes. As inputs, files count by their age."""
    return code_digest(imported_files([module]))


def redo_if(output, is_stale):
    """An input that is newer than `output` only if `is_stale(whether Snakemake wrote it)`.

    Snakemake takes as current what it has no record of, such as a run that `nuseg cell` made.
    """
    if REMOTE_STORAGE:
        return []
    recorded = workflow.persistence.metadata(IOFile(str(output))) is not None
    stale = output.exists() and is_stale(recorded)
    return str(PLANNED) if stale else ancient(str(PLANNED))


@plainly
def training_trigger(wildcards):
    def is_stale(recorded):
        # Snakemake's own record of the code stands, so that `--touch` can accept an edit.
        return bool(set(JOBS.differences(run_of(wildcards))) - ({"code"} if recorded else set()))

    return redo_if(LAYOUT.run(run_of(wildcards)).trained, is_stale)


@plainly
def scoring_trigger(wildcards):
    return redo_if(LAYOUT.run(run_of(wildcards)).validation_scores, lambda recorded: not recorded)


def any_of(names):
    return "|".join(map(re.escape, names)) or "(?!)"


def run_of(wildcards):
    return JOBS.run(wildcards.run)


def spec_of(wildcards):
    return run_of(wildcards).to_json()


def datasets_of(wildcards):
    return [LAYOUT.dataset(name) for name in run_of(wildcards).datasets]


def runs_of(method):
    """The wildcard constraint that gives an outside program's rule its own runs."""
    return any_of(name for name, run in JOBS.runs.items() if run.training.method == method)


def given_to(run):
    """The user's own files among the inputs of an outside program's rules."""
    file = GRID.cards[JOBS.runs[run].training.method].file
    rules_in_file = [rule for rule in workflow.rules if Path(rule.snakefile) == file]
    inputs = [
        name
        for rule in rules_in_file
        if rule.wildcard_names <= {"run"}
        for name in rule.expand_input({"run": run})[0]
    ]
    return [Path(name) for name in inputs if not any(r.is_producer(name) for r in workflow.rules)]


def root_of(wildcards, output):
    """results/<recipe> as a run's job sees it, which remote storage moves."""
    return str(output[0]).rpartition(f"{os.sep}runs{os.sep}{wildcards.run}")[0]


def results_of(runs):
    """What reporting waits for. From remote storage, all else that it reads must be fetched too."""
    folders = [LAYOUT.run(run) for run in runs.values()]
    files = [file for folder in folders for file in (folder.scores, folder.validation_scores)]
    if REMOTE_STORAGE:
        files += [folder.trained for folder in folders]
        files += {LAYOUT.dataset(name): None for pair in GRID.directions() for name in pair}
    return files


@plainly
def trials_so_far(wildcards):
    """The report shows whatever `tune` last wrote. As inputs, these would run the trials."""
    return JOBS.content([LAYOUT.trials, LAYOUT.choices])


def table_files(table):
    return [LAYOUT.root / "tables" / f"{table}.{kind}" for kind in ("csv", "md", "tex")]


def study_of(wildcards, output):
    """The config for reporting, less the keys that change no table."""
    study = {k: v for k, v in GRID.config.items() if k not in ("resources", "slides")}
    results = str(output[0]).rpartition(f"{os.sep}{GRID.recipe_name}{os.sep}")[0]
    return json.dumps(study | {"results": results or "."})


@plainly
def slide_marks(wildcards):
    SLIDES.require_settings()
    checkpoints.list_slides.get()
    return [SLIDES.marks / "slides" / f"{slide}.done" for slide in SLIDES.listed()]


def slide_of(wildcards):
    return SLIDES.listed()[wildcards.slide]


JOBS = plan()
GRID, LAYOUT = JOBS.grid, JOBS.grid.layout
SLIDES = SlideJobs(GRID.config["slides"])
REMOTE_STORAGE = workflow.storage_settings.default_storage_provider is not None
ENVIRONMENT = str(BUNDLED / "environment.yml")
LOGS = LAYOUT.root / "logs"
RUN = RunFolder(LAYOUT.root / "runs" / "{run}")
OUTSIDE_RUNS = [name for name, run in JOBS.runs.items() if GRID.cards[run.training.method].outside]

IN_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
MACHINE = local_machine()
TRAINING = JOBS.training_request.on(MACHINE)
PREDICTING = SLIDES.request.on(MACHINE)
LIGHT = Request()

PLANNED = Path(".snakemake", "nuseg-planned")
if not workflow.remote_exec:
    write_text(PLANNED, f"{time.time_ns()}\n")

define_nuseg_in_shell()


# Only now is the executor known. A scheduler hands out GPUs itself.
onstart:
    if workflow.local_exec:
        os.environ.setdefault("NUSEG_GPU_LOCKS", str(gpu_locks()))
