import csv
import shutil
from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

from nuseg.cli.main import app
from nuseg.data.sets.demo import generate
from nuseg.errors import NusegError
from nuseg.plan import slide_jobs
from nuseg.plan.slide_jobs import SlideJobs

MODEL = Path(__file__).parents[1] / "training/stored/format1_unet"


@pytest.fixture
def jobs_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for case, (tissue, _) in zip("AB", generate("demo_a"), strict=False):
        Path("cases", case).mkdir(parents=True)
        Image.fromarray(tissue).save(f"cases/{case}/HE.png")
    settings = {"inputs": "cases", "out": "nuclei", "mpp": 0.25, "resources": {}}
    return lambda model: SlideJobs(settings | {"model": str(model)})


@pytest.mark.slow
def test_a_slide_keeps_its_case_in_a_job_of_its_own(jobs_for):
    for case in "AB":
        arguments = jobs_for(MODEL).arguments_for(f"cases/{case}/HE.png")
        CliRunner().invoke(app, ["predict", *arguments], catch_exceptions=False)
    with Path("nuclei/summary.csv").open(encoding="utf-8-sig") as summary:
        assert [row["case"] for row in csv.DictReader(summary)] == ["A", "B"]


def test_general_is_the_ready_made_model_and_a_new_one_predicts_again(jobs_for, monkeypatch):
    monkeypatch.setattr(slide_jobs, "PACKAGE", Path("package"))
    shipped = shutil.copytree(MODEL, Path("package/models/general"))
    before = jobs_for("general").state()
    (shipped / "weights.safetensors").write_bytes(b"newer")
    assert jobs_for("general").state() != before
    with pytest.raises(NusegError, match="generic does not exist"):
        jobs_for("generic").state()
