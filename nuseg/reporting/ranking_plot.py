"""The leaderboard's figure: each method's mean gain, beside its gain in every direction."""

import numpy as np

from nuseg.plan.rows import LEADERBOARD
from nuseg.reporting import wording
from nuseg.reporting.drawing import Drawing, LeftOut, canvas
from nuseg.reporting.intervals import ALPHA
from nuseg.reporting.leaderboard import POINTS, Leaderboard
from nuseg.reporting.panels import GROUP_COLOURS, interval_caption, list_rows, whisker
from nuseg.reporting.study import SOURCE_ONLY, Study

# In IoU. Colours saturate here, so that one collapse does not bleach all other cells.
FULL_COLOUR = 0.15


def leaderboard(study: Study) -> Drawing:
    board = Leaderboard(study)
    if not (study.tables[LEADERBOARD] and board.tests):
        raise LeftOut("It needs source_only and another row of the leaderboard.")
    rows, pairs = [*board.ranked, *board.supervised], board.iou.pairs
    figure = canvas(len(rows) * 0.19 + 1.05)
    forest, grid = figure.subplots(1, 2, sharey=True, width_ratios=[4, 0.4 + 0.75 * len(pairs)])

    gains = np.array([list(board.gains(row).values()) for row in rows])
    grid.imshow(gains, cmap="RdBu", vmin=-FULL_COLOUR, vmax=FULL_COLOUR, aspect="auto")
    for (line, column), gain in np.ndenumerate(gains):
        ink = "white" if abs(gain) > 0.6 * FULL_COLOUR else "black"
        text = POINTS.show(gain, signed=rows[line] != SOURCE_ONLY)
        grid.text(column, line, text, ha="center", va="center", size=6.5, color=ink)
    names = [wording.direction_name(pair).replace(" → ", "\n↓\n") for pair in pairs]
    grid.set_xticks(range(len(pairs)), names, size=6, linespacing=1)
    grid.tick_params(length=0)
    grid.spines[:].set_visible(False)
    grid.set_title("Gain in each direction")

    for row, test in board.tests.items():
        whisker(forest, test.difference, rows.index(row), GROUP_COLOURS[row.group], test.p < ALPHA)
    list_rows(forest, rows)
    forest.set(title="Mean gain", xlabel="IoU points over source-only training")
    for axes in (forest, grid) if board.supervised else ():
        axes.axhline(len(board.ranked) - 0.5, color="black", lw=0.6)
    below = " Rows below the rule use target labels." if board.supervised else ""
    return Drawing(
        figure,
        "Paired gains over source-only training, final weights, best first. The mean gives every "
        f"direction the same weight.{interval_caption(study, marked=True)}{below} The paper's "
        "method is dark blue, its baselines light blue, those that it left out green, and ours "
        "orange.",
    )
