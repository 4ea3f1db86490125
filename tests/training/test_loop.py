import errno
import logging
import multiprocessing
import os
import random
import signal
import time
from pathlib import Path

import pytest
import torch

from nuseg.errors import NusegError
from nuseg.models.devices import free_gpu, memory_advice, work_clock
from nuseg.plan.config import load_config
from nuseg.training import checkpoints
from nuseg.training.loop import fit

BRIEF = {"steps": 8, "batch": 2, "crop": 32}


@pytest.fixture(autouse=True)
def checkpoint_every_step(monkeypatch):
    monkeypatch.setenv("NUSEG_CHECKPOINT_SECONDS", "0")


def stop_after(steps, trainer, folder):
    step = trainer.step
    trainer.step = lambda: step() if trainer.steps_done < steps else 1 / 0
    with pytest.raises(ZeroDivisionError):
        fit(trainer, folder)


def result(trainer, folder):
    """Everything that a finished training leaves, in a form that compares exactly."""
    outcome = fit(trainer, folder)
    state = {name: value.numpy().tobytes() for name, value in trainer.method.state_dict().items()}
    return state, outcome.history.rows, [path.read_bytes() for path in outcome.snapshots.values()]


@pytest.mark.parametrize("method", ["stain_teacher", "nuseg_uda", "mani", "endouda", "unimatch"])
def test_a_resumed_run_ends_as_an_unbroken_one(make_trainer, tmp_path, method):
    stop_after(5, make_trainer(method, **BRIEF), tmp_path / "broken")
    resumed = make_trainer(method, **BRIEF)
    step, taken = resumed.step, []
    resumed.step = lambda: taken.append(resumed.steps_done) or step()
    found = result(resumed, tmp_path / "broken")
    assert taken == [5, 6, 7]
    assert found == result(make_trainer(method, **BRIEF), tmp_path / "unbroken")


