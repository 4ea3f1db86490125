"""A table's three files."""

from pathlib import Path

from nuseg.plan.rows import LEADERBOARD
from nuseg.reporting import wording
from nuseg.reporting.frames import write_csv
from nuseg.reporting.leaderboard import leaderboard_frame, leaderboard_sheets
from nuseg.reporting.sheets import latex, markdown
from nuseg.reporting.study import Study
from nuseg.reporting.tables import table_frame, table_sheets
from nuseg.reporting.tuning import Tuning
from nuseg.support.atomic import write_text


def write_table(study: Study, table: str, folder: Path) -> None:
    """`folder` lies in a recipe's results, whose trials the leaderboard quotes."""
    if table == LEADERBOARD:
        tuning = Tuning.load(folder.parent)
        frame, sheets = leaderboard_frame(study, tuning), leaderboard_sheets(study, tuning)
    else:
        headlines, details = table_sheets(study, table)
        frame, sheets = table_frame(study, table), headlines + details
    title, cautions = wording.table_title(table), wording.cautions(study, table)
    write_csv(folder / f"{table}.csv", frame)
    write_text(folder / f"{table}.md", markdown(title, cautions, sheets))
    write_text(folder / f"{table}.tex", latex(title, cautions, sheets))
