"""The folder that `train` writes: it appears whole, and replaces nothing but an earlier model."""

import os
import shutil
from pathlib import Path

from nuseg.errors import NusegError
from nuseg.models.description import DESCRIPTION_FILE
from nuseg.models.folder import WEIGHTS_FILE
from nuseg.support.atomic import atomic_path

PAGE_FILE, HISTORY_FILE, PROVENANCE_FILE = "adaptation.html", "history.csv", "provenance.json"
CURVES = "tensorboard"
MODEL_FILES = {DESCRIPTION_FILE, WEIGHTS_FILE, PAGE_FILE, HISTORY_FILE, PROVENANCE_FILE, CURVES}


def require_free(out: Path, overwrite: bool) -> None:
    if out.is_file():
        raise NusegError(f"{out} is a file. Give --out a new or empty folder.")
    held = {path.name for path in out.glob("*")} - {".DS_Store"}
    in_curves = {path.name for path in (out / CURVES).glob("*") if ".tfevents." not in path.name}
    if foreign := sorted(held - MODEL_FILES | in_curves):
        raise NusegError(
            f"{out} holds files that are not a model's, such as {foreign[0]}. "
            "Give --out a new or empty folder."
        )
    if held and not overwrite:
        raise NusegError(
            f"{out} already holds a model. Give --out another folder, or add --overwrite."
        )
    if out == Path.cwd():
        raise NusegError("--out is the working folder. Name a folder in it, such as --out model.")
    # The model is built beside `out` and then takes its name.
    above = next((folder for folder in out.parents if folder.exists()), out)
    if out.is_mount() or not above.is_dir() or not os.access(above, os.W_OK):
        raise NusegError(
            f"Cannot create or replace the folder {out}. "
            "Give --out a new folder inside one that you can write to."
        )


def work_folder(out: Path) -> Path:
    return out.with_name(f".{out.name}.resume")


def publish(draft: Path, out: Path, overwrite: bool) -> None:
    """Make `draft`, in the work folder, the model, and delete the work folder."""
    require_free(out, overwrite)
    work = work_folder(out)
    with atomic_path(out) as place:
        draft.rename(place)
        if out.exists():
            shutil.rmtree(work / "replaced", ignore_errors=True)
            out.rename(work / "replaced")
    shutil.rmtree(work)
