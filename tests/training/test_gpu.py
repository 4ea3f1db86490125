import random

import numpy as np
import pytest
import torch

from nuseg.errors import NusegError
from nuseg.models.devices import memory_advice
from nuseg.models.folder import load_model, save_model
from nuseg.models.model import Model
from nuseg.plan.config import load_config
from nuseg.plan.grid import Grid
from nuseg.specs.catalogue import catalogue
from nuseg.training.domain import Tile
from nuseg.training.loop import fit
from nuseg.training.trainer import Trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

TRAINED = [name for name, card in catalogue().items() if not card.trained_as]


@pytest.fixture
def exact(monkeypatch):
    monkeypatch.setenv("NUSEG_PRECISION", "float32")
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def losses(trainer, steps):
    return [{name: float(value) for name, value in trainer.step().items()} for _ in range(steps)]


@pytest.mark.parametrize("method", TRAINED)
def test_a_replayed_graph_trains_as_ordinary_steps_do(make_trainer, exact, method):
    recipe = {"steps": 20, "learning_rate": 1e-4, "settings": {"auxiliary_rate": 1e-5}}
    ordinary = make_trainer(method, "cuda", **recipe)
    ordinary._replayer.replayable = False
    expected = losses(ordinary, 20)
    replayed = make_trainer(method, "cuda", **recipe)
    found = losses(replayed, 20)

    assert replayed._replayer.replayable
    assert replayed._replayer._graphs
    for step, reference in zip(found, expected, strict=True):
        assert step == pytest.approx(reference, rel=0.01, abs=1e-4)


def test_the_gpu_gives_the_losses_of_the_cpu(make_trainer, exact):
    recipe = {"learning_rate": 1e-4, "settings": {"auxiliary_rate": 1e-5}}
    on_cpu, on_gpu = (losses(make_trainer("nuseg_uda", d, **recipe), 6) for d in ("cpu", "cuda"))
    for step, reference in zip(on_gpu, on_cpu, strict=True):
        assert step == pytest.approx(reference, rel=0.01, abs=1e-5)


@pytest.mark.parametrize("habit", [lambda batch: float(batch.progress), lambda _: random.random()])
def test_a_step_that_a_graph_would_freeze_is_not_replayed(make_trainer, habit):
    trainer = make_trainer("source_only", "cuda")
    calls = []
    trainer.method.after_step = lambda batch: calls.append(habit(batch))
    losses(trainer, 8)
    assert len(set(calls)) == 8


def test_a_stopped_run_resumes(make_trainer, exact, tmp_path, monkeypatch):
    monkeypatch.setenv("NUSEG_CHECKPOINT_SECONDS", "0")
    recipe = {"steps": 20, "learning_rate": 1e-4}
    unbroken = fit(make_trainer("stain_teacher", "cuda", **recipe), tmp_path / "unbroken")
    stopped = make_trainer("stain_teacher", "cuda", **recipe)
    step = stopped.step
    stopped.step = lambda: step() if stopped.steps_done < 12 else 1 / 0
    with pytest.raises(ZeroDivisionError):
        fit(stopped, tmp_path / "broken")
    resumed = fit(make_trainer("stain_teacher", "cuda", **recipe), tmp_path / "broken")

    assert resumed.earlier_seconds > 0
    assert resumed.history.rows[-1] == pytest.approx(unbroken.history.rows[-1], rel=0.01)


def test_a_model_trained_on_the_gpu_predicts_alike_on_the_cpu(make_trainer, tmp_path):
    trainer = make_trainer("source_only", "cuda", steps=60)
    losses(trainer, 60)
    model = Model(trainer.method.eval(), trainer.method.standardise_source, "source_only")
    save_model(tmp_path, model, trainer.training, {})
    images = (trainer.batch().source.rgb * 255).byte().permute(0, 2, 3, 1).cpu().numpy()
    on_gpu, on_cpu = (load_model(tmp_path, device).maps(images) for device in ("cuda", "cpu"))
    assert 0.05 < on_gpu.mean() < 0.5
    assert np.mean(on_gpu == on_cpu) > 0.998


def test_running_out_of_gpu_memory_names_the_settings(make_trainer):
    with (
        pytest.raises(NusegError, match="Lower `crop` or `batch`"),
        memory_advice(make_trainer("source_only").recipe),
    ):
        torch.empty(2**42, device="cuda")


def paper_trainings():
    grid = Grid(load_config({"recipe": "paper", "repeats": 1, "steps": 2}))
    runs = {run.name.split("/")[1]: run for run in grid.runs().values()}
    return [pytest.param(run, id=name) for name, run in runs.items()]


@pytest.mark.parametrize("run", paper_trainings())
def test_every_row_trains_at_the_papers_sizes(run):
    pixels = np.random.default_rng(0).integers(256, size=(512, 512, 3), dtype=np.uint8)
    labels = (pixels[..., 0] < 50).astype(np.int32)
    source = [Tile(pixels[:400, :400], labels[:400, :400])]
    target = [Tile(pixels, labels if run.labelled_pct else None), Tile(pixels[::-1])]
    trainer = Trainer(run.training, source, target, "cuda")
    assert all(np.isfinite(list(step.values())).all() for step in losses(trainer, 2))
    model = Model(trainer.method.eval(), trainer.method.standardise_target, run.training.method)
    assert model.maps(pixels[None]).shape[2:] == (512, 512)
