"""Where and when jobs run. A recorder stands in for the training."""

import json
import shutil

import pytest

CONFIG = ["--config", "recipe=demo", "methods=[source_only]", "repeats=6"]
TRAINED = [f"results/demo/runs/demo_a/source_only/repeat{k}/trained" for k in range(6)]


def recorded(project):
    return [json.loads(file.read_text()) for file in project.path.glob("job-*.json")]


def most_at_once(jobs):
    return max(sum(j["start"] <= job["start"] < j["end"] for j in jobs) for job in jobs)


def test_local_gpus_are_all_used_and_none_twice(project):
    project.record_jobs_instead()
    project.add_command("nvidia-smi", "printf 'GPU 0: A\\nGPU 1: B\\nGPU 2: C\\n'")
    project.run(*TRAINED, "--cores", 6, *CONFIG, CUDA_VISIBLE_DEVICES="0,2")
    jobs = recorded(project)
    assert (len(jobs), most_at_once(jobs)) == (6, 2)
    assert len({job["env"]["NUSEG_GPU_LOCKS"] for job in jobs}) == 1


def test_local_jobs_lock_their_gpu_even_when_jobs_sets_the_limit(project):
    project.record_jobs_instead()
    project.run(TRAINED[0], "--cores", 2, "--jobs", 2, *CONFIG)
    assert recorded(project)[0]["env"]["NUSEG_GPU_LOCKS"]


def test_on_a_cpu_threads_add_up_to_the_cores(project):
    project.record_jobs_instead()
    project.run(*TRAINED[:4], "--cores", 6, *CONFIG, "resources={demo: {threads: 3, mem_mb: 9}}")
    jobs = recorded(project)
    assert {job["env"]["OMP_NUM_THREADS"] for job in jobs} == {"3"}
    assert most_at_once(jobs) == 2


def test_one_failure_stops_no_other_run(project):
    project.record_jobs_instead()
    (project.path / "fail-once").touch()
    output = project.run(*TRAINED[:3], "--cores", 1, *CONFIG, succeeds=False)
    assert "told to fail" in output
    assert sum((project.path / folder).exists() for folder in TRAINED) == 2


# Runs the job script at once, and has forgotten the job when it is asked about it.
SUBMIT = 'echo "$*" >> submitted; bash "${@: -1}" >> job-output 2>&1; echo "%s"'
SCHEDULERS = {
    "pbs": (
        {"qsub": SUBMIT % "$$.server", "qstat": 'echo "qstat: Unknown Job Id $2" >&2; exit 153'},
        "select=1:ncpus=2:mem={mem}mb:ngpus=1 -l walltime={clock}:00",
    ),
    "sge": (
        {"qsub": SUBMIT % "$$", "qstat": "echo Following jobs do not exist: >&2; exit 1"},
        "h_rt={clock}:00,mem_free={half}M,gpu=1 -pe smp 2",
    ),
    "lsf": (
        {"bsub": SUBMIT % "Job <$$> is submitted to queue <long>.", "bjobs": "echo DONE"},
        "-n 2 -W {clock} -R span[hosts=1] rusage[mem={mem}MB] -gpu num=1",
    ),
}


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_cluster_generic_submits_and_retries_with_more(project, scheduler):
    commands, request = SCHEDULERS[scheduler]
    for name, script in commands.items():
        project.add_command(name, script)
    project.record_jobs_instead()
    (project.path / "fail-once").touch()
    project.run(
        TRAINED[0],
        *("--profile", "workflow/profiles/cluster-generic"),
        *("--latency-wait", 1, "--seconds-between-status-checks", 1),
        *CONFIG,
        "resources={demo: {threads: 2, mem_mb: 1000, runtime: 45, gpu: 1}}",
        NUSEG_SCHEDULER=scheduler,
        NUSEG_SUBMIT_OPTIONS="-q long",
    )
    first, second = (project.path / "submitted").read_text().splitlines()
    assert request.format(mem=1000, half=500, clock="0:45") + " -q long" in first
    assert request.format(mem=2000, half=1000, clock="1:30") in second
    for job in recorded(project):
        assert job["env"]["OMP_NUM_THREADS"] == "2"
        assert "NUSEG_GPU_LOCKS" not in job["env"]


@pytest.mark.skipif(not shutil.which("rsync"), reason="Snakemake's fs storage needs rsync")
def test_training_leaves_this_machine_when_results_go_to_remote_storage(project, tmp_path):
    """As under the Kubernetes profile, with a folder for the bucket."""
    for name, script in SCHEDULERS["lsf"][0].items():
        project.add_command(name, script)
    project.record_jobs_instead()
    remote = [
        *("--profile", "workflow/profiles/cluster-generic", "--seconds-between-status-checks", 1),
        *("--default-storage-provider", "fs", "--default-storage-prefix", tmp_path),
        *("--shared-fs-usage", "software-deployment", *CONFIG[:-1]),
    ]
    project.run("--until", "train", *remote, NUSEG_SCHEDULER="lsf")
    assert "nuseg-train" in (project.path / "submitted").read_text()
    assert (tmp_path / TRAINED[0]).is_dir()

    training = "Train demo_a/source_only/repeat0"
    assert training not in project.planned(*remote)
    with (project.path / "baselines/source_only.py").open("a") as method:
        method.write("# edited\n")
    assert training in project.planned(*remote)
