"""What produced a run: code, packages, hardware and cost."""

import json
import platform
import re
import resource
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from nuseg import __version__
from nuseg.networks.precision import precision
from nuseg.support.locations import PACKAGE

PACKAGES = (
    *("torch", "timm", "segmentation-models-pytorch", "safetensors"),
    *("numpy", "scipy", "opencv-python-headless"),
)


def provenance(device: torch.device) -> dict[str, Any]:
    on_gpu = device.type == "cuda"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "commit": _commit(),
        "packages": _versions(),
        "hardware": {
            "cpu": _processor(),
            "gpu": torch.cuda.get_device_name(device) if on_gpu else None,
            "threads": torch.get_num_threads(),
            "precision": precision(device),
        },
        # macOS counts bytes where Linux counts KiB.
        "peak_memory_mb": round(peak / (2**20 if sys.platform == "darwin" else 2**10)),
        "peak_gpu_memory_mb": round(torch.cuda.max_memory_allocated() / 2**20) if on_gpu else None,
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
    }


def _commit() -> str | None:
    """The checkout's commit, marked "-dirty" if edited, or the one that pip installed from."""
    if (PACKAGE.parent / ".git").exists():
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        with suppress(OSError, subprocess.CalledProcessError):
            return subprocess.check_output(command, cwd=PACKAGE, text=True).strip()
    with suppress(metadata.PackageNotFoundError, KeyError):
        origin = metadata.distribution("nuseg").read_text("direct_url.json") or "{}"
        return json.loads(origin)["vcs_info"]["commit_id"]
    return None


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "nuseg": __version__}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def _processor() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()
