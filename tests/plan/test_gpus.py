from types import SimpleNamespace

import pytest

from nuseg.plan import gpus
from nuseg.plan.gpus import count_gpus
from nuseg.plan.machine import Request, this_machine

V100, T4, A100, B200 = ("V100", "7.0"), ("T4", "7.5"), ("A100", "8.0"), ("B200", "10.0")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sets up stand-ins for nvidia-smi and for the installed torch's record of its build."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(gpus, "find_spec", lambda _: SimpleNamespace(origin=tmp_path / "torch"))
    for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
        monkeypatch.delenv(name, raising=False)

    def install(*cards, driver="580.65.06", cuda="13.0"):
        (tmp_path / "version.py").write_text(f"cuda: str | None = {cuda!r}\n")
        listing = "".join(
            f"GPU {n}: {name} (UUID: GPU-{name}-0f)\n  MIG 1g.5gb Device 0: (UUID: MIG-{n})\n"
            for n, (name, _) in enumerate(cards)
        )
        drivers, capabilities = "\n".join([driver] * len(cards)), "\n".join(c for _, c in cards)
        refusal = "echo 'Field \"compute_cap\" is not a valid field to query.'; exit 2"
        answer = refusal if driver.startswith("4") else f"echo '{capabilities}'"
        tool = tmp_path / "nvidia-smi"
        tool.write_text(
            f"#!/bin/sh\ncase $1 in\n--list-gpus) echo '{listing}';;\n"
            f"*=driver_version) echo '{drivers}';;\n"
            f"*=compute_cap) {answer};;\nesac\n"
        )
        tool.chmod(0o755)

    return install


@pytest.mark.parametrize(
    ("visible", "count"),
    [(None, 3), ("", 0), ("-1", 0), ("2", 1), ("0, 2", 2), ("0,7,1", 1), ("GPU-T4,MIG-cd", 2)],
)
def test_gpus_are_counted_as_cuda_does(machine, monkeypatch, capsys, visible, count):
    machine(A100, T4, B200)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert (count_gpus(), capsys.readouterr().err) == (count, "")


def test_no_driver_means_no_gpu(machine, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-ab")
    assert count_gpus() == 0


@pytest.mark.parametrize(
    ("card", "driver", "cuda", "reason"),
    [
        (V100, "580.65.06", "13.0", "no kernels for its compute capability, 7.0"),
        (A100, "575.57.08", "13.0", "needs driver 580 or newer, and this machine has 575"),
        (A100, "470.82", "12.6", "needs driver 525 or newer, and this machine has 470"),
        (B200, "580.65.06", "12.6", "no kernels for its compute capability, 10.0"),
        (A100, "580.65.06", None, "built without CUDA"),
    ],
)
def test_beside_unusable_gpus_every_core_works(machine, capsys, card, driver, cuda, reason):
    machine(card, card, driver=driver, cuda=cuda)
    here = this_machine(cores=16)
    assert here.gpus == 0
    assert "gpu" not in Request(gpu=1).on(here).resources()
    (line,) = capsys.readouterr().err.splitlines()
    assert card[0] in line
    assert reason in line


def test_a_build_for_an_older_cuda_serves_older_gpus_unless_conda_brings_its_own(machine):
    machine(V100, driver="535.104.05", cuda="12.6")
    assert (count_gpus(), count_gpus(in_conda=True)) == (1, 0)


def test_the_build_that_the_environment_pins_decides_under_conda(machine, tmp_path, monkeypatch):
    machine(V100)
    (tmp_path / "environment.yml").write_text("      - torch==2.14.1+cu126\n")
    monkeypatch.setattr(gpus, "BUNDLED", tmp_path)
    assert count_gpus(in_conda=True) == 1


@pytest.mark.parametrize(
    ("visible", "order", "count"),
    [("0,1", "", 1), ("0", "", 1), ("0", "PCI_BUS_ID", 0), ("GPU-V100", "", 0)],
)
def test_of_mixed_gpus_only_the_usable_count(machine, monkeypatch, visible, order, count):
    machine(V100, A100)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setenv("CUDA_DEVICE_ORDER", order)
    assert count_gpus() == count
