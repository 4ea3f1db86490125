"""StainTeacher's lead on the test patients that played no part in its design."""

from dataclasses import replace

from nuseg.plan.grid import Pair
from nuseg.plan.rows import LEADERBOARD, Row
from nuseg.reporting import wording
from nuseg.reporting.columns import IOU
from nuseg.reporting.comparison import REFERENCES, Comparison
from nuseg.reporting.sheets import Entry, Sheet
from nuseg.reporting.study import STAIN_TEACHER, Study

# Its parts were first chosen while looking at these: on MoNuSeg, the challenge's 14 test images.
SEEN = {
    "tnbc": ("03", "06", "09"),
    "monuseg": (
        *("TCGA-2Z-A9J9", "TCGA-44-2665", "TCGA-69-7764", "TCGA-A6-6782", "TCGA-AC-A2FO"),
        *("TCGA-AO-A0J2", "TCGA-CU-A0YN", "TCGA-EJ-A46H", "TCGA-FG-A4MU", "TCGA-GL-6846"),
        *("TCGA-HC-7209", "TCGA-HT-8564", "TCGA-IZ-8196", "TCGA-ZF-A9R5"),
    ),
}
NOTE = (
    "StainTeacher's parts were first chosen while looking at TNBC patients 03, 06 and 09 and "
    "MoNuSeg's 14 challenge images. Each lead is in IoU points, over source-only training, "
    "NuSegUDA and the best other method without target labels."
)


def unseen_sheets(study: Study) -> list[Sheet]:
    """One sheet, or none if StainTeacher has no rival or met none of those patients."""
    table = LEADERBOARD if STAIN_TEACHER in study.tables.get(LEADERBOARD, []) else "table1"
    if STAIN_TEACHER not in study.tables.get(table, []):
        return []
    scores = study.scores
    seen = [(target, patient) for target, patients in SEEN.items() for patient in patients]
    others = replace(
        study, scores=scores[~scores.set_index(["target", "patient"]).index.isin(seen)]
    )
    pairs = study.directions[table]
    scopes = [pairs] if table == LEADERBOARD and len(pairs) > 1 else []
    scopes += [[pair] for pair in pairs if pair[1] in SEEN]
    blocks = [
        _lines(Comparison(study, study.tables[table], scope), others)
        for scope in scopes
        if all(_keeps_every_repeat(others, pair) for pair in scope)
    ]
    if not any(blocks):
        return []
    header = ["Direction", "Over", "All test patients", "Those not looked at", "Patients"]
    caption = "StainTeacher's lead, without the patients that informed its design"
    return [Sheet("unseen", caption, header, list(filter(None, blocks)), [NOTE], names=2)]


def _keeps_every_repeat(study: Study, pair: Pair) -> bool:
    scores = study.scores
    kept = scores[(scores.source == pair[0]) & (scores.target == pair[1])]
    return kept.repeat.nunique() == study.repeats


def _lines(everyone: Comparison, others: Study) -> list[list[Entry]]:
    unseen = replace(everyone, study=others)
    rivals = [r for r in everyone.rows if not r.labelled_pct and r.method != STAIN_TEACHER.method]
    if not rivals or unseen.patients == everyone.patients:
        return []
    shown = [*(row for row in rivals if row in REFERENCES), max(rivals, key=everyone.value)]

    def line(rival: Row) -> list[str]:
        leads = [iou.difference(STAIN_TEACHER, rival) for iou in (everyone, unseen)]
        return [
            wording.directions_name(everyone.pairs),
            rival.label,
            *(wording.show_difference(IOU, lead) for lead in leads),
            f"{unseen.patients} of {everyone.patients}",
        ]

    return [list(map(Entry, line(rival))) for rival in dict.fromkeys(shown)]
