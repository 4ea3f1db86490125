"""Tuning is fair only if every method declares enough values to use its trials."""

import pytest

from nuseg.plan.trials import settings_to_try
from nuseg.specs.catalogue import find_method

TUNED = """
    adaptsegnet advent cellseg_ssda cellseg_uda da_adv endouda fda joint macenko mani nuseg_ssda
    nuseg_uda orclemb selfensemb target_statistics unimatch
"""


def trials(name):
    return settings_to_try(find_method(name), 5)


@pytest.mark.parametrize("name", TUNED.split())
def test_five_different_trials_use_every_declared_value(name):
    assert len({tuple(trial.items()) for trial in trials(name)}) == 5
    for setting, values in find_method(name).values_to_try.items():
        assert set(values) <= {trial[setting] for trial in trials(name)}


def test_the_three_adversaries_on_predictions_try_the_same_weights():
    assert trials("adaptsegnet") == trials("advent") == trials("da_adv")
