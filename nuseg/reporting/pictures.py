"""The figures that show tissue. Each states the rule that chose its examples."""

import math
import textwrap
from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from nuseg.data.labels.reading import read_labels
from nuseg.data.pixels.images import read_image
from nuseg.data.samples import Sample, evenly_spread
from nuseg.data.sets.prepared import open_prepared
from nuseg.plan.grid import Grid, Pair
from nuseg.plan.rows import Row
from nuseg.reporting import wording
from nuseg.reporting.columns import IOU
from nuseg.reporting.drawing import WIDTH, Drawing, LeftOut, canvas
from nuseg.reporting.outcomes import COLOURS, PALETTE, prediction_file, read_outcomes
from nuseg.reporting.study import NUSEG_UDA, Study

Panel = tuple[str, np.ndarray]  # a title and uint8 RGB pixels

SIDE = 512
DOMAIN_EXAMPLES = 5
TRANSLATED_EXAMPLES = 2
CORNER = f"A larger image is cut to its top-left {SIDE} pixels."


def pictures(study: Study, grid: Grid) -> dict[str, Callable[[], Drawing]]:
    semi_supervised = [row for row in study.tables.get("table2", []) if row.group != "ceiling"]
    methods = dict.fromkeys(row.method for row in semi_supervised)
    shown = "nuseg_ssda" if "nuseg_ssda" in methods else next(iter(methods), None)
    fractions = [row for row in semi_supervised if row.method == shown]
    plain = [row for row in study.tables.get("table1", []) if not row.variant]
    compared = {
        "errors_unsupervised": ("table1", plain),
        "errors_label_fractions": ("table2", fractions),
        "errors_losses": ("table3", study.tables.get("table3", [])),
    }
    return {
        "domains": partial(domains, study, grid),
        "translations": partial(translations, study, grid),
        **{name: partial(error_maps, study, grid, *what) for name, what in compared.items()},
    }


def domains(study: Study, grid: Grid) -> Drawing:
    if not study.rows:
        raise LeftOut("It needs a finished row.")
    blocks = {}
    for name in dict.fromkeys(name for pair in study.scored_pairs for name in pair):
        chosen = evenly_spread(list(_samples(grid, name).values()), DOMAIN_EXAMPLES)
        blocks[wording.dataset_name(name)] = [(s.name, _corner(s)) for s in chosen]
    # One size for all, so that nuclei can be compared across domains.
    side = min(min(pixels.shape[:2]) for block in blocks.values() for _, pixels in block)
    cut = {name: [(n, pixels[:side, :side]) for n, pixels in b] for name, b in blocks.items()}
    return Drawing(
        _contact_sheet(cut, DOMAIN_EXAMPLES),
        f"The domains side by side: the top-left {side} pixels of images evenly spaced in order "
        "of name.",
    )


def translations(study: Study, grid: Grid) -> Drawing:
    rows = [study.find(Row("nuseg_uda", "no_adv_image")), study.find(NUSEG_UDA)]
    blocks: dict[str, list[Panel]] = {}
    for pair in study.pairs:
        folders = {
            row.label: grid.layout.run(grid.cell(row, pair, 0).run).illustrations / "translated"
            for row in rows
            if row
        }
        names = [{file.stem for file in folder.glob("*.png")} for folder in folders.values()]
        if len(names) < len(rows) or not (shared := sorted(set.intersection(*names))):
            raise LeftOut("It needs the pictures of nuseg_uda and of its variant no_adv_image.")
        sources, panels = _samples(grid, pair[0]), []
        targets = _samples(grid, pair[1]).values()
        for name, target in zip(shared[:TRANSLATED_EXAMPLES], targets, strict=False):
            panels.append((f"Source: {name}", _corner(sources[name])))
            panels += [(label, read_image(f / f"{name}.png")) for label, f in folders.items()]
            panels.append((f"Real target: {target.name}", _corner(target)))
        blocks[wording.direction_name(pair)] = panels
    return Drawing(
        _contact_sheet(blocks, 4),
        "Source images translated to the target without and with the image-adversarial loss, in "
        "the first repeat. Examples are the first source validation images and the first target "
        f"images by name. {CORNER}",
    )


