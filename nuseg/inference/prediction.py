"""`predict`: a trained model on a user's images and slides."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from nuseg import __version__
from nuseg.data.pixels.images import image_mpp, is_slide
from nuseg.data.pixels.slides import Raster
from nuseg.data.pixels.tissue import open_raster
from nuseg.data.samples import Sample
from nuseg.data.sets.pairing import fold
from nuseg.errors import NusegError
from nuseg.inference.identity import identify
from nuseg.inference.inputs import find_inputs
from nuseg.inference.ledger import Ledger
from nuseg.inference.outputs import SUFFIXES, output_names, write_outputs
from nuseg.inference.segmentation import opened
from nuseg.inference.summary import SUMMARY_NAMES, Result, write_summary
from nuseg.inference.tiling import TILE, Tiling
from nuseg.models.folder import PathLike
from nuseg.models.model import Model
from nuseg.support.progress import Reporter

Facts = dict[str, Any]
# No file's stem holds a slash.
_SUMMARY_KEY = "/summary"
_FAILURES_SHOWN = 10


def predict(
    model: PathLike | Model,
    inputs: PathLike | Iterable[PathLike],
    out: PathLike,
    mpp: float | None = None,
    *,
    overwrite: bool = False,
    quiet: bool = False,
    tile: int = TILE,
) -> list[Result]:
    """Find the nuclei in images, slides and folders of them, and return their rows of summary.csv.

    `out` gets outlines/, nuclei/, overlays/, masks/ (not for slides), summary.csv and index.html.
    `mpp` overrides every input's pixel size. Inputs that this model has finished are skipped, and
    only nuseg's own unedited files are replaced, unless `overwrite` is set. If some inputs fail,
    the rest are finished before NusegError is raised. Several calls may share `out` at once.
    """
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    out = Path(out).expanduser()
    samples = find_inputs([Path(path) for path in paths], out, mpp)
    stems = Counter(fold(sample.name) for sample in samples)
    results = []
    with opened(model) as segmenter, Reporter(len(samples), quiet) as reporter:
        ledger = Ledger(out, [*SUFFIXES, *SUMMARY_NAMES], overwrite)
        with ledger.record(_SUMMARY_KEY) as record:
            record.require_replaceable(SUMMARY_NAMES)
        departed = [f for f in ledger.completed() if not Path(f["result"]["input"]).exists()]
        for sample in samples:
            try:
                if stems[fold(sample.name)] > 1:
                    raise _same_stem(sample)
                results.append(
                    _predict_one(
                        segmenter, sample, mpp, ledger, departed, reporter, overwrite, tile
                    )
                )
            except (NusegError, OSError) as error:
                reporter.end(f"{sample.image.name} failed. {error}")
                note, path = str(error), str(sample.image.absolute())
                results.append(Result(sample.name, "failed", input=path, note=note))

    failures = [result for result in results if result.status == "failed"]
    _summarise(ledger, out, failures)
    if failures:
        raise NusegError(
            f"{len(failures)} of {len(results)} inputs failed; see {out / 'index.html'}.\n"
            + "\n".join(f"- {failure.note}" for failure in failures[:_FAILURES_SHOWN])
        )
    return results


def _predict_one(
    model: Model,
    sample: Sample,
    mpp: float | None,
    ledger: Ledger,
    departed: list[Facts],
    reporter: Reporter,
    again: bool,
    tile: int,
) -> Result:
    path = sample.image.absolute()
    identity = identify(path)
    former = [facts for facts in departed if identity.is_that_of(facts["job"])]
    with ledger.record(fold(sample.name)) as record:
        is_same = bool(record.facts) and identity.is_that_of(record.facts["job"])
        if record.facts and not is_same and not again:
            _require_same_place(sample, Path(record.facts["result"]["input"]))
        earlier = next(iter([record.facts] if is_same else former), None)
        job = {"model": model.identity, "nuseg": __version__} | _pixel_sizes(sample, mpp, earlier)

        done = record.facts.get("job", {})
        is_current = is_same and all(done[key] == job[key] for key in ("model", "nuseg", "mpp"))
        if is_current and identity.is_unchanged_since(done) and record.is_complete() and not again:
            result = replace(Result(**record.facts["result"]), input=str(path))
            message, note = f"{path.name}: {result.nuclei:,} nuclei, done earlier.", ""
        else:
            names = output_names(sample.name, with_mask=not is_slide(path))
            record.require_replaceable(names)
            with open_raster(sample.image, job["mpp"]) as raster:
                tiling = Tiling(model, raster, tile)
                reporter.begin(path.name, tiling.squares)
                with record.replacing(names) as drafts:
                    totals = write_outputs(tiling, drafts, reporter.advance)
            result = _result(model, sample, raster, totals)
            message, note = f"{path.name}: {result.nuclei:,} nuclei.", result.note
        record.finish({"job": job | asdict(identity), "result": asdict(result)})

    # A renamed input would otherwise be counted under both names.
    for facts in former:
        with ledger.record(fold(facts["result"]["image"])) as record:
            if record.facts == facts and fold(facts["result"]["image"]) != fold(sample.name):
                record.retire()
    reporter.end(message, note)
    return result


def _require_same_place(sample: Sample, earlier: Path) -> None:
    """Other content is the same input, edited, only where that input lay."""
    if earlier.resolve() != sample.image.resolve():
        raise NusegError(
            f"The results named '{sample.name}' are those of {earlier}, not of "
            f"{sample.image.absolute()}. Rename one, choose another --out, or pass --overwrite."
        )


def _pixel_sizes(sample: Sample, given: float | None, earlier: Facts | None) -> dict[str, Any]:
    """The pixel size to use, and the sheet's. One that was stated holds until another is."""
    in_file = None if is_slide(sample.image) else image_mpp(sample.image)
    listed = sample.mpp if sample.mpp != in_file else None
    job = earlier["job"] if earlier else {}
    newly_listed = listed if listed != job.get("listed_mpp", listed) else None
    return {"mpp": given or newly_listed or job.get("mpp") or sample.mpp, "listed_mpp": listed}


