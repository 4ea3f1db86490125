"""The installed package, away from any checkout."""

import csv
import os
import site
import subprocess
import sys
import sysconfig
import venv
import zipfile

import pytest

from nuseg import NusegError, reproduce
from nuseg.commands.reproduction import snakemake_command
from nuseg.support.locations import BUNDLED

OWN_BASELINE = """
from .source_only import SourceOnly

class Mine(SourceOnly):
    label = "My own"
    group = "modern"
"""


def call(*command, cwd, **env):
    env = os.environ | {"CUDA_VISIBLE_DEVICES": ""} | env
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def checkout(new_project):
    project = new_project("checkout")
    for name in ("pyproject.toml", "LICENSE", "README.md", ".gitignore"):
        if (BUNDLED / name).exists():
            project.copy(name, name)
    return project.path


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    """Built by way of the source archive, so that both are shown to be complete."""
    out = tmp_path_factory.mktemp("dist")
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", out, cwd=checkout)
    return next(out.glob("*.whl"))


@pytest.fixture
def repository(checkout):
    call("git", "init", cwd=checkout)
    call("git", "add", ".", cwd=checkout)
    author = ["-c", "user.name=nuseg", "-c", "user.email=nuseg@example.org"]
    call("git", *author, "commit", "--no-gpg-sign", "--message", "Test", cwd=checkout)
    return f"git+{checkout.as_uri()}"


def test_the_wheel_holds_one_package_and_all_of_its_files(checkout, wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {"nuseg"}
    for folder, place in [
        ("nuseg", ""),
        *((f, "nuseg/bundled/") for f in ("baselines", "workflow")),
    ]:
        files = (file for file in (checkout / folder).rglob("*") if file.is_file())
        assert {f"{place}{file.relative_to(checkout)}" for file in files} <= set(names)


@pytest.mark.parametrize("package", ["wheel", "repository"])
def test_reproduce_runs_in_a_folder_of_ones_own(request, package, tmp_path):
    # The dependencies are borrowed from this environment, which saves gigabytes.
    environment, folder = tmp_path / "environment", tmp_path / "study"
    venv.create(environment, symlinks=True)
    packages = sysconfig.get_path("purelib", vars={"base": environment})
    (environment / packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    install = ["install", "--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    python = environment / "bin/python"
    call(python, "-m", "pip", *install, request.getfixturevalue(package), cwd=tmp_path)

    (folder / "baselines").mkdir(parents=True)
    (folder / "baselines/mine.py").write_text(OWN_BASELINE)
    (folder / "config.yaml").write_text("steps: 2\nmethods: [mine]\nresults: out\n")
    arguments = ["table1", "--cores", "all", "--config", "recipe=demo"]
    nuseg = environment / "bin/nuseg"
    call(nuseg, "reproduce", *arguments, cwd=folder, NUSEG_CACHE=str(tmp_path / "cache"))

    with (folder / "out/demo/scores.csv").open() as scores:
        assert {row["method"] for row in csv.DictReader(scores)} == {"mine"}
    assert "My own" in (folder / "out/demo/tables/table1.md").read_text()
    (imported,) = folder.glob(".snakemake/nuseg/*/*")
    assert imported.resolve() == (environment / packages / "nuseg").resolve()
    assert os.access(imported / "bundled/workflow/profiles/cluster-generic/submit.py", os.X_OK)


def test_a_bundled_profile_is_found_unless_the_folder_has_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    profile = "workflow/profiles/slurm"
    assert snakemake_command("--profile", profile)[-1] == str(BUNDLED / profile)
    assert snakemake_command(f"--profile={profile}")[-1] == f"--profile={BUNDLED / profile}"
    (tmp_path / profile).mkdir(parents=True)
    assert snakemake_command("--profile", profile)[-1] == profile


def test_the_python_function_raises_when_the_workflow_fails(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(NusegError, match="workflow failed"):
        reproduce("--dry-run", "--config", "recipe=quick")
    assert "Unknown recipe 'quick'" in capfd.readouterr().err
