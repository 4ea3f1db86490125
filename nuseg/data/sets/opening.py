"""The one way to open a data set, from a built-in name or a path."""

import difflib
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from nuseg.data.pixels.slides import require_believable
from nuseg.data.samples import DataSet
from nuseg.data.sets import builtin
from nuseg.data.sets.folders import survey_file, survey_folder
from nuseg.data.sets.kirc import survey_kirc
from nuseg.data.sets.prepared import describe_prepared
from nuseg.data.sets.survey import Survey, refuse
from nuseg.errors import NusegError
from nuseg.support.paths import is_present

BUILT_IN = tuple(sorted(file.stem for file in Path(builtin.__file__).parent.glob("[!_.]*.py")))


def open_dataset(name_or_folder: str | Path) -> DataSet:
    """A built-in set, a folder, or one image or slide. Raises if files or sheet do not pair up."""
    found = survey(name_or_folder)
    refuse(found.dataset.name, found.problems)
    return found.dataset


def survey(name_or_folder: str | Path) -> Survey:
    """As `open_dataset`, but problems are returned beside the samples that could be made out."""
    name, path = str(name_or_folder), Path(name_or_folder).expanduser()
    if not name.strip():
        raise NusegError(f"The data set's name is empty. Give a folder or one of {_names()}.")
    # A Path, or a string such as "./tnbc", means the folder even where a built-in has its name.
    as_typed = isinstance(name_or_folder, str) and name in BUILT_IN
    if as_typed or (name.lower() in BUILT_IN and not path.exists()):
        declared = import_module(f"{builtin.__name__}.{name.lower()}").DATA_SET
        return Survey(declared.open(name.lower()))
    if path.is_file():
        return survey_file(path)
    if is_present(path) and path.is_dir():
        return survey_kirc(path) or describe_prepared(path, survey_folder(path))
    if name.lower() == "kirc":
        raise NusegError("KIRC has no public download. Give the folder that holds your copy.")
    close = difflib.get_close_matches(name.lower(), BUILT_IN, n=1)
    hint = f"Did you mean '{close[0]}'?" if close else "Check the path."
    raise NusegError(f"'{name}' is neither a folder nor a built-in data set ({_names()}). {hint}")


def with_pixel_size(dataset: DataSet, mpp: float | None) -> DataSet:
    """The data set with `mpp`, if given, in place of every pixel size that it states."""
    if mpp is None:
        return dataset
    require_believable(mpp)
    return replace(dataset, samples=tuple(replace(sample, mpp=mpp) for sample in dataset.samples))


def _names() -> str:
    return ", ".join(BUILT_IN)
