"""The many-slides target: what it was given, and where its jobs mark their work as done."""

import hashlib
import json
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from nuseg.errors import NusegError
from nuseg.plan.inventory import inventory
from nuseg.plan.machine import Request
from nuseg.support.atomic import write_text
from nuseg.support.locations import PACKAGE


class SlideJobs:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        inputs = settings["inputs"]
        self.inputs = [_path(path) for path in ([inputs] if isinstance(inputs, str) else inputs)]
        self.model = _path(settings["model"] or "model")
        self.out = _path(settings["out"] or "nuclei")
        # Inside `out`, so that deleting the results there has them made again.
        self.marks = self.out / ".workflow"
        self.listing = self.marks / "slides.json"
        self.request = Request(**settings["resources"])

    def arguments(self, paths: Iterable[str | Path]) -> list[str]:
        """The command line that predicts `paths`, none of which can pass for an option."""
        mpp = [f"--mpp={self._settings['mpp']}"] if self._settings["mpp"] else []
        return [f"--out={self.out}", *mpp, "--", *map(str, paths)]

    def arguments_for(self, slide: str) -> list[str]:
        """The same for one slide, which keeps the case that it has below the input folders."""
        roots = [f"--root={path}" for path in self.inputs if path.is_dir()]
        return [*roots, *self.arguments([self.model, slide])]

    def require_settings(self) -> None:
        if missing := [key for key in ("model", "inputs", "out") if not self._settings[key]]:
            raise NusegError(
                f"The target `slides` needs {', '.join(f'slides.{key}' for key in missing)}. Add "
                "--config 'slides={model: MODEL, inputs: FOLDER, out: DIR}', or edit config.yaml."
            )
        for path in (self._model_folder(), *self.inputs):
            if not path.exists():
                raise NusegError(f"{path} does not exist. Correct it under `slides` in the config.")

    def state(self, slide: str | None = None) -> str:
        """Changes with the model, and with that slide or, without one, with any of the inputs."""
        self.require_settings()
        return inventory(
            [self._model_folder(), *([Path(slide)] if slide else self.inputs)], skip=self.out
        )

    def _model_folder(self) -> Path:
        """As `nuseg predict` finds it: a model of the user's comes before the ready-made one."""
        ready_made = (
            str(self.model).lower() == "general" and not (self.model / "model.json").exists()
        )
        return PACKAGE / "models" / "general" if ready_made else self.model

    def listed(self) -> dict[str, str]:
        """What `write_listing` wrote."""
        return _parsed(self.listing.read_bytes())


def write_listing(slides: Iterable[Path], file: Path) -> None:
    """Each slide under a job name that is safe in a wildcard, whatever its file is called."""
    names = {}
    for slide in slides:
        readable = re.sub(r"[^A-Za-z0-9_-]+", "_", slide.stem)[:60]
        names[f"{readable}-{hashlib.sha256(bytes(slide)).hexdigest()[:8]}"] = str(slide)
    write_text(file, json.dumps(names, indent=1))


@lru_cache(maxsize=1)
def _parsed(listing: bytes) -> dict[str, str]:
    return json.loads(listing)


def _path(text: str) -> Path:
    return Path(text).expanduser()
