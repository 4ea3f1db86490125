from dataclasses import replace

import numpy as np
import pytest

from nuseg.plan.config import load_config
from nuseg.plan.grid import training_for
from nuseg.specs.catalogue import find_method
from nuseg.training.domain import Tile
from nuseg.training.trainer import Trainer


def spotted_tiles(seed, count=3, side=64):
    """Dark discs on a noisy pink ground."""
    random = np.random.default_rng(seed)
    rows, columns = np.mgrid[:side, :side]
    tiles = []
    for _ in range(count):
        labels = np.zeros((side, side), np.int32)
        for number, (y, x) in enumerate(random.integers(side, size=(6, 2)), start=1):
            labels[np.hypot(rows - y, columns - x) < 7] = number
        colour = np.where(labels[..., None] > 0, (90, 60, 140), (225, 170, 200))
        image = colour + random.normal(0, 10, colour.shape) + random.normal(0, 10, 3)
        tiles.append(Tile(image.clip(0, 255).astype(np.uint8), labels))
    return tiles


@pytest.fixture
def make_trainer():
    """Builds a trainer on small generated tiles; keywords change the recipe."""

    def make(method, device="cpu", recipe="demo", seed=0, settings=None, data_seed=1, **changes):
        config = load_config({"recipe": recipe})
        card = find_method(method)
        settings = {"head_name": card.defaults["head_name"]} | (settings or {})
        training = training_for(config, card, seed, settings)
        training = replace(training, recipe=replace(training.recipe, **changes))
        *labelled, last = spotted_tiles(data_seed)
        return Trainer(training, spotted_tiles(0), [*labelled, replace(last, labels=None)], device)

    return make
