"""What the paper claims, what this project claims, and the verdict of the scores on each."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import pandas as pd

from nuseg.plan.grid import Pair
from nuseg.plan.rows import LEADERBOARD, Row
from nuseg.reporting.columns import DICE, HD, IOU, Metric
from nuseg.reporting.comparison import Comparison
from nuseg.reporting.intervals import ALPHA, Estimate, holm
from nuseg.reporting.study import NUSEG_UDA, SOURCE_ONLY, Study
from nuseg.reporting.wording import row_name

SUPPORTED, CONTRADICTED, UNRESOLVED = "supported", "contradicted", "unresolved"
MIXED, NO_VERDICT, NOT_RUN = "mixed", "no verdict", "not run"
NEGLIGIBLE_IOU = 0.01


@dataclass(frozen=True)
class Contest:
    first: Row
    second: Row
    metric: Metric = IOU


@dataclass(frozen=True)
class Claim:
    """That the first row of each contest beats the second or, unless `beats`, that it does not.

    A `general` claim is a separate one for each first row, so no single row can contradict it.
    """

    text: str
    table: str
    contests: list[Contest]
    beats: bool = True
    by: str = "paper"
    general: bool = False


@dataclass(frozen=True)
class Finding:
    first: str
    second: str
    metric: Metric
    difference: Estimate
    p: float
    verdict: str
    subject: str  # the row that sets this comparison apart from the claim's others


@dataclass(frozen=True)
class Ruling:
    """One claim in one direction, or on the mean of several.

    `findings` lacks the contests whose rows were not run.
    """

    claim: Claim
    pairs: Sequence[Pair]
    findings: list[Finding]

    @property
    def verdict(self) -> str:
        verdicts = {finding.verdict for finding in self.findings}
        if not verdicts:
            return NOT_RUN
        whole = len(self.findings) == len(self.claim.contests)
        if self.claim.general and NO_VERDICT not in verdicts:
            return MIXED if len(verdicts) > 1 else verdicts.pop() if whole else UNRESOLVED
        return _of_all(verdicts if whole else {*verdicts, UNRESOLVED})

    @property
    def by_subject(self) -> dict[str, str]:
        """The verdict for each method, over all the comparisons that the claim makes of it."""
        verdicts: dict[str, set[str]] = {}
        for finding in self.findings:
            verdicts.setdefault(finding.subject, set()).add(finding.verdict)
        return {subject: _of_all(found) for subject, found in verdicts.items()}

    @property
    def resolved(self) -> dict[str, list[str]]:
        """The methods for which the claim is supported, and those for which it is contradicted."""
        subjects = {
            verdict: [name for name, its in self.by_subject.items() if its == verdict]
            for verdict in (SUPPORTED, CONTRADICTED)
        }
        return {verdict: names for verdict, names in subjects.items() if names}

    @property
    def weakest(self) -> Finding:
        """The comparison in IoU that favours the claim least."""
        sign = 1 if self.claim.beats else -1
        in_iou = [finding for finding in self.findings if finding.metric == IOU]
        return min(in_iou, key=lambda finding: sign * finding.difference.value)

    @property
    def tally(self) -> str:
        verdicts = [finding.verdict for finding in self.findings]
        verdicts += [NOT_RUN] * (len(self.claim.contests) - len(verdicts))
        kinds = (SUPPORTED, CONTRADICTED, UNRESOLVED, NOT_RUN)
        return ", ".join(f"{verdicts.count(kind)} {kind}" for kind in kinds if kind in verdicts)


def _claims() -> list[Claim]:
    def rows(names: str) -> list[Row]:
        return [Row(name) for name in names.split()]

    def variant(name: str) -> Row:
        return Row("nuseg_uda", variant=name)

    def labelled(method: str, percent: int) -> Row:
        return Row(method, labelled_pct=percent)

    baselines = rows("da_adv adaptsegnet cellseg_uda orclemb endouda selfensemb mani")
    modern = rows("target_statistics macenko stain_jitter fda advent unimatch")
    fcn, unetpp, transunet = (Row("nuseg_uda", backbone=b) for b in ("fcn", "unetpp", "transunet"))
    percents, ours = (10, 25, 50, 75), Row("stain_teacher")
    return [
        Claim(
            "Adaptation beats source-only training",
            "table1",
            [Contest(row, SOURCE_ONLY) for row in [*baselines, NUSEG_UDA]],
            general=True,
        ),
        Claim(
            "NuSegUDA beats each baseline in IoU, Dice and Hausdorff distance",
            "table1",
            [Contest(NUSEG_UDA, row, metric) for metric in (IOU, DICE, HD) for row in baselines],
        ),
        Claim(
            "Each of the three new losses helps",
            "table3",
            [
                Contest(NUSEG_UDA, variant(name))
                for name in ("no_adv_image", "no_translated", "no_cluster")
            ],
        ),
        Claim(
            "The translated-source loss hurts without the image-adversarial loss",
            "table3",
            [Contest(Row("cellseg_uda"), variant("cellseg_with_translated"))],
        ),
        Claim(
            "More target labels help NuSegSSDA",
            "table2",
            [
                Contest(labelled("nuseg_ssda", more), labelled("nuseg_ssda", fewer))
                for fewer, more in [*pairwise(percents), (percents[0], percents[-1])]
            ],
        ),
        Claim(
            "NuSegSSDA beats joint training and CellSegSSDA",
            "table2",
            [
                Contest(labelled("nuseg_ssda", percent), labelled(rival, percent))
                for rival in ("joint", "cellseg_ssda")
                for percent in percents
            ],
        ),
        Claim(
            "U-Net and UNet++ beat FCN",
            "table4",
            [Contest(row, fcn) for row in (NUSEG_UDA, unetpp)],
        ),
        Claim(
            "TransUNet beats neither U-Net nor UNet++",
            "table4",
            [Contest(transunet, row) for row in (NUSEG_UDA, unetpp)],
            beats=False,
        ),
        Claim(
            "StainTeacher beats each unsupervised method of the paper",
            "table1",
            [Contest(ours, row) for row in [*baselines, NUSEG_UDA]],
            by="project",
        ),
        Claim(
            "StainTeacher beats each method that the paper left out",
            "table1",
            [Contest(ours, row) for row in modern],
            by="project",
        ),
        Claim(
            "NuSegSSDA with 75% of the labels does not beat StainTeacher with 10%",
            "table2",
            [Contest(labelled("nuseg_ssda", 75), labelled("stain_teacher", 10))],
            beats=False,
            by="project",
        ),
    ]


CLAIMS = _claims()


def rule_on(study: Study, claim: Claim, *pairs: Pair) -> Ruling:
    scores = Comparison(study, [], pairs)
    # A row is called what the claim's own table calls it.
    names = {row: row_name(row) for row in [*study.rows, *study.tables.get(claim.table, [])]}
    contests = [c for c in claim.contests if scores.has(c.first) and scores.has(c.second)]
    differences = [scores.using(c.metric).difference(c.first, c.second) for c in contests]
    corrected = holm([difference.p for difference in differences])
    one_first = len({contest.first for contest in claim.contests}) == 1
    findings = [
        Finding(
            *(names[c.first], names[c.second], c.metric, gain, p, _verdict(claim, c, gain, p)),
            subject=names[c.second if one_first else c.first],
        )
        for c, gain, p in zip(contests, differences, corrected, strict=True)
    ]
    return Ruling(claim, pairs, findings)


def claim_scopes(study: Study) -> list[list[Pair]]:
    """Each direction of the paper's tables, and then the leaderboard's together."""
    everywhere = study.directions[LEADERBOARD] if study.tables.get(LEADERBOARD) else []
    return [[pair] for pair in study.pairs] + ([everywhere] if len(everywhere) > 1 else [])


def claims_frame(study: Study) -> pd.DataFrame:
    rulings = [rule_on(study, claim, *pairs) for claim in CLAIMS for pairs in claim_scopes(study)]
    lines = [
        (
            *(ruling.claim.text, ruling.claim.by),
            *(ruling.pairs[0] if len(ruling.pairs) == 1 else ("all", "all")),
            *(ruling.verdict, f.first, f.second, f.metric.name, f.difference.value),
            *(f.difference.low, f.difference.high, f.p, f.verdict),
            *(f.subject, ruling.by_subject[f.subject]),
        )
        for ruling in rulings
        for f in ruling.findings
    ]
    columns = [
        *("claim", "by", "source", "target", "claim_verdict", "first", "second", "metric"),
        *("difference", "low", "high", "p", "verdict", "subject", "subject_verdict"),
    ]
    return pd.DataFrame(lines, columns=columns).round(5)


def _of_all(verdicts: set[str]) -> str:
    """The verdict on several statements that must all hold."""
    return next(v for v in (NO_VERDICT, CONTRADICTED, UNRESOLVED, SUPPORTED) if v in verdicts)


def _verdict(claim: Claim, contest: Contest, difference: Estimate, p: float) -> str:
    if pd.isna(p):
        return NO_VERDICT
    ahead = contest.metric.sign * difference.value > 0
    if claim.beats:
        return UNRESOLVED if p >= ALPHA else SUPPORTED if ahead else CONTRADICTED
    if difference.high < NEGLIGIBLE_IOU:
        return SUPPORTED
    return CONTRADICTED if ahead and p < ALPHA else UNRESOLVED
