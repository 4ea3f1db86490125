"""report.html: the verdicts, tables and figures on one self-contained page."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from nuseg.data.pixels.images import read_image
from nuseg.errors import NusegError
from nuseg.plan.rows import LEADERBOARD
from nuseg.reporting import wording
from nuseg.reporting.agreement import agreement_sheets, agreements, differing_settings
from nuseg.reporting.claims import CLAIMS, claim_scopes, claims_frame, rule_on
from nuseg.reporting.frames import write_csv
from nuseg.reporting.leaderboard import leaderboard_sheets
from nuseg.reporting.study import FIGURE_INDEX, Study
from nuseg.reporting.tables import table_sheets
from nuseg.reporting.tuning import Tuning, tuning_sheets
from nuseg.reporting.unseen import unseen_sheets
from nuseg.support.atomic import write_text
from nuseg.support.pages import data_uri, render_page
from nuseg.support.phrases import counted

TEMPLATE = Path(__file__).with_name("report.html")
LARGE_PNG = 750_000


def write_page(
    study: Study, folder: Path, published: Study | None = None, is_published: bool = False
) -> None:
    """Also claims.csv. The figures are those already in `folder`."""
    scopes, tuning = claim_scopes(study), Tuning.load(folder)
    page = render_page(
        TEMPLATE,
        study=study,
        wording=wording,
        counted=counted,
        leaderboard=leaderboard_sheets(study, tuning),
        tuning=tuning_sheets(study, tuning),
        unseen=unseen_sheets(study),
        scopes=scopes,
        rulings=[[rule_on(study, claim, *pairs) for pairs in scopes] for claim in CLAIMS],
        tables={name: table_sheets(study, name) for name in study.tables if name != LEADERBOARD},
        figures=_figures(folder / "figures"),
        is_published=is_published,
        reproduction=published and _reproduction(study, published),
        records=_records(study),
    )
    write_csv(folder / "claims.csv", claims_frame(study))
    write_text(folder / "report.html", page)


def _figures(folder: Path) -> dict[str, dict[str, str]]:
    try:
        index: dict[str, dict[str, str]] = json.loads((folder / FIGURE_INDEX).read_bytes())
        for name, entry in index.items():
            if "caption" in entry:
                entry["address"] = _embedded(folder / f"{name}.png")
    except (OSError, ValueError) as error:
        raise NusegError(
            f"Cannot read the figures in {folder}: {error}. Run `nuseg report figures` first."
        ) from error
    return index


def _embedded(png: Path) -> str:
    """Plots stay lossless. Tissue, which makes a large PNG, takes a fifth of the room as JPEG."""
    return data_uri(read_image(png) if png.stat().st_size > LARGE_PNG else png.read_bytes())


def _reproduction(study: Study, published: Study) -> dict[str, Any]:
    found = agreements(study, published)
    return {
        "same_protocol": study.protocol == published.protocol,
        "sheets": agreement_sheets(found),
        "judged": sum(agreement.judged for agreement in found),
        "outside": [agreement for agreement in found if agreement.outside],
        "cautions": differing_settings(study, published),
    }


def _records(study: Study) -> dict[str, Any]:
    recorded = study.runs[study.runs.train_seconds.notna()]
    return {
        "hours": recorded.total_seconds.sum() / 3600,
        "unrecorded": len(study.runs) - len(recorded),
        "facts": {
            "Hardware": Counter(map(wording.machine, recorded.itertuples())),
            "Commit": Counter(commit or "unknown" for commit in recorded.commit),
            "Packages": Counter(recorded.packages),
        },
    }
