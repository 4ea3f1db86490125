from dataclasses import replace

import pytest

from nuseg.plan.rows import Row
from nuseg.reporting.claims import CLAIMS, Claim, Contest, claims_frame, rule_on
from nuseg.reporting.collection import collect

PAIR = ("monuseg", "tnbc")


def ruling(study, opening):
    [claim] = [claim for claim in CLAIMS if claim.text.startswith(opening)]
    return rule_on(study, claim, PAIR)


def test_every_claim_is_about_rows_that_the_default_run_has(whole_study):
    for claim in CLAIMS:
        assert len(rule_on(whole_study, claim, PAIR).findings) == len(claim.contests), claim.text


@pytest.mark.parametrize(
    ("opening", "verdict", "tally"),
    [
        ("Adaptation beats", "supported", "8 supported"),
        # MaNi is better in all three metrics, Hausdorff distance being smaller.
        ("NuSegUDA beats each", "contradicted", "18 supported, 3 contradicted"),
        ("Each of the three", "supported", "3 supported"),
        ("The translated-source", "unresolved", "1 unresolved"),
        ("More target labels", "supported", "4 supported"),
        ("NuSegSSDA beats", "supported", "8 supported"),
        ("U-Net and UNet++", "supported", "2 supported"),
        ("TransUNet beats neither", "supported", "2 supported"),
        ("StainTeacher beats each unsupervised", "unresolved", "7 supported, 1 unresolved"),
        ("NuSegSSDA with 75%", "contradicted", "1 contradicted"),
    ],
)
def test_verdicts_follow_the_simulated_truth(whole_study, opening, verdict, tally):
    found = ruling(whole_study, opening)
    assert (found.verdict, found.tally) == (verdict, tally)


@pytest.mark.parametrize(
    ("lead", "verdict"),
    [(-0.018, "supported"), (-0.012, "unresolved"), (0.02, "unresolved"), (0.03, "contradicted")],
)
def test_not_beating_needs_an_interval_that_ends_below_one_point(simulate, lead, verdict):
    # Without noise the floor alone gives the interval: 4.303 * 0.7 * (2 / 3) ** 0.5 = 2.46 points.
    grid = simulate({"mani": 0.55 + lead}, noise=0, table="table1", methods=["mani", "fda"])
    claim = Claim("", "table1", [Contest(Row("mani"), Row("fda"))], beats=False)
    assert rule_on(collect(grid, ["table1"]), claim, PAIR).verdict == verdict


def test_p_values_are_corrected_within_the_claim(whole_study):
    findings = ruling(whole_study, "NuSegUDA beats each").findings
    smallest = min(findings, key=lambda finding: finding.difference.p)
    assert smallest.p == pytest.approx(21 * smallest.difference.p, abs=0)


def test_a_claim_is_not_supported_by_some_of_its_comparisons(simulate):
    grid = simulate({"mani": 0.7}, methods=["source_only", "mani"])
    study = collect(grid, grid.tables)
    partial = ruling(study, "Adaptation beats")
    assert (partial.verdict, partial.tally) == ("unresolved", "1 supported, 7 not run")
    assert ruling(study, "U-Net and UNet++").verdict == "not run"


def test_one_collapsed_baseline_does_not_contradict_that_adaptation_helps(whole_study):
    scores = whole_study.scores
    fallen = scores.assign(iou=scores.iou - 0.45 * (scores.method == "adaptsegnet"))
    found = ruling(replace(whole_study, scores=fallen), "Adaptation beats")
    assert found.verdict == "mixed"
    assert found.resolved["contradicted"] == ["AdaptSegNet"]
    assert len(found.resolved["supported"]) == 7


def test_each_baseline_has_one_verdict_over_all_metrics(whole_study):
    frame = claims_frame(whole_study)
    frame = frame[frame.claim.str.startswith("NuSegUDA beats each")]
    assert set(frame.target) == {"tnbc", "monuseg", "all"}
    verdicts = frame.groupby("subject").subject_verdict.agg(set)
    assert verdicts.pop("MaNi") == {"contradicted"}
    assert list(verdicts) == [{"supported"}] * 6


def test_one_repeat_gives_differences_but_no_verdicts(whole_study):
    study = replace(whole_study, repeats=1, scores=whole_study.scores.query("repeat == 0"))
    frame = claims_frame(study)
    assert set(frame.verdict) == set(frame.claim_verdict) == {"no verdict"}
    assert frame.difference.notna().all()
