"""Choosing a GPU, with stand-ins for what torch.cuda reports."""

import warnings
from contextlib import nullcontext

import pytest
import torch

from nuseg.models.devices import default_device, training_device, usable_gpus

WHEEL = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


@pytest.fixture
def cards(monkeypatch):
    def install(*capabilities, builds=WHEEL):
        answers = {
            "is_available": lambda: True,
            "device_count": lambda: len(capabilities),
            "get_arch_list": lambda: builds,
            "get_device_capability": capabilities.__getitem__,
            "get_device_name": lambda index: f"card {index}",
            "device": nullcontext,
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, answer)

    usable_gpus.cache_clear()
    yield install
    usable_gpus.cache_clear()


def test_the_gpus_chosen_are_those_that_torch_calls_compatible(cards):
    capabilities = [
        (5, 2),
        (6, 1),
        (7, 0),
        (7, 5),
        (8, 0),
        (8, 9),
        (9, 0),
        (10, 3),
        (11, 0),
        (12, 1),
    ]
    cards(*capabilities)
    assert usable_gpus() == tuple(
        index
        for index, (major, minor) in enumerate(capabilities)
        if any(
            torch.cuda._code_compatible_with_device(10 * major + minor, int(b[3:])) for b in WHEEL
        )
    )


def test_ptx_serves_newer_gpus_and_no_older(cards):
    cards((8, 0), (12, 0), builds=["sm_90a", "compute_90"])
    assert usable_gpus() == (1,)


def test_a_gpu_without_kernels_is_passed_over_and_named_once(cards, caplog):
    cards((7, 0))
    with training_device() as device:
        assert device == default_device() == torch.device("cpu")
    (record,) = caplog.records
    assert "(card 0)" in record.message
    assert "compute capability, 7.0" in record.message


def test_jobs_share_out_only_the_usable_gpus(cards, tmp_path, monkeypatch):
    cards((7, 0), (8, 0), (6, 1), (9, 0))
    monkeypatch.setenv("NUSEG_GPU_LOCKS", str(tmp_path))
    with training_device() as first, training_device() as second:
        assert (default_device().index, first.index, second.index) == (1, 1, 3)


def test_an_old_driver_is_given_as_the_reason_for_the_cpu(cards, monkeypatch, caplog):
    def refuse():
        warnings.warn("The NVIDIA driver on your system is too old", stacklevel=1)
        return False

    monkeypatch.setattr(torch.cuda, "is_available", refuse)
    assert default_device().type == "cpu"
    assert "Running on the CPU" in caplog.text
    assert "too old" in caplog.text
