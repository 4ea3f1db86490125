"""What a data set holds and every problem in it, for `nuseg check` and before training."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nuseg.data.checks.inspection import Facts, inspect, typical_diameter
from nuseg.data.pixels.appearance import Appearance
from nuseg.data.samples import DataSet
from nuseg.data.sets.survey import refuse
from nuseg.support.phrases import counted, some


@dataclass(frozen=True)
class CheckReport:
    """`problems` stop training and `notes` do not. `page` is the contact sheet, if any."""

    dataset: DataSet
    summary: dict[str, str]
    problems: list[str]
    notes: list[str]
    page: Path | None = None

    def __str__(self) -> str:
        lines = [f"{heading:<13}{value}" for heading, value in self.summary.items()]
        if self.page:
            lines.append(f"{'Pictures':<13}{self.page}")
        for noun, items in (("note", self.notes), ("problem", self.problems)):
            if items:
                lines += ["", f"{counted(len(items), noun)}:", *(f"- {item}" for item in items)]
        return "\n".join(lines if self.problems else [*lines, "", "No problems."])


def check(data: str | Path, out: str | Path | None = None, mpp: float | None = None) -> CheckReport:
    """Read every file of `data`, a built-in name or a folder, and report on it.

    Problems in the files are returned in the report, not raised. With `out`, an HTML file or a
    folder for `check.html`, the report is also written as a page with a contact sheet. `mpp`
    overrides every image's pixel size.
    """
    from nuseg.data.checks.contact_sheet import ContactSheet, require_replaceable
    from nuseg.data.sets.opening import survey, with_pixel_size

    found = survey(data)
    found = replace(found, dataset=with_pixel_size(found.dataset, mpp))
    page = None if out is None else Path(out).expanduser()
    if page and page.suffix.lower() not in (".html", ".htm"):
        page /= "check.html"
    if page:
        require_replaceable(page)
    sheet = ContactSheet(found.dataset)
    seen = inspect(found.dataset, sheet.add if page else None)
    report = CheckReport(
        found.dataset,
        _summary(found.dataset, seen.facts),
        [*found.problems, *seen.problems],
        [*found.notes, *seen.notes],
        page,
    )
    if page:
        sheet.write(page, seen.facts, report=report)
    return report


def require_sound(dataset: DataSet) -> None:
    """Read every file, and raise one NusegError that lists all the problems."""
    refuse(dataset.name, inspect(dataset).problems)


def _summary(dataset: DataSet, facts: list[Facts]) -> dict[str, str]:
    samples = dataset.samples
    slides = [found for found in facts if found.is_slide]
    tiles = [found for found in facts if not found.is_slide]
    kinds = [
        counted(len(group), noun) for group, noun in ((tiles, "image"), (slides, "slide")) if group
    ]
    labelled = sum(sample.mask is not None for sample in samples)
    patients = {sample.patient for sample in samples if sample.patient}
    sizes = Counter(f"{found.size[0]} x {found.size[1]}" for found in facts if found.size)
    summary = {
        "Data set": dataset.name + (" (generated tissue)" if dataset.generated else ""),
        "Licence": dataset.licence,
        "Holds": f"{' and '.join(kinds)}, {labelled or 'none'} labelled",
        "Patients": str(len(patients) or "not given; each image counts as one"),
        "Sizes": _tally(sizes) or "none could be read",
        "Pixel size": _pixel_sizes(facts),
    }
    if splits := Counter(str(sample.split) for sample in samples if sample.split):
        summary["Split"] = _tally(splits)
    if looks := Counter(
        str(f.appearance) for f in facts if f.appearance not in (None, Appearance.BLANK)
    ):
        summary["Looks like"] = _tally(looks)
    if marked := [found for found in facts if found.nuclei is not None]:
        summary["Labelled"] = _labelled_area(marked)
    if pixels := typical_diameter(facts, microns=False):
        microns = typical_diameter(facts, microns=True)
        across = f"{pixels:.0f} pixels" + (f" or {microns:.1f} µm" if microns else "")
        total = sum(found.nuclei or 0 for found in facts)
        summary["Nuclei"] = f"{total:,}, typically {across} across"
    return summary


def _labelled_area(facts: list[Facts]) -> str:
    pixels = sum(found.labelled_pixels for found in facts)
    share = 100 * pixels / sum(math.prod(found.size or ()) for found in facts)
    text = f"{pixels:,.0f} pixels"
    if all(found.mpp for found in facts):
        square_microns = sum(found.labelled_pixels * (found.mpp or 0) ** 2 for found in facts)
        text += f" or {_three_digits(square_microns / 1e6)} mm²"
    text += f", {_three_digits(share)}% of {counted(len(facts), 'image')}"
    regions = sum(found.regions for found in facts)
    return f"{text}, with {counted(regions, 'finished region')}" if regions else text


def _three_digits(number: float) -> str:
    return np.format_float_positional(number, precision=3, fractional=False, trim="-")


def _tally(counts: Counter[str]) -> str:
    return some([f"{value} ({count})" for value, count in counts.most_common()], 4)


def _pixel_sizes(facts: list[Facts]) -> str:
    known = [found.mpp for found in facts if found.mpp]
    if not known:
        return "not stated"
    extremes = dict.fromkeys(f"{extreme(known):.3g}" for extreme in (min, max))
    unknown = len(facts) - len(known)
    return f"{' to '.join(extremes)} µm" + (f"; not stated for {unknown}" if unknown else "")
