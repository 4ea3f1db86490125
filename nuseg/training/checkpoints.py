"""The state that lets a killed run go on as if it had never stopped."""

import hashlib
import json
import logging
import shutil
from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor

from nuseg.errors import NusegError
from nuseg.models.tensor_files import read_tensors, write_tensors
from nuseg.networks.precision import precision
from nuseg.specs.code_files import training_code
from nuseg.training.history import History
from nuseg.training.trainer import Trainer

log = logging.getLogger(__name__)


class Checkpoints:
    """Files in a folder named by the settings, data and code, so that no other run finds them."""

    def __init__(self, parent: Path, trainer: Trainer) -> None:
        self.trainer = trainer
        self.folder = parent / f"state-{_fingerprint(trainer)}"
        self._latest = self.folder / "checkpoint.safetensors"
        for other in parent.glob("state-*"):
            if other != self.folder:
                log.info("Not resuming from %s: its settings, data or code differ.", other)
                shutil.rmtree(other)

    def snapshot_path(self, step: int) -> Path:
        return self.folder / f"snapshot-{step}.safetensors"

    def save(self, history: History, seconds: float) -> None:
        trainer = self.trainer
        tensors = {f"method/{name}": value for name, value in trainer.method.state_dict().items()}
        for name, weight in trainer.method.named_parameters():
            for key, value in trainer.optimiser.state.get(weight, {}).items():
                tensors[f"optimiser/{name}/{key}"] = value
        tensors |= {f"average/{name}": value for name, value in trainer.average.mean.items()}
        if trainer.pseudo_labelled:
            tensors["pseudo_labels"] = trainer.pseudo_labelled.ids
        tensors["random/cpu"] = torch.get_rng_state()
        if trainer.device.type == "cuda":
            tensors["random/cuda"] = torch.cuda.get_rng_state()
        record = json.dumps({"history": history.rows, "seconds": seconds})
        tensors["record"] = torch.frombuffer(bytearray(record.encode()), dtype=torch.uint8)
        write_tensors(self._latest, tensors)

    def restore(self, history: History, snapshot_steps: list[int]) -> float:
        """Bring the trainer and `history` to the last checkpoint; give the seconds spent so far."""
        if not self._latest.exists():
            return 0.0
        try:
            tensors = read_tensors(self._latest)
            record = json.loads(tensors["record"].numpy().tobytes())
            for step in snapshot_steps:
                if step <= len(record["history"]):
                    read_tensors(self.snapshot_path(step))
        except NusegError as error:
            log.warning("%s Training starts again from the first step.", error)
            return 0.0

        trainer = self.trainer
        trainer.method.load_state_dict(_section(tensors, "method/"))
        for name, weight in trainer.method.named_parameters():
            for key, value in _section(tensors, f"optimiser/{name}/").items():
                # Fused Adam walks a weight and its moments in memory order, so layouts must match.
                like = weight if key != "step" else value.to(weight.device)
                trainer.optimiser.state[weight][key] = torch.empty_like(like).copy_(value)
        for name, value in _section(tensors, "average/").items():
            trainer.average.mean[name].copy_(value)
        if trainer.pseudo_labelled:
            trainer.pseudo_labelled.ids.copy_(tensors["pseudo_labels"])
        torch.set_rng_state(tensors["random/cpu"])
        if trainer.device.type == "cuda":
            torch.cuda.set_rng_state(tensors["random/cuda"])
        history.rows = record["history"]
        trainer.steps_done = len(history.rows)
        log.info("Resuming after step %d of %d.", trainer.steps_done, trainer.recipe.steps)
        return record["seconds"]


def _section(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): value for k, value in tensors.items() if k.startswith(prefix)}


def _fingerprint(trainer: Trainer) -> str:
    device = trainer.device
    facts = [
        asdict(trainer.training),
        [trainer.data_checksums, trainer.mpp, trainer.start and trainer.start.identity],
        [torch.__version__, device.type, precision(device)],
    ]
    digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode())
    for file in training_code(trainer.training):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]
