"""StainTeacher against its two controls, on validation patients and on CoNSeP.

python -m benchmarks.adaptation SCORES.csv CONSEP [--seeds 0 1]

CONSEP is a folder of its 27 training tiles, with images/, masks/ and samples.csv. Scores are added
to SCORES.csv as they come, and what it holds already is not trained again.
"""

import argparse
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import pandas as pd

from benchmarks.held_out import adaptation_parts, consep_parts, mean_scores, subset
from nuseg.cli.allocator import keep_freed_memory
from nuseg.data.samples import DataSet
from nuseg.data.sets.opening import open_dataset
from nuseg.data.sets.splits import source_split
from nuseg.models.devices import default_device
from nuseg.plan.config import load_config
from nuseg.plan.grid import training_for
from nuseg.specs.catalogue import find_method
from nuseg.training.trained import train_model

LABS = ("tnbc", "monuseg", "nuinsseg")
METHODS = ("source_only", "source_instances", "stain_teacher")
KEYS = ["source", "target", "method", "seed"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores", type=Path)
    parser.add_argument("consep", type=Path)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1])
    arguments = parser.parse_args()
    keep_freed_memory()
    sources, targets = {}, {"consep": consep_parts(arguments.consep)}
    for name in LABS:
        dataset = open_dataset(name)
        sources[name] = subset(dataset, source_split(dataset, "patient").train)
        targets[name] = adaptation_parts(name)

    @cache
    def trained(source: str, target: str | None, method: str, seed: int):
        # The control keeps StainTeacher's jitter, whatever its own trials chose.
        card = find_method(method)
        untuned = card.defaults if method == "source_instances" else {}
        training = training_for(load_config({"recipe": "fast"}), card, seed, untuned)
        unlabelled = without_masks(targets[target][0]) if target else None
        with tempfile.TemporaryDirectory() as work:
            arguments = training, [sources[source]], unlabelled, Path(work), default_device()
            return train_model(*arguments, title=f"{method} from {source}").model()

    file = arguments.scores
    done = set(pd.read_csv(file)[KEYS].itertuples(index=False, name=None)) if file.exists() else ()
    for seed in arguments.seeds:
        for source, target in ((a, b) for a in sources for b in targets if a != b):
            for method in METHODS:
                if (key := (source, target, method, seed)) not in done:
                    seen = target if find_method(method).uses_target else None
                    scores = mean_scores(trained(source, seen, method, seed), targets[target][1])
                    row = pd.DataFrame([dict(zip(KEYS, key, strict=True)) | scores]).round(4)
                    row.to_csv(file, mode="a", header=not file.exists(), index=False)

    means = 100 * pd.read_csv(file).pivot_table(["iou", "pq"], ["source", "target"], "method")
    print(means.round(1).to_string(), means.mean().round(1).to_string(), sep="\n\n")


def without_masks(dataset: DataSet) -> DataSet:
    return replace(dataset, samples=tuple(replace(s, mask=None) for s in dataset.samples))


if __name__ == "__main__":
    main()
