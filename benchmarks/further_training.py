"""What `nuseg train --from MODEL` adds: with two suggested fields, two random ones, or no labels.

python -m benchmarks.further_training MODEL CONSEP [--draws 3] [--only corrected|unlabelled]

CONSEP is a folder of its 27 training tiles, with images/, masks/ and samples.csv. A field's true
labels stand in for a user's corrections. Each draw offers `suggest` another 12 of the 18 tiles.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile

import nuseg
from benchmarks.held_out import (
    adaptation_parts,
    coarser,
    consep_parts,
    labelled_pictures,
    mean_scores,
)
from nuseg.cli.allocator import keep_freed_memory
from nuseg.commands.suggestion import FIELD_SIDE
from nuseg.data.pixels.slides import Picture

OFFERED_TILES, FIELDS = 12, 2


def written(pairs: list, folder: Path, masks: bool) -> Path:
    """A data set of the pictures, which are named by their places in `pairs`."""
    for kind in ("images", "masks") if masks else ("images",):
        (folder / kind).mkdir(parents=True)
    for place, (picture, truth) in enumerate(pairs):
        scale = {"resolution": (1e4 / picture.mpp,) * 2, "resolutionunit": "centimeter"}
        tifffile.imwrite(folder / "images" / f"{place}.tif", picture.pixels, **scale)
        if masks:
            tifffile.imwrite(folder / "masks" / f"{place}.tif", truth.astype(np.uint16))
    return folder


def trained_scores(model: str, pairs: list, held_out: list, masks: bool, seed: int) -> dict:
    with tempfile.TemporaryDirectory() as scratch:
        target = written(pairs, Path(scratch, "target"), masks)
        trained = nuseg.train(None, target, Path(scratch, "model"), seed=seed, from_model=model)
        return mean_scores(trained, held_out)


def corrected(model: str, consep: Path, draws: int) -> Iterator[dict]:
    pool, held_out = map(labelled_pictures, consep_parts(consep))
    yield {"set": "CoNSeP", "given": "nothing"} | mean_scores(nuseg.load_model(model), held_out)
    for draw in range(draws):
        random = np.random.default_rng(draw)
        offered = [pool[place] for place in random.permutation(len(pool))[:OFFERED_TILES]]
        with tempfile.TemporaryDirectory() as scratch:
            images = written(offered, Path(scratch, "offered"), masks=False)
            fields = nuseg.suggest(model, images, Path(scratch, "fields"), FIELDS, quiet=True)
        corners = {
            "suggested fields": [(int(field.sample.name), *field.box[:2]) for field in fields],
            "random fields": [
                (place, *random.integers(np.subtract(offered[place][0].size, FIELD_SIDE - 1)))
                for place in random.permutation(OFFERED_TILES)[:FIELDS]
            ],
        }
        for given, places in corners.items():
            pairs = [cut(*offered[place], left, top) for place, left, top in places]
            scores = trained_scores(model, pairs, held_out, masks=True, seed=draw)
            yield {"set": "CoNSeP", "given": given} | scores


def cut(picture: Picture, truth: np.ndarray, left: int, top: int) -> tuple[Picture, np.ndarray]:
    field = np.s_[top : top + FIELD_SIDE, left : left + FIELD_SIDE]
    return Picture(picture.pixels[field], picture.mpp), truth[field]


def unlabelled(model: str, consep: Path, draws: int) -> Iterator[dict]:
    for name, parts in ("CoNSeP", consep_parts(consep)), ("MoNuSeg", adaptation_parts("monuseg")):
        for factor in 1, 2:
            pool, held_out = (coarser(labelled_pictures(part), factor) for part in parts)
            row = {"set": f"{name} at {40 // factor}x"}
            yield row | {"given": "nothing"} | mean_scores(nuseg.load_model(model), held_out)
            for draw in range(draws):
                scores = trained_scores(model, pool, held_out, masks=False, seed=draw)
                yield row | {"given": "unlabelled images"} | scores


def main() -> None:
    studies = {"corrected": corrected, "unlabelled": unlabelled}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("consep", type=Path)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--only", choices=studies)
    arguments = parser.parse_args()
    keep_freed_memory()
    for name in [arguments.only] if arguments.only else studies:
        rows = pd.DataFrame(studies[name](arguments.model, arguments.consep, arguments.draws))
        summary = rows.groupby(["set", "given"], sort=False).agg(["mean", "min", "max"])
        print((100 * summary).round(1).to_string(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
