"""How to submit, watch and cancel a job on PBS, SGE and LSF. NUSEG_SCHEDULER chooses.

NUSEG_SUBMIT_OPTIONS adds a site's own, such as a queue. Runs on the login node's own Python.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

SCHEDULERS = ("pbs", "sge", "lsf")
LOGS = Path(".snakemake", "cluster_logs")


def scheduler():
    name = os.environ.get("NUSEG_SCHEDULER", "").lower()
    if name not in SCHEDULERS:
        sys.exit(f"Set NUSEG_SCHEDULER to one of {', '.join(SCHEDULERS)}.")
    return name


def submit(script):
    """Submit one of Snakemake's job scripts, and return the job's id."""
    job = json.loads(re.search(r"^# properties = (.*)$", Path(script).read_text(), re.M)[1])
    name, threads, asked = f"nuseg-{job['rule']}", job["threads"], job["resources"]
    memory, gpus = asked["mem_mb"], asked.get("gpu", 0)
    hours, minutes = divmod(asked.get("runtime", 60), 60)
    clock = f"{hours}:{minutes:02}"
    LOGS.mkdir(parents=True, exist_ok=True)
    logs = str(LOGS.resolve())
    extra = shlex.split(os.environ.get("NUSEG_SUBMIT_OPTIONS", ""))

    if scheduler() == "pbs":
        chunk = f"select=1:ncpus={threads}:mem={memory}mb" + (f":ngpus={gpus}" if gpus else "")
        options = ["-V", "-j", "oe", "-o", logs, "-l", chunk, "-l", f"walltime={clock}:00"]
        return _output(["qsub", "-N", name, *options, *extra, script]).strip()
    if scheduler() == "sge":
        # SGE counts memory per slot. h_vmem would count the address space that CUDA reserves.
        limits = f"h_rt={clock}:00,mem_free={-(-memory // threads)}M"
        limits += f",gpu={gpus}" if gpus else ""
        slots = ["-pe", "smp", str(threads)] if threads > 1 else []
        options = ["-terse", "-V", "-cwd", "-j", "y", "-o", logs, "-l", limits, *slots]
        return _output(["qsub", "-N", name, *options, *extra, script]).strip()
    limits = ["-n", str(threads), "-W", clock, "-R", f"span[hosts=1] rusage[mem={memory}MB]"]
    options = ["-o", f"{logs}/%J.log", *limits, *(["-gpu", f"num={gpus}"] if gpus else [])]
    return re.search(r"<(\d+)>", _output(["bsub", "-J", name, *options, *extra, script]))[1]


def status(job):
    """running, success or failed.

    A job that has left the queue counts as a success: Snakemake then looks for its outputs, which
    are written atomically, and fails the job if they are missing. No accounting is needed.
    """
    if scheduler() == "lsf":
        answer = _answer(["bjobs", "-noheader", "-o", "stat", job])
        if answer.strip() == "EXIT":
            return "failed"
        gone = answer.strip() == "DONE" or "is not found" in answer
    elif scheduler() == "sge":
        answer = _answer(["qstat", "-j", job])
        if "error reason" in answer:
            return "failed"
        gone = "do not exist" in answer
    else:
        answer = _answer(["qstat", "-f", job])
        gone = re.search(r"job_state = [CF]|Job has finished|Unknown Job Id", answer)
    # So a scheduler that does not answer for a while fails no job.
    return "success" if gone else "running"


def cancel(jobs):
    subprocess.run(["bkill" if scheduler() == "lsf" else "qdel", *jobs], check=False)


def _output(command):
    return subprocess.check_output(command).decode()


def _answer(command):
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout.decode()
