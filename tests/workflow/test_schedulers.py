"""What the cluster-generic profile makes of a job that has left the queue."""

import os
import runpy
import time
from pathlib import Path

import pytest

SCHEDULERS = Path(__file__).parents[2] / "workflow/profiles/cluster-generic/schedulers.py"
FORGOTTEN = [
    ("pbs", "qstat: Unknown Job Id 7.server"),
    ("pbs", "qstat: 7.server Job has finished, use -x or -H to obtain historical job information"),
    ("sge", "Following jobs do not exist:"),
    ("lsf", "Job <7> is not found"),
]


@pytest.fixture
def submit(tmp_path, monkeypatch):
    """Runs a job at once, and returns a function for its status under the scheduler's `answer`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    profile = runpy.run_path(str(SCHEDULERS))

    def run(scheduler, answer, work):
        monkeypatch.setenv("NUSEG_SCHEDULER", scheduler)
        started = 'sh "${@: -1}" >&2; echo '
        commands = {"qsub": f"{started} 7", "bsub": f"{started} 'Job <7>'"}
        commands |= dict.fromkeys(["qstat", "bjobs"], f"echo '{answer}'")
        for name, script in commands.items():
            Path(name).write_text(f"#!/bin/bash\n{script}\n")
            Path(name).chmod(0o755)
        properties = '{"rule": "train", "threads": 1, "resources": {"mem_mb": 9}}'
        Path("job").write_text(
            f"#!/bin/sh\n# properties = {properties}\n{work} && exit 0 || exit 1"
        )
        job = profile["submit"]("job")
        return lambda: profile["status"](job)

    return run


@pytest.mark.parametrize(("scheduler", "answer"), FORGOTTEN)
def test_the_jobs_own_exit_status_decides_even_if_its_id_was_used_before(submit, scheduler, answer):
    assert submit(scheduler, answer, "true")() == "success"
    assert submit(scheduler, answer, "false")() == "failed"


@pytest.mark.parametrize(("scheduler", "answer"), FORGOTTEN)
def test_a_killed_job_fails_once_its_files_had_time_to_show(submit, monkeypatch, scheduler, answer):
    status = submit(scheduler, answer, "kill -9 $$")
    assert status() == "running"
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    assert status() == "failed"


@pytest.mark.parametrize(
    ("scheduler", "answer", "expected"),
    [
        ("pbs", "job_state = F\nExit_status = -29", "failed"),
        ("pbs", "job_state = C\nexit_status = 271", "failed"),
        ("pbs", "job_state = R", "running"),
        ("pbs", "qstat: cannot connect to server", "running"),
        ("sge", "error reason 1: cannot chdir", "failed"),
        ("lsf", "EXIT", "failed"),
    ],
)
def test_what_the_scheduler_still_knows_comes_first(submit, scheduler, answer, expected):
    assert submit(scheduler, answer, "true")() == expected
