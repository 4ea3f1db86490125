import csv
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
SHIPPED = ["nuseg", "baselines", "workflow", "config.yaml", "environment.yml"]

# Stands in for every job, so that a test of the scheduling alone takes no training.
RECORDER = """
import json, os, sys
from pathlib import Path

words = sys.argv[1:]
option = lambda name: words[words.index(name) + 1]
if words[0] == "fetch":
    Path(option("--out")).mkdir(parents=True)
else:
    name = json.loads(option("--spec"))["name"]
    job = {"name": name, "env": dict(os.environ)}
    Path(f"job-{os.getpid()}.json").write_text(json.dumps(job))
    if Path("fail-once").exists():
        Path("fail-once").unlink()
        sys.exit("told to fail")
    Path(option("--root"), "runs", name, "trained").mkdir(parents=True)
"""


class Project:
    """A copy of the checkout, which a test may edit and run in."""

    def __init__(self, path):
        self.path = path
        self.results = path / "results" / "demo"
        self.env = {"NUSEG_CACHE": str(path / ".cache"), "CUDA_VISIBLE_DEVICES": ""}
        for name in SHIPPED:
            self.copy(name, name)

    def copy(self, name, to):
        if (CHECKOUT / name).is_dir():
            litter = shutil.ignore_patterns("__pycache__")
            shutil.copytree(CHECKOUT / name, self.path / to, ignore=litter, dirs_exist_ok=True)
        else:
            shutil.copy(CHECKOUT / name, self.path / to)

    def record_jobs_instead(self):
        (self.path / "nuseg" / "__main__.py").write_text(RECORDER)

    def add_command(self, name, script):
        file = self.path / "bin" / name
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"#!/bin/bash\n{script}\n")
        file.chmod(0o755)

    def start(self, *arguments, **env):
        folders = [self.path / "bin", Path(sys.executable).parent, os.environ["PATH"]]
        return subprocess.Popen(
            [sys.executable, "-m", "snakemake", *map(str, arguments)],
            cwd=self.path,
            env=os.environ | self.env | {"PATH": os.pathsep.join(map(str, folders))} | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, *arguments, succeeds=True, **env):
        with self.start(*arguments, **env) as snakemake:
            try:
                output = snakemake.communicate(timeout=600)[0]
            finally:
                snakemake.terminate()
        assert (snakemake.returncode == 0) == succeeds, output
        return output

    def wait_for_checkpoint(self, snakemake):
        deadline = time.monotonic() + 180
        while not list(self.results.glob("runs/*/*/*/resume/*/checkpoint.safetensors")):
            assert snakemake.poll() is None, snakemake.stdout.read()
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def planned(self, *arguments):
        """What a dry run would do: each job's message, such as "Train demo_a/fda/repeat0"."""
        output = self.run("--dry-run", *arguments)
        return set(re.findall(r"^Job \d+: (.*)$", output, re.MULTILINE))

    def rows(self, name):
        with (self.results / name).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))


@pytest.fixture(scope="session")
def new_project(tmp_path_factory):
    return lambda name="project": Project(tmp_path_factory.mktemp(name))


@pytest.fixture
def project(new_project):
    return new_project()


def pytest_itemcollected(item):
    item.add_marker("slow")
