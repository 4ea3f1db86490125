from collections import Counter
from math import prod
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nuseg.errors import NusegError
from nuseg.plan.config import load_config
from nuseg.plan.grid import Grid
from nuseg.plan.trials import settings_to_try, trials_of
from nuseg.specs.catalogue import Card

MINE = """
from .source_only import SourceOnly

class Mine(SourceOnly):
    label = "Mine"
    group = "modern"
    uses_target = True
    values_to_try = {"weight": [0.001, 0.01, 1, 10]}
    weight: float = 0.1
    size: int = 3
"""
CHILD = """
from .mine import Mine

class Child(Mine):
    label = "Child"
    target_labels = "required"
"""


def card(**values):
    return Card("mine", Path("mine.py"), values_to_try=values, defaults=dict.fromkeys(values, 0))


def trials(**overrides):
    return trials_of(Grid(load_config(overrides)))


def test_the_trials_of_one_setting_spread_over_its_range():
    tried = settings_to_try(card(a=list(range(1, 9))), 5)
    assert [trial["a"] for trial in tried[:3]] == [0, 8, 4]
    assert {trial["a"] for trial in tried[3:]} == {2, 6}


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 4), min_size=1, max_size=3), st.integers(1, 8))
def test_trials_are_distinct_start_as_published_and_use_values_evenly(counts, budget):
    values = {f"s{place}": list(range(count + 1)) for place, count in enumerate(counts)}
    tried = settings_to_try(card(**values), budget)
    combinations = prod(count + 1 for count in counts)
    assert len({str(trial) for trial in tried}) == len(tried) == min(budget, combinations)
    assert set(tried[0].values()) == {0}
    assert settings_to_try(card(**values), budget + 1)[:budget] == tried
    for name, declared in values.items():
        uses = Counter(trial[name] for trial in tried)
        assert max(uses.values()) - min(uses[value] for value in declared) <= 2
        assert len(uses) == min(len(tried), len(declared))


def test_a_method_that_declares_nothing_has_its_published_trial():
    assert settings_to_try(card(), 5) == [{}]


def test_too_many_combinations_are_refused():
    with pytest.raises(NusegError, match="over 10,000 combinations"):
        settings_to_try(card(**{name: list(range(10)) for name in "abcdefghij"}), 5)


def test_methods_get_the_same_budget_directions_and_seeds(add_baseline):
    add_baseline("mine.py", MINE)
    add_baseline("child.py", CHILD)
    planned = trials(methods=["mine", "child", "target_trained"], tuning={"trials": 4})
    assert Counter(t.method for t in planned) == {"source_only": 3, "mine": 12, "child": 12}
    pairs = {trial.pair for trial in planned}
    labs = ["monuseg", "nuinsseg", "tnbc"]
    assert sorted(source for source, _ in pairs) == sorted(target for _, target in pairs) == labs
    seeds = {trial.run.training.seed for trial in planned}
    assert len(seeds) == 3
    assert not seeds & {run.training.seed for run in Grid(load_config()).runs().values()}
    assert {(t.method, t.run.labelled_pct) for t in planned if t.number} == {
        ("mine", 0),
        ("child", 25),
    }


def test_freezing_a_choice_changes_no_trial_and_other_settings_stay(add_baseline):
    add_baseline("mine.py", MINE)
    before = trials(methods=["mine"], settings={"mine": {"size": 5}})
    assert trials(methods=["mine"], settings={"mine": {"size": 5, "weight": 10}}) == before
    published = next(trial for trial in before if trial.method == "mine")
    assert (published.settings, published.run.training.settings) == ({"weight": 0.1}, {"size": 5})
