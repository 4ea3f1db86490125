"""Where and when jobs run. A recorder stands in for the training."""

import json
import re
import shutil

import pytest
import yaml
from PIL import Image

CONFIG = ["--config", "recipe=demo", "methods=[source_only]", "repeats=6"]
TRAINED = [f"results/demo/runs/demo_a-to-demo_b/source_only/repeat{k}/trained" for k in range(6)]


def recorded(project):
    return [json.loads(file.read_text()) for file in project.path.glob("job-*.json")]


def most_at_once(output):
    """All trainings become ready together, and Snakemake then starts as many as it may."""
    return max(map(int, re.findall(r"^Execute (\d+) jobs", output, re.MULTILINE)))


def add_gpus(project, driver):
    answers = {"--list-gpus": "GPU %s: A100", "*driver_version": f"{driver}%.0s", "*": "8.0%.0s"}
    cases = " ".join(f"{asked}) printf '{line}\\n' 0 1 2;;" for asked, line in answers.items())
    project.add_command("nvidia-smi", f"case $1 in {cases} esac")


def test_local_gpus_are_all_used_and_none_twice(project):
    project.record_jobs_instead()
    add_gpus(project, driver="580.65.06")
    output = project.run(*TRAINED[:3], "--cores", 6, *CONFIG, CUDA_VISIBLE_DEVICES="0,2")
    jobs = recorded(project)
    assert (len(jobs), most_at_once(output)) == (3, 2)
    assert len({job["env"]["NUSEG_GPU_LOCKS"] for job in jobs}) == 1


def test_local_jobs_lock_their_gpu_even_when_jobs_sets_the_limit(project):
    project.record_jobs_instead()
    project.run(TRAINED[0], "--cores", 2, "--jobs", 2, *CONFIG)
    assert recorded(project)[0]["env"]["NUSEG_GPU_LOCKS"]


def test_threads_add_up_to_the_cores_beside_gpus_whose_driver_is_too_old(project):
    project.record_jobs_instead()
    add_gpus(project, driver="470.82")
    resources = "resources={demo: {threads: 3, mem_mb: 9}}"
    output = project.run(*TRAINED[:3], "--cores", 6, *CONFIG, resources, CUDA_VISIBLE_DEVICES="0")
    assert "Not using the GPU A100" in output
    jobs = recorded(project)
    assert {job["env"]["OMP_NUM_THREADS"] for job in jobs} == {"3"}
    assert most_at_once(output) == 2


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


@pytest.mark.parametrize("verdict", ["forgotten", "success"])
def test_a_slide_whose_job_failed_is_not_done_whatever_the_scheduler_says(project, verdict):
    project.add_command("qsub", SUBMIT % "$$.server")
    wrong = "printf 'job_state = F\\nExit_status = 0\\n'"
    project.add_command("qstat", wrong if verdict == "success" else SCHEDULERS["pbs"][0]["qstat"])
    (project.path / "nuseg/__main__.py").write_text("raise SystemExit('cannot predict')")
    (project.path / "model").mkdir()
    (project.path / "tissue").mkdir()
    Image.new("RGB", (64, 64), "pink").save(project.path / "tissue/a.png")
    project.run(
        "slides",
        *("--profile", "workflow/profiles/cluster-generic", "--retries", 0),
        *("--latency-wait", 1, "--seconds-between-status-checks", 1),
        *("--config", "slides={model: model, inputs: tissue, out: nuclei}"),
        NUSEG_SCHEDULER="pbs",
        succeeds=False,
    )
    assert "nuseg-predict_slide" in (project.path / "submitted").read_text()
    assert not list(project.path.glob("nuclei/**/*.done"))


def test_kubernetes_jobs_ask_for_a_limit_beside_their_gpu(project):
    """The plugin sets limits only if the resource `scale` is false, and `disk_mb` is one too."""
    project.record_jobs_instead()
    project.add_command("submit", 'cp "$1" job-script; exit 1')
    profile = yaml.safe_load(
        (project.path / "workflow/profiles/kubernetes/config.yaml").read_text()
    )
    stand_in = {"executor": "cluster-generic", "cluster-generic-submit-cmd": "submit", "jobs": 1}
    stand_in["default-resources"] = profile["default-resources"]
    (project.path / "pods").mkdir()
    (project.path / "pods/config.yaml").write_text(yaml.safe_dump(stand_in))
    on_gpu = "resources={demo: {gpu: 1}}"
    project.run(TRAINED[0], "--profile", "pods", *CONFIG, on_gpu, succeeds=False)
    properties = re.search("# properties = (.*)", (project.path / "job-script").read_text())[1]
    asked = json.loads(properties)["resources"]
    assert (asked["gpu"], asked["gpu_manufacturer"], asked["scale"]) == (1, "nvidia", 0)
    assert asked["disk_mb"] > 10_000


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

    training = "Train demo_a-to-demo_b/source_only/repeat0"
    assert training not in project.planned(*remote)
    with (project.path / "baselines/source_only.py").open("a") as method:
        method.write("EDITED = True\n")
    assert training in project.planned(*remote)
