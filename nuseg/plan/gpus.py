"""How many of this machine's GPUs the jobs can use, without the seconds of importing torch."""

import os
import re
import runpy
import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from nuseg.support.locations import BUNDLED

# That of PyPI's wheel of the torch that environment.yml pins.
PINNED_CUDA = (13, 0)

Version = tuple[int, ...]


@dataclass(frozen=True)
class Gpu:
    """A version is None if the driver does not report it."""

    name: str
    uuid: str
    driver: Version | None
    capability: Version | None


def count_gpus(in_conda: bool = False) -> int:
    """Those that CUDA shows and the jobs' torch runs on. Says why any other is left out."""
    gpus = _visible(_installed())
    cuda = _cuda_of_torch(in_conda) if gpus else None
    obstacles = [(gpu.name, obstacle) for gpu in gpus if (obstacle := _obstacle(gpu, cuda))]
    for name, obstacle in dict.fromkeys(obstacles):
        print(f"Not using the GPU {name}: {obstacle}. See docs/clusters.md.", file=sys.stderr)
    return len(gpus) - len(obstacles)


def _obstacle(gpu: Gpu, cuda: Version | None) -> str | None:
    """By what torch's wheels for each CUDA are built for, and the driver that NVIDIA requires."""
    if cuda is None:
        return "the installed torch was built without CUDA"
    driver = 580 if cuda >= (13,) else 525
    oldest = (7, 5) if cuda >= (13,) else (7, 0) if cuda >= (12, 8) else (5, 0)
    torch = f"torch for CUDA {_dotted(cuda)}"
    if gpu.capability and (gpu.capability < oldest or (gpu.capability >= (10,) and cuda < (12, 8))):
        return f"{torch} has no kernels for its compute capability, {_dotted(gpu.capability)}"
    if gpu.driver and gpu.driver[0] < driver:
        return f"{torch} needs driver {driver} or newer, and this machine has {gpu.driver[0]}"
    return None


def _cuda_of_torch(in_conda: bool) -> Version | None:
    torch = None if in_conda else find_spec("torch")
    if torch and torch.origin:
        built = runpy.run_path(str(Path(torch.origin).with_name("version.py")))
        return _version(built["cuda"] or "")
    pinned = re.search(r"- torch==\S+\+cu(\d+)(\d)", (BUNDLED / "environment.yml").read_text())
    return (int(pinned[1]), int(pinned[2])) if pinned else PINNED_CUDA


def _installed() -> list[Gpu]:
    """In the order in which CUDA numbers them: by default the fastest, so the newest, first."""
    listed = re.findall(r"^GPU \d+: (.*?)(?: \(UUID: (.*)\))?$", _nvidia_smi("--list-gpus"), re.M)
    if not listed:
        return []
    # One field at a time, since an old driver refuses a whole query that has `compute_cap`.
    drivers, capabilities = _versions("driver_version"), _versions("compute_cap")
    gpus = [
        Gpu(name, uuid, drivers.get(index), capabilities.get(index))
        for index, (name, uuid) in enumerate(listed)
    ]
    if os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID":
        return gpus
    return sorted(gpus, key=lambda gpu: gpu.capability or (), reverse=True)


def _visible(gpus: list[Gpu]) -> list[Gpu]:
    names = os.environ.get("CUDA_VISIBLE_DEVICES")
    if names is None or not gpus:
        return gpus
    chosen = []
    for name in map(str.strip, names.split(",")):
        if name.isdecimal() and int(name) < len(gpus):
            chosen.append(gpus[int(name)])
        elif name.startswith(("GPU-", "MIG-")):
            # A MIG slice has an id of its own, and only the newer GPUs can be sliced.
            unlisted = Gpu(name, name, gpus[0].driver, None)
            chosen.append(next((gpu for gpu in gpus if gpu.uuid.startswith(name)), unlisted))
        else:
            break  # As CUDA does, at the first entry that names no device.
    return chosen


def _versions(field: str) -> dict[int, Version | None]:
    lines = _nvidia_smi(f"--query-gpu={field}", "--format=csv,noheader").splitlines()
    return dict(enumerate(map(_version, lines)))


def _nvidia_smi(*arguments: str) -> str:
    try:
        return subprocess.run(
            ["nvidia-smi", *arguments], capture_output=True, text=True, check=True, timeout=60
        ).stdout
    except OSError, subprocess.SubprocessError:
        return ""


def _version(text: str) -> Version | None:
    return tuple(map(int, text.split("."))) if re.fullmatch(r"\d+(\.\d+)*\s*", text) else None


def _dotted(version: Version) -> str:
    return ".".join(map(str, version))
