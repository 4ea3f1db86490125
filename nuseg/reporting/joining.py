"""Two studies of one recipe as one, so that its rows can be trained on several machines."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from nuseg.errors import NusegError
from nuseg.plan.rows import Row
from nuseg.reporting.frames import ROW_KEY
from nuseg.reporting.study import Study

PLACE = ["source", "target", *ROW_KEY]


def joined(published: Study, new: Study, order: dict[str, list[Row]]) -> Study:
    """What both hold stays as published. Rows follow `order`, and those not in it come last."""
    theirs, ours = dict(_conditions(published)), dict(_conditions(new))
    for name in sorted(theirs.keys() & ours.keys()):
        if theirs[name] != ours[name]:
            raise NusegError(
                f"The new rows cannot join the published ones, since they differ in {name}: "
                f"{ours[name]} against {theirs[name]}. Train them alike, or name another folder "
                "with --published."
            )
    tables = {}
    for table in published.tables | new.tables:
        held = dict.fromkeys([*published.tables.get(table, ()), *new.tables.get(table, ())])
        place = {row: number for number, row in enumerate(order.get(table, ()))}
        tables[table] = sorted(held, key=lambda row: place.get(row, len(place)))
    return replace(
        new,
        directions=published.directions | new.directions,
        full_rows=published.full_rows | new.full_rows,
        generated=list(dict.fromkeys(published.generated + new.generated)),
        without_patients=list(dict.fromkeys(published.without_patients + new.without_patients)),
        settings=published.settings | new.settings,
        training=published.training | new.training,
        tables=tables,
        trainings=new.trainings | published.trainings,
        scores=_extended(published.scores, new.scores, PLACE),
        validation_scores=_extended(published.validation_scores, new.validation_scores, PLACE),
        runs=_extended(published.runs, new.runs, ["training"]),
        curves=_extended(published.curves, new.curves, ["training"]),
    )


def _conditions(study: Study) -> Iterator[tuple[str, Any]]:
    """What rows must share to stand in one table."""
    for name in ("protocol", "steps", "split", "repeats"):
        yield name, getattr(study, name)
    yield from study.training.items()
    if commits := sorted(set(study.runs.commit) - {""}):
        yield "the commit", ", ".join(commits)
    for table, pairs in study.directions.items():
        yield f"the directions of {table}", pairs
    for method, settings in study.settings.items():
        for name, value in settings.items():
            yield f"the setting {name} of {method}", value
    for entry in " ".join(study.runs.data).split():
        dataset, _, checksum = entry.rpartition("=")
        yield f"the checksum of {dataset}", checksum


def _extended(kept: pd.DataFrame, new: pd.DataFrame, key: list[str]) -> pd.DataFrame:
    added = new[~pd.MultiIndex.from_frame(new[key]).isin(pd.MultiIndex.from_frame(kept[key]))]
    parts = [part for part in (kept, added) if len(part)]
    return pd.concat(parts, ignore_index=True) if parts else kept
