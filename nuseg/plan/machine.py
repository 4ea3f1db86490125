"""What a job asks for, on a cluster or of this machine."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from nuseg.plan.gpus import count_gpus


@dataclass(frozen=True)
class Machine:
    """The computer that runs jobs when no scheduler does."""

    cores: int
    mem_mb: int
    gpus: int


@dataclass(frozen=True)
class Request:
    """One kind of job's needs at its first attempt. `runtime` is in minutes."""

    threads: int = 1
    mem_mb: int = 2000
    runtime: int = 20
    gpu: int = 0

    def on(self, machine: Machine | None) -> Request:
        """Fitted to the local machine, if any: a GPU if it has one, or an equal share of cores."""
        if machine is None:
            return self
        if machine.gpus:
            return Request(self.threads, self.mem_mb, self.runtime, gpu=1)
        shares = (n for n in range(self.threads, machine.cores) if machine.cores % n == 0)
        return Request(next(shares, machine.cores), self.mem_mb, self.runtime, gpu=0)

    def resources(self) -> dict[str, object]:
        """A rule's `resources`. Each retry asks for as much memory and time again."""
        return {
            "mem_mb": lambda wildcards, attempt: self.mem_mb * attempt,
            "runtime": lambda wildcards, attempt: self.runtime * attempt,
            # Kubernetes takes even `gpu=0` for a request.
            **({"gpu": self.gpu} if self.gpu else {}),
        }


def this_machine(cores: int, in_conda: bool = False) -> Machine:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return Machine(cores, memory // 10**6, count_gpus(in_conda))


def gpu_locks() -> Path:
    """One folder for all of a user's workflows, so that two at once share the GPUs too."""
    return Path(tempfile.gettempdir()) / f"nuseg-gpu-locks-{os.getuid()}"
