"""The scores on the ready-made model's card: by data set, by nucleus size, and of its scale.

python -m benchmarks.general MODEL CONSEP

CONSEP is a folder of its 27 training tiles, with images/, masks/ and samples.csv. This scores
MoNuSeg's 14 challenge images, so run it on a finished model and choose nothing by it.
"""

import argparse
import tempfile
from collections import Counter
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from scipy.sparse import coo_array

import nuseg
from benchmarks.held_out import coarser, labelled_pictures, mean_scores, subset
from nuseg.cli.allocator import keep_freed_memory
from nuseg.data.pixels.images import rescale
from nuseg.data.pixels.slides import Picture
from nuseg.data.samples import Sample
from nuseg.data.sets.opening import open_dataset
from nuseg.inference.detection import number_nuclei
from nuseg.inference.scale import estimate_pixel_size, folder_widths
from nuseg.models.model import Model

WIDTHS_UM = (3, 4, 6, 10, 14, 20)
# Few real nuclei are over 12 µm wide, so the middle of each image is also enlarged.
ENLARGEMENTS, MIDDLE = (1, 2), np.s_[250:750, 250:750]
# A piece covers at least this share of a true nucleus.
LEAST_PIECE = 0.2


def by_size(model: Model, pairs: list) -> pd.DataFrame:
    """Of true nuclei that no edge cuts: the share that is matched, and the share that is split."""
    rows = []
    for picture, truth in pairs:
        for factor in ENLARGEMENTS:
            part = MIDDLE if factor > 1 else np.s_[:]
            found = number_nuclei(
                model, Picture(rescale(picture.pixels[part], factor), picture.mpp)
            )
            ids = rescale(truth[part], factor, labels=True)
            shared = coo_array((np.ones(ids.size), (ids.ravel(), found.ravel()))).toarray()
            areas = shared.sum(axis=1, keepdims=True)
            overlap = shared / np.maximum(areas + shared.sum(axis=0) - shared, 1)
            nuclei = pd.DataFrame(
                {
                    "width": 2 * np.sqrt(areas[:, 0] / np.pi) * picture.mpp,
                    "matched": (overlap[:, 1:] > 0.5).any(axis=1),
                    "split": (shared[:, 1:] > LEAST_PIECE * areas).sum(axis=1) > 1,
                }
            )
            rows.append(nuclei.drop([0, *np.unique([ids[[0, -1]], ids.T[[0, -1]]])]))
    table = pd.concat(rows)
    bins = pd.IntervalIndex.from_tuples(list(pairwise(WIDTHS_UM)))
    groups = table.groupby(pd.cut(table.width, bins))
    return (100 * groups[["matched", "split"]].mean()).assign(nuclei=groups.size())


def estimates(model: Model, pairs: list, together: bool) -> dict[str, int]:
    """What becomes of each picture without its pixel size, alone or in a folder of them all."""
    outcomes = Counter(right=0, asks=0, too_few_nuclei=0, wrong=0)
    with tempfile.TemporaryDirectory() as folder:
        samples = [Sample(str(place), Path(folder, f"{place}.tif")) for place in range(len(pairs))]
        for sample, (picture, _) in zip(samples, pairs, strict=True):
            tifffile.imwrite(sample.image, picture.pixels)
        of_folder = partial(folder_widths(model, samples if together else []), Path(folder))
        for picture, _ in pairs:
            try:
                mpp = estimate_pixel_size(model, Picture(picture.pixels), of_folder)
                is_right = (mpp or model.mpp) == picture.mpp
                outcomes["right" if is_right else "wrong" if mpp else "too_few_nuclei"] += 1
            except nuseg.NusegError:
                outcomes["asks"] += 1
    return dict(outcomes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("consep", type=Path)
    arguments = parser.parse_args()
    keep_freed_memory()
    model, monuseg = nuseg.load_model(arguments.model), open_dataset("monuseg")
    challenge = {sample.name for sample in monuseg.samples if sample.mask.suffix == ".xml"}
    sets = {
        "MoNuSeg's challenge images": labelled_pictures(subset(monuseg, challenge)),
        "CoNSeP": labelled_pictures(open_dataset(arguments.consep)),
    }
    scores = {
        (name, f"{40 // factor}x"): mean_scores(model, coarser(pairs, factor))
        for name, pairs in sets.items()
        for factor in (1, 2)
    }
    print((100 * pd.DataFrame(scores).T).round(1).to_string(), end="\n\n")
    for name, pairs in sets.items():
        print(name, by_size(model, pairs).round(1).to_string(), sep="\n", end="\n\n")

    sets = {name: labelled_pictures(open_dataset(name)) for name in ("monuseg", "tnbc")} | {
        "consep": sets["CoNSeP"]
    }
    outcomes = {
        (name, f"{40 // factor}x", place): estimates(model, coarser(pairs, factor), together)
        for name, pairs in sets.items()
        for factor in (1, 2, 4)
        for place, together in (("alone", False), ("in a folder", True))
    }
    print(pd.DataFrame(outcomes).T.groupby(level=[1, 2], sort=False).sum().to_string())


if __name__ == "__main__":
    main()