@pytest.fixture
def one_thread():
    """A forked process cannot use its parent's pool of threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def wait_for(counter, values, process):
    while counter.value not in values:
        assert process.is_alive()
        time.sleep(0.0002)


@pytest.mark.skipif(torch.cuda.is_available(), reason="autograd cannot be forked beside a GPU")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["nuseg_uda", "stain_teacher"])
def test_twenty_kills_lose_nothing(make_trainer, tmp_path, one_thread, method):
    recipe = {"steps": 40, "batch": 2, "crop": 32, "snapshots": 8}
    expected = result(make_trainer(method, **recipe), tmp_path / "unbroken")
    folder, moments = tmp_path / "killed", random.Random(0)
    done = multiprocessing.RawValue("i", 0)

    def train(last):
        """Never far past `last`, however late the kill comes."""
        trainer = make_trainer(method, **recipe)
        step, fsync = trainer.step, os.fsync

        def watched_step():
            time.sleep(60 * (trainer.steps_done > last))
            terms = step()
            done.value = trainer.steps_done
            return terms

        def stalled_write(file):
            if trainer.steps_done == last:
                os.ftruncate(file, os.fstat(file).st_size // 2)
                done.value = -1
                time.sleep(60)
            fsync(file)

        trainer.step = watched_step
        if last % 4 == 0:
            os.fsync = stalled_write
        fit(trainer, folder)

    for last in range(2, 42, 2):
        done.value = 0
        process = multiprocessing.get_context("fork").Process(target=train, args=(last,))
        process.start()
        wait_for(done, (-1,) if last % 4 == 0 else (last, last + 1), process)
        time.sleep(moments.uniform(0, 0.03))
        os.kill(process.pid, signal.SIGKILL)
        process.join()

    assert len(list(folder.glob("*/.draft-*"))) >= 10
    resumed = make_trainer(method, **recipe)
    step, taken = resumed.step, []
    resumed.step = lambda: taken.append(resumed.steps_done) or step()
    assert result(resumed, folder) == expected
    assert taken == [39]


@pytest.mark.parametrize(
    "change",
    [{"seed": 1}, {"data_seed": 2}, {"learning_rate": 0.02}, {"settings": {"warm_up": 0.5}}],
    ids=lambda change: next(iter(change)),
)
def test_the_state_of_other_settings_or_data_is_not_resumed(make_trainer, tmp_path, change):
    stop_after(5, make_trainer("stain_teacher", **BRIEF), tmp_path)
    assert fit(make_trainer("stain_teacher", **BRIEF, **change), tmp_path).earlier_seconds == 0


def test_the_state_of_other_code_is_not_resumed(make_trainer, tmp_path, monkeypatch):
    code = tmp_path / "method.py"
    monkeypatch.setattr(checkpoints, "training_code", lambda training: [code])
    code.write_text("before")
    stop_after(5, make_trainer("source_only", **BRIEF), tmp_path)
    assert fit(make_trainer("source_only", **BRIEF), tmp_path).earlier_seconds > 0
    code.write_text("after")
    assert fit(make_trainer("source_only", **BRIEF), tmp_path).earlier_seconds == 0


@pytest.mark.parametrize("name", ["checkpoint", "snapshot-4"])
def test_a_truncated_file_is_named_and_training_starts_again(make_trainer, tmp_path, caplog, name):
    stop_after(5, make_trainer("source_only", **BRIEF), tmp_path / "cut")
    (file,) = tmp_path.glob(f"cut/*/{name}.safetensors")
    file.write_bytes(file.read_bytes()[:-100])
    with caplog.at_level(logging.WARNING):
        found = result(make_trainer("source_only", **BRIEF), tmp_path / "cut")
    assert f"{file} is missing, cut short or damaged" in caplog.text
    assert found == result(make_trainer("source_only", **BRIEF), tmp_path / "whole")


def test_a_full_disk_is_named_and_spares_the_last_checkpoint(make_trainer, tmp_path, monkeypatch):
    stop_after(5, make_trainer("source_only", **BRIEF), tmp_path)
    before = {file: file.read_bytes() for file in tmp_path.glob("*/*")}

    def fill_up(path, content, write=Path.write_bytes):
        write(path, content[:100])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(NusegError, match=r"checkpoint.safetensors: No space left"):
        fit(make_trainer("source_only", **BRIEF), tmp_path)
    assert {file: file.read_bytes() for file in tmp_path.glob("*/*")} == before


def test_a_loss_that_is_not_finite_is_named_with_its_step(make_trainer, tmp_path, monkeypatch):
    monkeypatch.setenv("NUSEG_CHECKPOINT_SECONDS", "1000")
    trainer = make_trainer("nuseg_uda", **BRIEF)

    def spoil(batch):
        if trainer.steps_done == 1:
            trainer.method.cluster_weight = float("inf")

    trainer.method.after_step = spoil
    with pytest.raises(NusegError, match=r"'cluster' is (nan|-?inf) at step 3\."):
        fit(trainer, tmp_path)
    assert not list(tmp_path.glob("*/*"))


def test_the_history_has_each_term_from_its_first_step(make_trainer, tmp_path):
    trainer = make_trainer("stain_teacher", settings={"warm_up": 0.25}, **BRIEF)
    lines = fit(trainer, tmp_path).history.to_csv().splitlines()
    assert lines[0] == "step,seg,seg_target,pseudo"
    assert [line.endswith(",") for line in lines[1:]] == [True] * 2 + [False] * 6


def test_running_out_of_memory_names_the_settings(make_trainer):
    recipe = make_trainer("source_only").recipe
    with pytest.raises(NusegError, match="Lower `crop` or `batch`"), memory_advice(recipe):
        torch.empty(2**60, dtype=torch.uint8)
    with pytest.raises(RuntimeError, match="size"), memory_advice(recipe):
        torch.ones(2) + torch.ones(3)


def test_jobs_take_a_gpu_each_and_give_it_back(tmp_path):
    with free_gpu(tmp_path, 3) as first, free_gpu(tmp_path, 3) as second:
        with free_gpu(tmp_path, 3) as third:
            assert {first, second, third} == {0, 1, 2}
        with free_gpu(tmp_path, 3) as fourth:
            assert fourth == third


@pytest.mark.parametrize(("threads", "counts_waiting"), [(1, False), (2, True)])
def test_a_lone_thread_is_not_charged_for_waiting(monkeypatch, threads, counts_waiting):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    clock = work_clock(torch.device("cpu"))
    started = clock()
    time.sleep(0.2)
    assert (clock() - started >= 0.19) == counts_waiting


def test_the_paper_recipes_fcn_does_not_saturate(make_trainer):
    backbone = load_config()["recipes"]["paper"]["backbones"]["fcn"] | {"width": 32}
    trainer = make_trainer("source_only", recipe="paper", steps=8, backbone=backbone)
    for _ in range(8):
        trainer.step()
    logits = trainer.method.segmenter(trainer.batch().source.image).logits
    assert logits.mean().abs() < 5
