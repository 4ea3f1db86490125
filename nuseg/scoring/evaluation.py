"""A table of scores for a folder of predictions."""

import csv
import logging
import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from nuseg.data.pixels.slides import require_believable
from nuseg.data.sets.sheet import mask_kind_named
from nuseg.data.sets.walking import PREDICTION_MARKER
from nuseg.errors import NusegError
from nuseg.scoring.file_scores import score_against, score_files
from nuseg.scoring.matching import match
from nuseg.scoring.metrics import METRICS
from nuseg.support.atomic import write_text
from nuseg.support.phrases import some
from nuseg.support.spreadsheet import as_text, csv_text, from_text

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["COLUMNS", "evaluate", "score_files", "score_folders"]

log = logging.getLogger(__name__)

COLUMNS = ("image", *METRICS)
# That of version 0.2.0.
_EARLIER_HEADER = b"image,iou,dice,hd,hd95,aji,pq"


def evaluate(
    predicted: str | os.PathLike[str],
    truth: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    mpp: float | None = None,
    mask_kind: str | None = None,
    predicted_kind: str | None = None,
) -> "pd.DataFrame":  # noqa: UP037 (unquoted, inspect.signature would need pandas imported)
    """Score predictions against the true labels of the same name, a row per image.

    `predicted` is a folder of masks or outlines, or one that `predict` wrote. `truth` is such a
    folder or a data set. No labelled image drops out: an unmatched or unreadable file is an error.
    `mpp` and `mask_kind` override the truth's sample sheet, and `predicted_kind` says the same of
    the predictions. The table is also written to the CSV file `out`, which may replace earlier
    scores but no other file.
    """
    import pandas as pd

    scores = score_folders(predicted, truth, out, mpp, mask_kind, predicted_kind)
    return pd.DataFrame([{"image": name, **row} for name, row in scores.items()], columns=COLUMNS)


def score_folders(
    predicted: str | os.PathLike[str],
    truth: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    mpp: float | None = None,
    mask_kind: str | None = None,
    predicted_kind: str | None = None,
) -> dict[str, dict[str, float]]:
    """`evaluate` as plain rows by image, without the half second that pandas takes to load."""
    true_kind, kind = (name and mask_kind_named(name) for name in (mask_kind, predicted_kind))
    if mpp is not None:
        require_believable(mpp)
    table = None if out is None else Path(out).expanduser()
    if table:
        _require_replaceable(table)
    pairs, problems = match(Path(predicted).expanduser(), truth)
    scores = {}
    for name, (guess, true) in () if problems else pairs.items():
        true = replace(true, mpp=mpp or true.mpp, kind=true_kind or true.kind)
        try:
            scores[name] = score_against(guess, true, kind=kind or None, is_foreign=True)
        except NusegError as error:
            problems.append(str(error))
    if problems:
        raise NusegError("\n- ".join([f"Cannot score {predicted} against {truth}:", *problems]))
    _warn_of_partial_results(Path(predicted).expanduser(), scores)
    if table:
        rows = [[as_text(name), *row.values()] for name, row in scores.items()]
        # A file name need not be valid Unicode.
        write_text(table, csv_text([COLUMNS, *rows]).encode(errors="backslashreplace").decode())
    return scores


def _warn_of_partial_results(predicted: Path, scored: Collection[str]) -> None:
    """What `predict` knows of its masks, and they do not show."""
    out = next(
        (up for up in (predicted, predicted.parent) if (up / PREDICTION_MARKER).is_dir()), None
    )
    if not out or not (out / "summary.csv").is_file():
        return
    with (out / "summary.csv").open(encoding="utf-8-sig", errors="replace", newline="") as file:
        rows = {from_text(row.get("image") or ""): row for row in csv.DictReader(file)}
    rows = {name: row for name, row in rows.items() if name in scored}
    if names := [name for name, row in rows.items() if row.get("regions")]:
        log.warning(
            "Predicted only within regions, so true nuclei outside them count as missed: %s.",
            some(names, 5),
        )
    if names := [name for name, row in rows.items() if row.get("status") == "failed"]:
        log.warning("The last prediction failed, so an older one was scored: %s.", some(names, 5))


def _require_replaceable(out: Path) -> None:
    if out.is_dir():
        raise NusegError(f"{out} is a folder. Give --out a file, such as {out / 'scores.csv'}.")
    if out.is_file():
        with out.open("rb") as file:
            header = file.readline(1_000).rstrip(b"\n")
        if header not in (",".join(COLUMNS).encode(), _EARLIER_HEADER) and out.stat().st_size:
            raise NusegError(f"{out} exists and holds no scores. Give --out another name.")