def _result(model: Model, sample: Sample, raster: Raster, totals: dict[str, float]) -> Result:
    note = ""
    if raster.mpp is None:
        scale = f" of {model.mpp:.3g} µm per pixel" if model.mpp else ""
        note = (
            f"It states no pixel size, so it was run at the model's scale{scale} and is measured "
            "in pixels. Give --mpp to change that."
        )
    elif model.mpp is None:
        note = "The model's pixel size is unknown, so it was not rescaled."
    means = {column: round(mean, 3) for column, mean in totals.items()}
    return Result(
        sample.name,
        "done",
        int(totals["nuclei"]),
        *raster.size,
        mpp=raster.mpp,
        mean_area_um2=means.get("area_um2"),
        mean_area_px2=means.get("area_px2"),
        mean_hematoxylin=means.get("hematoxylin"),
        method=model.method,
        model=model.identity[:12],
        input=str(sample.image.absolute()),
        note=note,
    )


def _same_stem(sample: Sample) -> NusegError:
    return NusegError(
        f"{sample.image} has the same stem as another input, so their results would have the same "
        "names. Rename one, or predict them into separate folders."
    )


def _summarise(ledger: Ledger, out: Path, failures: list[Result]) -> None:
    """Rewrite the summary from everything finished in `out`, by any job, and these failures."""
    failed = {failure.input for failure in failures}
    with ledger.record(_SUMMARY_KEY) as record:
        finished = [Result(**facts["result"]) for facts in ledger.completed()]
        results = [result for result in finished if result.input not in failed] + failures
        with record.replacing(SUMMARY_NAMES) as (table, page):
            write_summary(sorted(results, key=lambda result: result.image), out, table, page)
