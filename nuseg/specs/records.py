"""Whether a finished training is the one that is asked for now."""

import json
import logging
import shutil
from pathlib import Path
from typing import Any

from nuseg.errors import NusegError
from nuseg.specs.code_files import code_digest, training_code
from nuseg.specs.layout import Layout
from nuseg.specs.runs import Run

log = logging.getLogger(__name__)


def needs_training(run: Run, layout: Layout, overwrite: bool) -> bool:
    """Whether the run is yet to be trained. A finished one is removed only if `overwrite`."""
    folder = layout.run(run)
    if overwrite:
        folder.scores.unlink(missing_ok=True)
        folder.validation_scores.unlink(missing_ok=True)
        shutil.rmtree(folder.trained, ignore_errors=True)
    if not folder.provenance.exists():
        return True
    if other := differences(run, layout, code_digest(training_code(run.training))):
        raise NusegError(
            f"{folder.trained} holds this run with other {other[0]}. "
            "Add --overwrite to replace it, or choose another folder with --results."
        )
    log.info("%s is trained already.", run.name)
    return False


def differences(run: Run, layout: Layout, code: str) -> list[str]:
    """Those of "settings", "data" and "code" in which its provenance differs, or is unreadable."""
    record = _read(layout.run(run).provenance)
    # A prepared data set that was deleted to save space is no sign of a change.
    now = {name: _read(layout.dataset(name) / "dataset.json") for name in run.datasets}
    checksums = {name: index.get("checksum") for name, index in now.items() if index}
    same = {
        "settings": record.get("run") == json.loads(run.to_json()),
        "data": checksums.items() <= record.get("data", {}).items(),
        "code": record.get("code") == code,
    }
    return [what for what, is_same in same.items() if not is_same]


def _read(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except OSError, TypeError, ValueError:
        return {}
