"""The trials of the target `tune`: as many for every method, on the same directions."""

import hashlib
import math
from collections import Counter
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from nuseg.errors import NusegError
from nuseg.plan.config import Pair, tuning_pairs_of
from nuseg.plan.grid import Grid, seed_of
from nuseg.plan.rows import Row
from nuseg.specs.catalogue import Card
from nuseg.specs.runs import Readout, Run

UNADAPTED = "source_only"
MOST_COMBINATIONS = 10_000


@dataclass(frozen=True)
class Trial:
    """One setting of a method in one direction. Number 0 has the published settings."""

    method: str
    number: int
    settings: dict[str, Any]
    pair: Pair
    run: Run


def trials_of(grid: Grid) -> list[Trial]:
    """Those of the methods that were asked for, after `source_only`'s, which is the reference."""
    asked = grid.config["methods"] or grid.cards
    cards = [
        card
        for name, card in grid.cards.items()
        if name in asked and name != UNADAPTED and not (card.outside or card.trained_as)
    ]
    budget = grid.config["tuning"]["trials"]
    cards.insert(0, replace(grid.cards[UNADAPTED], values_to_try={}))
    return [
        _trial(grid, card, number, settings, pair)
        for card in cards
        for number, settings in enumerate(settings_to_try(card, budget))
        for pair in tuning_pairs_of(grid.config, grid.recipe_name)
    ]


def settings_to_try(card: Card, budget: int) -> list[dict[str, Any]]:
    """The published settings, then other combinations of the declared values, up to `budget`.

    Each next one has the values least used so far and, among those, lies farthest from the
    earlier ones. So a larger budget only adds trials.
    """
    names = sorted(card.values_to_try)
    levels = [_levels(card, name) for name in names]
    if math.prod(map(len, levels)) > MOST_COMBINATIONS:
        raise NusegError(
            f"{card.file}: values_to_try has over {MOST_COMBINATIONS:,} combinations. "
            "Declare fewer values."
        )
    defaults = [card.checked(name, card.defaults[name]) for name in names]
    chosen = [tuple(map(list.index, levels, defaults, strict=True))]
    points = sorted(product(*(range(len(values)) for values in levels)), key=_scrambled)
    nearest = dict.fromkeys(points, math.inf)
    uses: Counter[tuple[int, int]] = Counter()
    while len(chosen) < min(budget, len(points)):
        uses.update(enumerate(chosen[-1]))
        del nearest[chosen[-1]]
        nearest = {p: min(d, _distance(p, chosen[-1], levels)) for p, d in nearest.items()}
        used = {point: sum(uses[value] for value in enumerate(point)) for point in nearest}
        chosen.append(min(nearest, key=lambda point: (used[point], -nearest[point])))
    return [
        {name: values[index] for name, values, index in zip(names, levels, picks, strict=True)}
        for picks in chosen
    ]


def _levels(card: Card, name: str) -> list[Any]:
    """A setting's distinct values, its default included; numbers in order."""
    values = [card.checked(name, v) for v in (card.defaults[name], *card.values_to_try[name])]
    distinct = [value for place, value in enumerate(values) if value not in values[:place]]
    return sorted(distinct) if all(isinstance(v, int | float) for v in distinct) else distinct


def _distance(a: tuple[int, ...], b: tuple[int, ...], levels: list[list[Any]]) -> float:
    steps = zip(a, b, levels, strict=True)
    return round(sum(((i - j) / len(values)) ** 2 for i, j, values in steps), 9)


def _scrambled(point: tuple[int, ...]) -> bytes:
    """Breaks ties with no lean towards small values."""
    return hashlib.sha256(repr(point).encode()).digest()


def _trial(grid: Grid, card: Card, number: int, settings: dict[str, Any], pair: Pair) -> Trial:
    labelled = grid.config["tuning"]["labelled_pct"] if card.target_labels == "required" else 0
    run = grid.cell(Row(card.name, labelled_pct=labelled, settings=settings), pair, 0).run
    # A seed of its own: the tables would otherwise repeat the very run that won by chance.
    training = replace(
        run.training, seed=seed_of(pair, "tuning"), recipe=replace(run.training.recipe, snapshots=1)
    )
    run = replace(
        run,
        name=f"{pair[0]}-to-{pair[1]}/{card.name}/trial{number}",
        training=training,
        readouts=(Readout(pair[1]),),
        trial=True,
    )
    return Trial(card.name, number, settings, pair, run)
