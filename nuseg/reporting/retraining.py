"""Two trainings compared straight from their run folders, such as one method under other seeds."""

from collections.abc import Sequence
from pathlib import Path

from nuseg.errors import NusegError
from nuseg.plan.rows import Row
from nuseg.reporting.columns import METRICS
from nuseg.reporting.direction import aligned
from nuseg.reporting.frames import ROW_KEY, RUN_SCORE_COLUMNS, Line, read_scores, scores_frame
from nuseg.reporting.intervals import Estimate, Series, estimate
from nuseg.reporting.row_keys import named
from nuseg.specs.layout import RunFolder


def compare_trainings(*directions: Sequence[Path | str], metric: str = "iou") -> Estimate:
    """The first training minus the second, as a table would give it, under the final weights.

    Each argument is one direction's two folders, which each hold `repeat0`, `repeat1` and so on.
    """
    [chosen] = named("metric", [metric], {known.name: known for known in METRICS})
    gains = [_gain(Path(first), Path(second), metric) for first, second in directions]
    return estimate(gains, 2 * chosen.least_noise**2)


def _gain(first: Path, second: Path, metric: str) -> Series:
    sides = {Row("first"): first, Row("second"): second}
    repeats = len(list(first.glob("repeat*/scores.csv")))
    if not repeats:
        raise NusegError(f"{first} has no repeat0/scores.csv. Name the folder above the repeats.")
    test, validation = [], []
    for row, training in sides.items():
        for repeat in range(repeats):
            run = RunFolder(training / f"repeat{repeat}")
            test.extend(_scores(run.scores, row, repeat))
            if run.validation_scores.is_file():
                validation.extend(_scores(run.validation_scores, row, repeat))
    names = {row: str(training) for row, training in sides.items()}
    found = aligned(test[0]["target"], scores_frame(test), scores_frame(validation), names, repeats)
    ours, theirs = (found.series(row, metric) for row in sides)
    return ours - theirs


def _scores(path: Path, row: Row, repeat: int) -> list[Line]:
    """With the method's refinement at test time, whose readout is named after the target alone."""
    if not (lines := read_scores(path, RUN_SCORE_COLUMNS)):
        raise NusegError(f"{path} has no scores. Make the run again.")
    target = min(line["readout"] for line in lines)
    identity = {name: getattr(row, name) for name in ROW_KEY} | {"target": target, "repeat": repeat}
    return [identity | line for line in lines if line["readout"] == target]
