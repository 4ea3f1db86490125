"""`predict`: a trained model on a user's images and slides."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from nuseg.data.samples import Sample
from nuseg.data.sets.pairing import fold
from nuseg.errors import NusegError
from nuseg.inference import summary
from nuseg.inference.destination import require_unwritten
from nuseg.inference.earlier import Earlier
from nuseg.inference.inputs import Inputs, gather_inputs
from nuseg.inference.ledger import Ledger
from nuseg.inference.mishaps import Mishaps
from nuseg.inference.output_files import FOLDERS, INDEX
from nuseg.inference.predictor import Predictor, label
from nuseg.inference.region_files import RegionFiles
from nuseg.inference.regions import RegionsError
from nuseg.inference.results import Result
from nuseg.inference.scale import folder_widths
from nuseg.inference.segmentation import opened
from nuseg.inference.tiling import TILE
from nuseg.models.folder import PathLike
from nuseg.models.model import Model
from nuseg.support.phrases import counted, some
from nuseg.support.progress import Reporter

_FAILURES_SHOWN = 10


def predict(
    model: PathLike | Model,
    inputs: PathLike | Iterable[PathLike],
    out: PathLike,
    mpp: float | None = None,
    *,
    regions: PathLike | None = None,
    root: PathLike | Iterable[PathLike] = (),
    overwrite: bool = False,
    quiet: bool = False,
    tile: int = TILE,
) -> list[Result]:
    """Find the nuclei in images, slides and folders of them, and return their rows of summary.csv.

    `out` gets outlines/, nuclei/, overlays/, review/, masks/ (not for slides), summary.csv and
    index.html. `mpp` overrides every input's pixel size. `regions` is QuPath's GeoJSON, or a folder
    of them paired by stem: only those areas are predicted, and `out` gets regions.csv. Inputs below
    a folder in `root` get the cases that they would have if that folder were the input.

    Inputs that this model has finished are skipped, and only nuseg's own unedited files are
    replaced, unless `overwrite` is set. If some inputs fail, the rest are finished before
    NusegError is raised. Several calls may share `out` at once.
    """
    out = Path(out).expanduser()
    found = gather_inputs(_paths(inputs), out, mpp, _paths(root))
    files = None if regions is None else RegionFiles(Path(regions), found.fellows)
    require_unwritten(files.files if files else [], out)
    names = Counter(fold(sample.name) for sample in found.fellows)
    results = []
    with opened(model) as ready, Reporter(len(found.samples), quiet) as reporter:
        ledger = Ledger(out, [*FOLDERS, *summary.NAMES], overwrite)
        summary.require_replaceable(ledger, with_regions=bool(files))
        earlier, mishaps = Earlier(ledger, overwrite), Mishaps(ledger)
        _tell_of_unread(found, files, mishaps, reporter)
        of_folder = folder_widths(ready, found.fellows)
        predictor = Predictor(ready, ledger, earlier, reporter, mpp, tile, of_folder)
        for sample in found.samples:
            try:
                if names[fold(sample.name)] > 1:
                    raise _same_stem(sample)
                results.append(predictor.predict(sample, files.of(sample) if files else None))
                mishaps.clear_failure(sample.image)
            except Exception as error:
                results.append(_failure(sample, error))
                reporter.end(f"{label(sample)} failed. {results[-1].note}")
                # A slip in --regions casts no doubt on the results that the input has.
                if not (isinstance(error, RegionsError) and earlier.has_results_of(sample)):
                    mishaps.note_failure(results[-1])
                if not isinstance(error, NusegError | OSError | MemoryError):
                    summary.summarise(ledger, mishaps)
                    raise

    mishaps.clear_departed(list(found.unread), results, everywhere=overwrite)
    summary.summarise(ledger, mishaps)
    if failures := [result for result in results if result.status == "failed"]:
        raise NusegError(
            f"{len(failures)} of {len(results)} inputs failed; see {out / INDEX}.\n"
            + "\n".join(f"- {failure.note}" for failure in failures[:_FAILURES_SHOWN])
        )
    return results


def _paths(given: PathLike | Iterable[PathLike]) -> list[Path]:
    return [Path(path) for path in ([given] if isinstance(given, str | os.PathLike) else given)]


def _tell_of_unread(
    found: Inputs, regions: RegionFiles | None, mishaps: Mishaps, reporter: Reporter
) -> None:
    used = set(map(os.path.realpath, regions.files)) if regions else set()
    for folder, files in found.unread.items():
        unread = [file for file in files if os.path.realpath(file) not in used]
        mishaps.note_unread(folder, unread)
        if unread:
            names = some([os.path.relpath(file, folder) for file in unread])
            reporter.say(f"{counted(len(unread), 'file')} in {folder} not read: {names}.")
    if regions and regions.unused and found.unread:
        reporter.say(f"These regions fit no input: {some(list(map(str, regions.unused)))}.")


def _failure(sample: Sample, error: Exception) -> Result:
    if isinstance(error, MemoryError):
        note = f"Memory ran out on {sample.image}. Run fewer jobs at once, or give each more."
    else:
        note = str(error) or repr(error)
    return Result(
        sample.name, "failed", input=str(sample.image.absolute()), note=note, case=sample.case
    )


def _same_stem(sample: Sample) -> NusegError:
    return NusegError(
        f"{sample.image} has the same stem as another input, so their results would have the same "
        "names. Rename one or, if they lie in different folders, give the folder above those."
    )
