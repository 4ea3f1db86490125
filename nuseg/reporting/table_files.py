"""A table's three files."""

from pathlib import Path

from nuseg.plan.rows import LEADERBOARD
from nuseg.reporting import wording
from nuseg.reporting.frames import write_csv
from nuseg.reporting.leaderboard import leaderboard_frame, leaderboard_sheets
from nuseg.reporting.sheets import latex, markdown
from nuseg.reporting.study import Study
from nuseg.reporting.tables import table_frame, table_sheets
from nuseg.support.atomic import write_text


def write_table(study: Study, table: str, folder: Path) -> None:
    if table == LEADERBOARD:
        frame, sheets = leaderboard_frame(study), leaderboard_sheets(study)
    else:
        headlines, details = table_sheets(study, table)
        frame, sheets = table_frame(study, table), headlines + details
    title, cautions = wording.table_title(table), wording.cautions(study, table)
    write_csv(folder / f"{table}.csv", frame)
    write_text(folder / f"{table}.md", markdown(title, cautions, sheets))
    write_text(folder / f"{table}.tex", latex(title, cautions, sheets))
