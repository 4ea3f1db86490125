"""The SLURM profile on a real cluster."""

import os
import shutil
import socket
import subprocess

import pytest

RUN = "demo_a-to-demo_b/source_only/repeat0"
TABLE = ["table1", "--config", "recipe=demo", "methods=[source_only]", "steps=400"]
ON_GPU = "resources={demo: {gpu: 1}}"
# A test cluster has no accounting, and need not be spared frequent questions.
PROFILE = [
    *("--profile", "workflow/profiles/slurm"),
    *("--slurm-status-command", "squeue"),
    *("--slurm-init-seconds-before-status-checks", 2),
    *("--seconds-between-status-checks", 1),
]


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.split()


@pytest.fixture(autouse=True)
def cluster():
    if os.environ.get("NUSEG_TEST_SLURM"):
        return
    configured = shutil.which("sinfo") and os.access("/etc/slurm/slurm.conf", os.R_OK)
    if not configured:
        pytest.skip("there is no SLURM cluster here")
    if slurm("sinfo", "-ho", "%o") not in (["127.0.0.1"], ["localhost"], [socket.gethostname()]):
        pytest.skip("SLURM is not this machine alone; NUSEG_TEST_SLURM=1 submits to it anyway")


def test_a_cancelled_job_resumes_and_scores_as_a_local_run(new_project):
    local, remote = new_project("local"), new_project("slurm")
    local.run("--cores", 1, *TABLE)

    with remote.start(*PROFILE, *TABLE, ON_GPU, NUSEG_CHECKPOINT_SECONDS="0") as snakemake:
        try:
            remote.wait_for_checkpoint(snakemake)
            (cancelled,) = jobs_in(remote, "running")
            slurm("scancel", cancelled)
            output = snakemake.communicate(timeout=400)[0]
        finally:
            snakemake.terminate()
    assert snakemake.returncode == 0, output

    assert "Resuming after step" in (remote.results / f"logs/train/{RUN}.log").read_text()
    assert remote.rows("scores.csv") == local.rows("scores.csv")
    (weights,) = local.results.glob(f"runs/{RUN}/trained/model/*.safetensors")
    assert weights.read_bytes() == (remote.path / weights.relative_to(local.path)).read_bytes()
    first, retry, _ = (slurm("scontrol", "show", "job", job) for job in jobs_in(remote, "all"))
    assert {"JobState=CANCELLED", "MinMemoryNode=2000M", "TimeLimit=00:15:00"} <= set(first)
    assert {"JobState=COMPLETED", "MinMemoryNode=4000M", "TimeLimit=00:30:00"} <= set(retry)
    assert any(word.startswith("TresPerJob=") and "gpu" in word for word in retry)


def jobs_in(project, state):
    """The ids of this project's jobs, and no one else's, oldest first."""
    jobs = [line.split(":", 1) for line in slurm("squeue", "--me", "-ht", state, "-o", "%i:%Z")]
    return sorted((job for job, folder in jobs if folder == str(project.path)), key=int)
