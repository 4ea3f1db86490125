"""What all figures share: their look, and how they are saved and listed."""

import json
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from nuseg.reporting import wording
from nuseg.reporting.study import FIGURE_INDEX, PROTOCOL, Study
from nuseg.support.atomic import atomic_path, write_text
from nuseg.support.phrases import counted

WIDTH = 7.2  # inches: both columns of a journal's page
MUTED = "#5d6474"
STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e8e9ee",
    "lines.linewidth": 1.2,
    "lines.markersize": 4.5,
    "legend.frameon": False,
    "legend.fontsize": 7,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "figure.dpi": 250,
    "figure.constrained_layout.w_pad": 0.07,
    "text.parse_math": False,  # a label with two dollar signs is still text
}


class LeftOut(Exception):
    """A figure cannot be drawn from the rows that were run. The message says what it needs."""


@dataclass(frozen=True)
class Drawing:
    figure: Figure
    caption: str


def canvas(height: float) -> Figure:
    return Figure((WIDTH, height + 0.25), layout="constrained")


def write_figures(study: Study, makers: Mapping[str, Callable[[], Drawing]], folder: Path) -> None:
    """Each as PNG and PDF, then an index of their captions and of why any is left out."""
    index = {}
    with matplotlib.rc_context(STYLE):
        for name, make in makers.items():
            try:
                drawing = make()
            except LeftOut as reason:
                index[name] = {"left_out": str(reason)}
                for suffix in ("png", "pdf"):
                    (folder / f"{name}.{suffix}").unlink(missing_ok=True)
            else:
                _save(drawing.figure, _footer(study), folder / name)
                index[name] = {"caption": drawing.caption}
    write_text(folder / FIGURE_INDEX, json.dumps(index, indent=1) + "\n")


def _footer(study: Study) -> str:
    """A figure travels without its report, so it says itself what it rests on."""
    repeats = counted(study.repeats, "repeat")
    partial = any(len(study.tables[name]) < full for name, full in study.full_rows.items())
    extent = ", partial results" if partial or study.repeats < study.full_repeats else ""
    earlier = f", under {wording.EARLIER_PROTOCOL}" if study.protocol < PROTOCOL else ""
    text = f"Recipe {study.recipe}, {repeats}{extent}{earlier}. {wording.generated_tissue(study)}"
    return textwrap.fill(text, 135)


def _save(figure: Figure, footer: str, stem: Path) -> None:
    figure.supxlabel(footer, fontsize=6.5, color=MUTED)
    # Laid out once for both files.
    figure.draw_without_rendering()
    figure.set_layout_engine(None)
    with atomic_path(stem.with_suffix(".png")) as draft:
        figure.savefig(draft, pil_kwargs={"compress_level": 3})
    with atomic_path(stem.with_suffix(".pdf")) as draft:
        figure.savefig(draft, metadata={"CreationDate": None})
