"""What the paper claims, what this project claims, and the verdict of the scores on each."""

from dataclasses import dataclass
from itertools import pairwise

import pandas as pd

from nuseg.plan.grid import Pair
from nuseg.plan.rows import Row
from nuseg.reporting.columns import DICE, HD, IOU, Metric
from nuseg.reporting.comparison import Comparison
from nuseg.reporting.intervals import ALPHA, Estimate, holm
from nuseg.reporting.study import NUSEG_UDA, SOURCE_ONLY, Study
from nuseg.reporting.wording import row_name

SUPPORTED, CONTRADICTED, UNRESOLVED = "supported", "contradicted", "unresolved"
NO_VERDICT, NOT_RUN = "no verdict", "not run"
NEGLIGIBLE_IOU = 0.01


@dataclass(frozen=True)
class Contest:
    first: Row
    second: Row
    metric: Metric = IOU


@dataclass(frozen=True)
class Claim:
    """That the first row of each contest beats the second or, unless `beats`, that it does not."""

    text: str
    table: str
    contests: list[Contest]
    beats: bool = True
    by: str = "paper"


@dataclass(frozen=True)
class Finding:
    first: str
    second: str
    metric: Metric
    difference: Estimate
    p: float
    verdict: str


@dataclass(frozen=True)
class Ruling:
    """One claim in one direction. `findings` lacks the contests whose rows were not run."""

    claim: Claim
    pair: Pair
    findings: list[Finding]

    @property
    def verdict(self) -> str:
        verdicts = {finding.verdict for finding in self.findings}
        if not verdicts:
            return NOT_RUN
        if decisive := verdicts & {NO_VERDICT, CONTRADICTED}:
            return decisive.pop()
        whole = len(self.findings) == len(self.claim.contests)
        return SUPPORTED if whole and verdicts == {SUPPORTED} else UNRESOLVED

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


def rule_on(study: Study, claim: Claim, pair: Pair) -> Ruling:
    # A row is called what the claim's own table calls it.
    names = {row: row_name(row) for row in [*study.rows, *study.tables.get(claim.table, [])]}
    contests = [c for c in claim.contests if {c.first, c.second} <= names.keys()]
    contests = contests if study.tables.get(claim.table) else []
    scores = {c.metric: Comparison(study, claim.table, pair, c.metric) for c in contests}
    differences = [scores[c.metric].difference(c.first, c.second) for c in contests]
    corrected = holm([difference.p for difference in differences])
    findings = [
        Finding(names[c.first], names[c.second], c.metric, gain, p, _verdict(claim, c, gain, p))
        for c, gain, p in zip(contests, differences, corrected, strict=True)
    ]
    return Ruling(claim, pair, findings)


def claims_frame(study: Study) -> pd.DataFrame:
    rulings = [rule_on(study, claim, pair) for claim in CLAIMS for pair in study.pairs]
    lines = [
        (
            *(ruling.claim.text, ruling.claim.by, *ruling.pair, ruling.verdict),
            *(f.first, f.second, f.metric.name, f.difference.value, f.difference.low),
            *(f.difference.high, f.p, f.verdict),
        )
        for ruling in rulings
        for f in ruling.findings
    ]
    columns = [
        *("claim", "by", "source", "target", "claim_verdict", "first", "second", "metric"),
        *("difference", "low", "high", "p", "verdict"),
    ]
    return pd.DataFrame(lines, columns=columns).round(5)


def _verdict(claim: Claim, contest: Contest, difference: Estimate, p: float) -> str:
    if pd.isna(p):
        return NO_VERDICT
    ahead = contest.metric.sign * difference.value > 0
    if claim.beats:
        return UNRESOLVED if p >= ALPHA else SUPPORTED if ahead else CONTRADICTED
    if difference.high < NEGLIGIBLE_IOU:
        return SUPPORTED
    return CONTRADICTED if ahead and p < ALPHA else UNRESOLVED
