"""Tuning is fair only if every method declares as many trials as it is given."""

from itertools import product

import pytest

from nuseg.methods.loading import method_class
from nuseg.specs.catalogue import find_method

TUNED = """
    adaptsegnet advent cellseg_ssda cellseg_uda da_adv endouda fda joint macenko mani nuseg_ssda
    nuseg_uda orclemb selfensemb target_statistics unimatch
"""


@pytest.mark.parametrize("name", TUNED.split())
def test_four_different_trials_beside_the_defaults(name):
    values, card = method_class(name).values_to_try, find_method(name)
    trials = [
        card.changed(dict(zip(values, one, strict=True))) for one in product(*values.values())
    ]
    assert all(trials)
    assert len(trials) == len({tuple(trial.items()) for trial in trials}) == 4


def test_the_three_adversaries_on_predictions_try_the_same_weights():
    first, *others = (method_class(n).values_to_try for n in ("adaptsegnet", "advent", "da_adv"))
    assert others == [first, first]
