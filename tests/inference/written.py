"""What `predict` left in its folder."""

import csv

SUMMARIES = {"summary.csv", "index.html", "import_outlines.groovy"}


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def counts(out):
    return [(row["image"], row["nuclei"]) for row in rows(out / "summary.csv")]


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix() for path in found if ".nuseg" not in path.parts}
