"""Scores of mask files against true ones."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from nuseg.data.labels.reading import find_masks, is_outline_file, read_labels, read_mask
from nuseg.data.sets.pairing import pair
from nuseg.errors import NusegError
from nuseg.heads.watershed import split_nuclei
from nuseg.scoring.metrics import METRICS, score_image
from nuseg.support.atomic import write_text
from nuseg.support.spreadsheet import as_text

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("image", *METRICS)


def evaluate(
    predicted: str | os.PathLike[str],
    truth: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
) -> "pd.DataFrame":
    """Score the masks in one folder against those of the same stem in another, a row per image.

    No image drops out: an unmatched or unreadable file is an error. The table is also written to
    the CSV file `out`, which may replace earlier scores but no other file.
    """
    import pandas as pd

    if out is not None:
        _require_replaceable(Path(out))
    pairs, problems = _pairs(Path(predicted), Path(truth))
    rows = []
    for guess, true in () if problems else pairs.items():
        try:
            rows.append({"image": guess.stem, **score_files(guess, true)})
        except NusegError as error:
            problems.append(str(error))
    if problems:
        raise NusegError("\n- ".join([f"Cannot score {predicted} against {truth}:", *problems]))

    scores = pd.DataFrame(rows, columns=list(COLUMNS))
    if out is not None:
        guarded = scores.assign(image=scores["image"].map(as_text))
        write_text(Path(out), guarded.to_csv(index=False, lineterminator="\n"))
    return scores


def score_files(predicted: Path, truth: Path, cores: Path | None = None) -> dict[str, float]:
    """The metrics of one predicted mask.

    Instance labels are taken as they are. A binary mask is split into nuclei first, from the mask
    in `cores` if there is one, at the usual pixel size.
    """
    # Outlines have no size of their own, so they are drawn at that of the other mask.
    if not is_outline_file(predicted):
        instances, has_instances = read_mask(predicted)
        true = read_labels(truth, instances.shape)
    elif not is_outline_file(truth):
        true = read_labels(truth)
        instances, has_instances = read_mask(predicted, true.shape)
    else:
        raise NusegError(
            f"{predicted} and {truth} are both outlines, which do not tell the image's size. "
            "Give one of them as a mask image, such as those in a prediction's masks/."
        )
    foreground = instances > 0
    if not has_instances:
        seeds = read_labels(cores, true.shape) > 0 if cores else None
        instances = split_nuclei(foreground, seeds)
    return score_image(foreground, instances, true)


def _pairs(predicted: Path, truth: Path) -> tuple[dict[Path, Path], list[str]]:
    guesses, trues = _masks_in(predicted), _masks_in(truth)
    pairing = pair(guesses, trues)
    unmatched = [
        f"{guess} has no true mask in {truth}. Add one, or remove it."
        for guess in guesses
        if guess not in pairing.masks
    ]
    return dict(sorted(pairing.masks.items())), pairing.problems + unmatched


def _masks_in(folder: Path) -> list[Path]:
    """Of a data set or a prediction, its masks/ is meant."""
    masks = find_masks(folder / "masks" if (folder / "masks").is_dir() else folder)
    if not masks:
        raise NusegError(f"{folder} holds no masks. Give the folder that they are directly in.")
    return masks


def _require_replaceable(out: Path) -> None:
    # The columns that every version has written.
    header = b"image,iou,dice,hd,hd95,aji,pq"
    if out.is_dir():
        raise NusegError(f"{out} is a folder. Give --out a file, such as {out / 'scores.csv'}.")
    if out.is_file():
        with out.open("rb") as file:
            if file.readline(len(header) + 1) not in (header + b"\n", header + b",", b""):
                raise NusegError(f"{out} exists and holds no scores. Give --out another name.")
