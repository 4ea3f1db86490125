"""A table of scores for a folder of predictions."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from nuseg.data.pixels.slides import require_believable
from nuseg.data.sets.sheet import mask_kind_named
from nuseg.errors import NusegError
from nuseg.scoring.file_scores import score_against, score_files
from nuseg.scoring.matching import match
from nuseg.scoring.metrics import METRICS
from nuseg.support.atomic import write_text
from nuseg.support.spreadsheet import as_text, csv_text

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["COLUMNS", "evaluate", "score_files", "score_folders"]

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
) -> "pd.DataFrame":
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
    if table:
        rows = [[as_text(name), *row.values()] for name, row in scores.items()]
        # A file name need not be valid Unicode.
        write_text(table, csv_text([COLUMNS, *rows]).encode(errors="backslashreplace").decode())
    return scores


def _require_replaceable(out: Path) -> None:
    if out.is_dir():
        raise NusegError(f"{out} is a folder. Give --out a file, such as {out / 'scores.csv'}.")
    if out.is_file():
        with out.open("rb") as file:
            header = file.readline(1_000).rstrip(b"\n")
        if header not in (",".join(COLUMNS).encode(), _EARLIER_HEADER) and out.stat().st_size:
            raise NusegError(f"{out} exists and holds no scores. Give --out another name.")
