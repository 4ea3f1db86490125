from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from nuseg.data.sets.demo import generate
from nuseg.plan.config import load_config
from nuseg.plan.grid import training_for
from nuseg.specs.catalogue import find_method
from nuseg.training.domain import Tile
from nuseg.training.trainer import Trainer


@pytest.fixture(scope="session")
def tissue():
    """Four labelled tiles of the source, and four of the target."""
    return [
        [Tile(image, labels.astype(np.int32)) for image, labels in islice(generate(name), 4)]
        for name in ("demo_a", "demo_b")
    ]


@pytest.fixture(scope="session")
def make_trainer(tissue):
    """A trainer under the demo recipe, changed by any further keywords."""
    config = load_config({"recipe": "demo"})

    def make(name, settings=None, source=tissue[0], target=tissue[1], **changes):
        card = find_method(name)
        # The demo gives every method the binary head. Here each keeps its own.
        settings = {"head_name": card.defaults["head_name"]} | (settings or {})
        training = training_for(config, card, 0, settings)
        # Weight decay would move weights that learn nothing.
        recipe = replace(training.recipe, weight_decay=0.0, **changes)
        return Trainer(replace(training, recipe=recipe), source, target)

    return make