def error_maps(study: Study, grid: Grid, table: str, rows: list[Row]) -> Drawing:
    if not rows:
        raise LeftOut(f"It needs a method of {wording.table_name(table)}.")
    blocks = {}
    for pair in study.pairs:
        place = median_example(study, rows, pair)
        repeat, name = study.direction(pair).tested.to_numpy()[place]
        sample = _samples(grid, pair[1])[name]
        assert sample.mask is not None
        truth = read_labels(sample.mask)[:SIDE, :SIDE] > 0
        drawn = np.repeat(np.where(truth, 70, 255).astype(np.uint8)[..., None], 3, axis=2)
        panels = [("Image", _corner(sample)), ("Truth", drawn)]
        for row in rows:
            cell = grid.cell(row, pair, int(repeat))
            file = prediction_file(
                grid.layout.run(cell.run).predictions(cell.readout, "last"), name
            )
            if not file.is_file():
                raise LeftOut(f"It needs the predicted masks of {cell.run.name}, which are gone.")
            errors = PALETTE[read_outcomes(file, sample.mask)[:SIDE, :SIDE]]
            iou = study.direction(pair).scores[row, "last"][IOU.name][place]
            panels.append((f"{wording.row_name(row)}\nIoU {100 * iou:.1f}", errors))
        blocks[f"{wording.direction_name(pair)}, image {name}"] = panels
    count = len(rows) + 2
    figure = _contact_sheet(blocks, max(math.ceil(count / math.ceil(count / 7)), 4))
    shown = ("True positive", "False negative", "False positive")
    key = [Patch(color=tuple(np.divide(COLOURS[name], 255)), label=name) for name in shown]
    figure.legend(handles=key, loc="outside upper center", ncols=3)
    return Drawing(
        figure,
        f"Errors of rows of {wording.table_name(table)}, final weights: true positives green, "
        "false positives red, false negatives blue. The example is the test image whose IoU, "
        f"averaged over these rows, is the median. {CORNER} Its IoU is of the whole image.",
    )


def median_example(study: Study, rows: list[Row], pair: Pair) -> int:
    """The place in `tested` of the image of middling difficulty; the lower of two."""
    scores = study.direction(pair).scores
    difficulty = np.mean([scores[row, "last"][IOU.name] for row in rows], axis=0)
    return int(np.argsort(difficulty, kind="stable")[(len(difficulty) - 1) // 2])


def _samples(grid: Grid, dataset: str) -> dict[str, Sample]:
    return {sample.name: sample for sample in open_prepared(grid.layout.dataset(dataset)).samples}


def _corner(sample: Sample) -> np.ndarray:
    return read_image(sample.image)[:SIDE, :SIDE]


def _contact_sheet(blocks: dict[str, list[Panel]], columns: int) -> Figure:
    """Titled panels under a heading for each block. One pair of axes, in inches, holds them all."""
    pitch, gap, line_height, heading_height = WIDTH / columns, 0.06, 0.105, 0.26
    side = pitch - gap
    figure = canvas(1)
    axes = figure.add_subplot()
    top = 0.0
    for heading, panels in blocks.items():
        top += heading_height
        axes.text(0, top - 0.06, heading, weight="bold")
        for start in range(0, len(panels), columns):
            line = panels[start : start + columns]
            titles = [_wrapped(title, int(side * 19.5)) for title, _ in line]
            top += line_height * max(title.count("\n") + 1 for title in titles) + 0.04
            for column, (title, (_, pixels)) in enumerate(zip(titles, line, strict=True)):
                left = column * pitch
                height, width = np.array(pixels.shape[:2]) * side / max(pixels.shape[:2])
                axes.imshow(pixels, extent=(left, left + width, top + height, top))
                axes.add_patch(Rectangle((left, top), width, height, fill=False, lw=0.4, ec="grey"))
                axes.text(left + side / 2, top - 0.02, title, ha="center", va="bottom", size=6.3)
            top += pitch
    axes.set(xlim=(-gap / 2, WIDTH - gap / 2), ylim=(top, 0))
    axes.set_axis_off()
    figure.set_figheight(top + 0.4)
    return figure


def _wrapped(title: str, width: int) -> str:
    return "\n".join(textwrap.fill(line, width) for line in title.splitlines())
