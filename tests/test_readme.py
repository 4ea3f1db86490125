import csv
import re

import pytest

from nuseg.support.locations import BUNDLED

PAGES = [BUNDLED / "README.md", *sorted(BUNDLED.glob("docs/*.md"))]


def test_the_headline_table_is_the_published_one():
    table = BUNDLED / "results/published/fast/tables/leaderboard.csv"
    lines = csv.DictReader(table.read_text(encoding="utf-8").splitlines())
    published = {line["label"]: line for line in lines}
    text = PAGES[0].read_text(encoding="utf-8")
    rows = re.findall(r"^\| (.+) \| (.+ ± .+) \| (.+ ± .+) \|$", text, re.MULTILINE)
    assert rows
    for label, *figures in rows:
        for figure, column in zip(figures, ["iou", "iou_vs_source_only"], strict=True):
            mean, high = (100 * float(published[label][column + end]) for end in ("", "_high"))
            assert figure == f"{mean:.1f} ± {high - mean:.1f}", label


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_heading(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = target.partition("#")
        file = page.parent / name if name else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", file.read_text(encoding="utf-8"), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in anchors, target
