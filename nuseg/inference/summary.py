"""summary.csv and index.html: a row and a picture for each input."""

import csv
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from urllib.parse import quote

from nuseg.inference.outputs import output_names
from nuseg.support.pages import render_page
from nuseg.support.spreadsheet import as_text

SUMMARY_NAMES = ("summary.csv", "index.html")


@dataclass(frozen=True)
class Result:
    """One row of summary.csv. `status` is `done` or `failed`, and `note` says why it failed."""

    image: str
    status: str
    nuclei: int | None = None
    width_px: int | None = None
    height_px: int | None = None
    mpp: float | None = None
    mean_area_um2: float | None = None
    mean_area_px2: float | None = None
    mean_hematoxylin: float | None = None
    method: str = ""
    model: str = ""
    input: str = ""
    note: str = ""


def write_summary(results: Sequence[Result], out: Path, table: Path, page: Path) -> None:
    """Write the `table` and the `page` of `results`, whose files are in `out`."""
    # The byte-order mark tells Excel that names are in UTF-8.
    with table.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(field.name for field in fields(Result))
        for result in results:
            cells = asdict(result).values()
            writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in cells)

    done = [result for result in results if result.status == "done"]
    html = render_page(
        Path(__file__).with_name("index.html"),
        done=[(result, _links(out, result.image)) for result in done],
        failed=[result for result in results if result.status != "done"],
        total=sum(result.nuclei or 0 for result in done),
        models=sorted({(result.method, result.model) for result in done}),
    )
    page.write_text(html, "utf-8", "backslashreplace")


def _links(out: Path, stem: str) -> dict[str, str]:
    names = [name for name in output_names(stem, with_mask=True) if (out / name).is_file()]
    return {name.split("/")[0]: quote(name, errors="surrogateescape") for name in names}
