"""The files that cover a whole output folder: summary.csv, regions.csv and index.html."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import groupby
from pathlib import Path
from typing import Any

from nuseg.inference import region_counts
from nuseg.inference.ledger import Ledger
from nuseg.inference.mishaps import Mishaps
from nuseg.inference.output_files import INDEX, QUPATH_SCRIPT, REGIONS, SUMMARY, link, output_names
from nuseg.inference.results import Result, per_mm2
from nuseg.support.pages import render_page
from nuseg.support.spreadsheet import as_text

NAMES = (SUMMARY, INDEX, QUPATH_SCRIPT)
# No input's name starts with a slash.
_KEY = "/summary"


@dataclass(frozen=True)
class _Case:
    name: str
    inputs: int
    nuclei: int
    tissue_mm2: float | None
    nuclei_per_mm2: float | None


def require_replaceable(ledger: Ledger, with_regions: bool) -> None:
    """Asked before any work, so that an edited summary does not stop the job at its end."""
    with ledger.record(_KEY) as record:
        with_regions = with_regions or REGIONS in record.names
        record.require_replaceable([*NAMES, *[REGIONS] * with_regions])


def summarise(ledger: Ledger, mishaps: Mishaps) -> None:
    """Rewrite the files from all that any job has finished, or failed at, in the folder."""
    with ledger.record(_KEY) as record:
        failures = mishaps.failures()
        finished = mishaps.not_failed_since(ledger.completed())
        finished.sort(key=lambda facts: facts["result"]["image"])
        done = [Result(**facts["result"]) for facts in finished]
        region_rows = [row for facts in finished for row in facts.get("regions", ())]
        names = [*NAMES, *[REGIONS] * bool(region_rows)]
        with record.replacing(names) as drafts:
            results = sorted(done + failures, key=lambda result: (result.image, result.input))
            columns = [field.name for field in fields(Result)]
            _write_table(drafts[SUMMARY], columns, map(vars, results))
            if region_rows:
                _write_table(drafts[REGIONS], region_counts.COLUMNS, region_rows)
            page = _index(ledger.out, done, failures, mishaps.unread(), bool(region_rows))
            drafts[INDEX].write_text(page, "utf-8", "backslashreplace")
            drafts[QUPATH_SCRIPT].write_bytes(Path(__file__).with_name(QUPATH_SCRIPT).read_bytes())


def _write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    # The byte-order mark tells Excel that names are in UTF-8.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        for row in rows:
            cells = (row[column] for column in columns)
            writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in cells)


def _index(
    out: Path, done: list[Result], failed: list[Result], unread: list[str], has_regions: bool
) -> str:
    rows = [(result, _links(out, result.image)) for result in done]
    by_case = groupby(sorted(done, key=lambda result: result.case), lambda result: result.case)
    return render_page(
        Path(__file__).with_name(INDEX),
        doubtful=[row for row in rows if row[0].warnings],
        others=[row for row in rows if not row[0].warnings],
        failed=failed,
        unread=unread,
        cases=[_case(name, list(results)) for name, results in by_case if name],
        has_regions=has_regions,
        total=sum(result.nuclei or 0 for result in done),
        models=sorted({(result.method, result.model) for result in done}),
    )


def _case(name: str, results: list[Result]) -> _Case:
    nuclei = sum(result.nuclei or 0 for result in results)
    areas = [result.tissue_mm2 for result in results if result.tissue_mm2 is not None]
    tissue = sum(areas) if len(areas) == len(results) else None
    return _Case(name, len(results), nuclei, tissue, per_mm2(nuclei, tissue))


def _links(out: Path, name: str) -> dict[str, str]:
    names = output_names(name, with_mask=False)
    if not (out / names["page"]).is_file():  # Version 0.2.0 wrote none.
        names["page"] = names["thumbnail"] = names["overlay"]
    return {kind: link(names[kind]) for kind in ("page", "thumbnail", "outlines", "table")}
