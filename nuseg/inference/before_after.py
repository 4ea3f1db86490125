"""The page that shows a user without labels what adaptation changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nuseg.data.pixels.slides import Picture
from nuseg.data.samples import evenly_spread
from nuseg.inference.detection import number_nuclei
from nuseg.inference.outlines import trace
from nuseg.inference.overlays import draw
from nuseg.models.model import Model
from nuseg.support.atomic import write_text
from nuseg.support.pages import data_uri, render_page

MOST_TILES = 12
GAINED, LOST = (0, 114, 255), (255, 140, 0)


@dataclass(frozen=True)
class _Row:
    before: str
    after: str
    change: str
    count_before: int
    count_after: int


def write_comparison(before: Model, after: Model, tiles: Sequence[np.ndarray], path: Path) -> None:
    """Write a self-contained page of some uint8 (h, w, 3) `tiles`, at the models' pixel size."""
    rows = [_compare(before, after, tile) for tile in evenly_spread(tiles, MOST_TILES)]
    page = render_page(
        Path(__file__).with_name("before_after.html"),
        rows=rows,
        methods=(before.method, after.method),
        colours={"gained": GAINED, "lost": LOST},
    )
    write_text(Path(path), page)


def _compare(before: Model, after: Model, tile: np.ndarray) -> _Row:
    old, new = (number_nuclei(model, Picture(tile)) for model in (before, after))
    change = tile.copy()
    for changed, colour in ((new > 0) & (old == 0), GAINED), ((old > 0) & (new == 0), LOST):
        change[changed] = (tile[changed] + 2 * np.array(colour)) // 3
    counts = int(old.max()), int(new.max())
    return _Row(_outlined(tile, old), _outlined(tile, new), data_uri(change), *counts)


def _outlined(tile: np.ndarray, labels: np.ndarray) -> str:
    canvas = tile.copy()
    draw(canvas, trace(labels))
    return data_uri(canvas)
