import csv
import json

import numpy as np
import pytest
import yaml
from scipy.spatial.distance import dice

from nuseg.data.labels.reading import read_labels, write_labels
from nuseg.data.preparation import prepare
from nuseg.plan.config import load_config
from nuseg.plan.grid import Grid
from nuseg.plan.trials import trials_of
from nuseg.runs.choices import agreements, write_choices
from nuseg.runs.fold import Fold
from nuseg.runs.scoring import score_run

MINE = """
from .source_only import SourceOnly

class Mine(SourceOnly):
    label = "Mine"
    values_to_try = {"kept": [0.1, 0.4, 0.9, 1.0]}
    kept: float = 0.5
"""


def test_agreement_is_dice_with_the_majority():
    masks = list(np.random.default_rng(0).random((5, 20, 20)) > 0.5)
    majority = np.median(masks, axis=0).astype(bool).ravel()
    assert agreements(masks) == pytest.approx([1 - dice(m.ravel(), majority) for m in masks])
    assert agreements([np.zeros((2, 2), bool)] * 3) == [1, 1, 1]


def test_the_best_on_validation_is_chosen_and_the_label_free_choice_is_priced(
    tmp_path, monkeypatch
):
    """Each trial finds the first share `kept` of the true pixels, which is then its IoU."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NUSEG_CACHE", str(tmp_path / "cache"))
    (tmp_path / "baselines").mkdir()
    (tmp_path / "baselines/mine.py").write_text(MINE)
    pairs = [["demo_a", "demo_b"], ["demo_b", "demo_a"]]
    config = {"recipe": "demo", "methods": ["mine"], "recipes": {"demo": {"tuning_pairs": pairs}}}
    grid = Grid(load_config(config))
    for name in pairs[0]:
        prepare(name, grid.layout.dataset(name), name)
    for trial in trials_of(grid):
        folder, kept = grid.layout.run(trial.run), trial.settings.get("kept", 0.25)
        folder.trained.mkdir(parents=True)
        if kept == 1 and trial.pair[0] == "demo_b":
            folder.divergence.touch()
        for sample in Fold(grid.layout, trial.run, trial.pair[1]).validation:
            ids = read_labels(sample.mask)
            ids.flat[np.flatnonzero(ids)[round(kept * np.count_nonzero(ids)) :]] = 0
            place = folder.validation_predictions(trial.run.readouts[0])
            write_labels(place / f"{sample.name}.tif", ids)
        score_run(trial.run, grid.layout)
        assert not folder.scores.exists()

    write_choices(grid)
    trials = list(csv.DictReader(grid.layout.trials.read_text().splitlines()))
    assert len(trials) == 2 * (1 + 5)
    assert [row["settings"] for row in trials if row["published"] == "True"] == [
        *("{}", "{}", '{"kept": 0.5}', '{"kept": 0.5}')
    ]
    (diverged,) = (row for row in trials if row["diverged"] == "True")
    assert (diverged["source"], float(diverged["iou"])) == ("demo_b", 0)

    (choice,) = csv.DictReader(grid.layout.choices.read_text().splitlines())
    assert json.loads(choice["settings"]) == {"kept": 0.9}
    assert json.loads(choice["label_free_settings"]) == {"kept": 0.5}
    figures = [choice[key] for key in ("iou", "published_iou", "source_only_iou", "label_free_iou")]
    assert list(map(float, figures)) == pytest.approx([0.9, 0.5, 0.25, 0.5], abs=0.002)

    frozen = Grid(load_config(yaml.safe_load(grid.layout.chosen_settings.read_text())))
    assert frozen.runs()["demo_a-to-demo_b/mine/repeat0"].training.settings == {"kept": 0.9}
