"""How to submit, watch and cancel a job on PBS, SGE and LSF. NUSEG_SCHEDULER chooses.

NUSEG_SUBMIT_OPTIONS adds a site's own, such as a queue. Runs on the login node's own Python.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import time
import uuid
from pathlib import Path

SCHEDULERS = ("pbs", "sge", "lsf")
LOGS = Path(".snakemake", "cluster_logs")
RECEIPTS = LOGS / "exit_status"
# Shared file systems show a node's files late.
LATENCY_SECONDS = 60


def scheduler():
    name = os.environ.get("NUSEG_SCHEDULER", "").lower()
    if name not in SCHEDULERS:
        sys.exit(f"Set NUSEG_SCHEDULER to one of {', '.join(SCHEDULERS)}.")
    return name


def submit(script):
    """Submit one of Snakemake's job scripts, and return the job's id."""
    RECEIPTS.mkdir(parents=True, exist_ok=True)
    receipt = RECEIPTS.resolve() / uuid.uuid4().hex
    # Comments stay on top, where schedulers look for their directives.
    head, body = re.match(r"((?:#[^\n]*\n|\n)*)(.*)", Path(script).read_text(), re.S).groups()
    record = f"code=$?; echo $code > {shlex.quote(str(receipt))}; exit $code"
    Path(script).write_text(f"{head}(\n{body}\n)\n{record}\n")
    job = _queue(script)
    (RECEIPTS / f"{job}.json").write_text(json.dumps({"receipt": str(receipt)}))
    return job


def _queue(script):
    job = json.loads(re.search(r"^# properties = (.*)$", Path(script).read_text(), re.M)[1])
    name, threads, asked = f"nuseg-{job['rule']}", job["threads"], job["resources"]
    memory, gpus = asked["mem_mb"], asked.get("gpu", 0)
    hours, minutes = divmod(asked.get("runtime", 60), 60)
    clock = f"{hours}:{minutes:02}"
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
        # Without -S, a queue may hand the script to csh.
        options = ["-terse", "-V", "-cwd", "-S", "/bin/sh", "-j", "y", "-o", logs]
        options += ["-l", limits, *slots]
        return _output(["qsub", "-N", name, *options, *extra, script]).strip()
    limits = ["-n", str(threads), "-W", clock, "-R", f"span[hosts=1] rusage[mem={memory}MB]"]
    options = ["-o", f"{logs}/%J.log", *limits, *(["-gpu", f"num={gpus}"] if gpus else [])]
    return re.search(r"<(\d+)>", _output(["bsub", "-J", name, *options, *extra, script]))[1]


def status(job):
    """running, success or failed. A scheduler that does not answer for a while fails no job."""
    if scheduler() == "lsf":
        answer = _answer(["bjobs", "-noheader", "-o", "stat", job]).strip()
        if answer in ("DONE", "EXIT"):
            return "success" if answer == "DONE" else "failed"
        gone = "is not found" in answer
    elif scheduler() == "sge":
        answer = _answer(["qstat", "-j", job])
        if "error reason" in answer:
            return "failed"
        gone = "do not exist" in answer
    else:
        answer = _answer(["qstat", "-f", job])
        gone = re.search(r"job_state = [CF]|Job has finished|Unknown Job Id", answer)
        if gone and (code := re.search(r"[Ee]xit_status = (-?\d+)", answer)):
            return "success" if code[1] == "0" else "failed"
    return _outcome(job) if gone else "running"


def _outcome(job):
    """Of a job that has left the queue, by the exit status that it wrote. Needs no accounting.

    A job that was killed, or whose node died, has written none.
    """
    file = RECEIPTS / f"{job}.json"
    if not file.exists():
        return "failed"
    record = json.loads(file.read_text())
    receipt = Path(record["receipt"])
    if receipt.exists() and (code := receipt.read_text().strip()):
        return "success" if code == "0" else "failed"
    left = record.setdefault("left_queue", time.time())
    file.write_text(json.dumps(record))
    return "running" if time.time() - left < LATENCY_SECONDS else "failed"


def cancel(jobs):
    subprocess.run(["bkill" if scheduler() == "lsf" else "qdel", *jobs], check=False)


def _output(command):
    return subprocess.check_output(command).decode()


def _answer(command):
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout.decode()
