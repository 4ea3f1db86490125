import numpy as np
import pytest
from scipy import stats

from nuseg.reporting.intervals import Design, Estimate, Series, estimate, holm

# Scores here are in IoU points. Images a patient: as TNBC has, a lopsided large set, and organs.
IMAGES = {
    9: [7, 3, 5, 8, 4, 3, 3, 4, 6],
    39: [1] * 30 + [2, 2, 2, 3, 3, 4, 5, 6, 9],
    26: [
        2,
        4,
        5,
        6,
        6,
        7,
        7,
        9,
        9,
        11,
        12,
        12,
        12,
        14,
        22,
        22,
        26,
        28,
        32,
        34,
        36,
        40,
        42,
        44,
        45,
        47,
    ],
}
VALIDATION_PATIENTS = {9: 2, 39: 7, 26: 5}
FLOOR = 0.7**2
SIX_DIRECTIONS = (9, 9, 39, 39, 26, 26)


def folds(images, repeats, same_patients=False):
    """The repeat, patient and image of each score. Every three repeats have a new partition."""
    patient = np.repeat(np.arange(len(images)), images)
    shuffle = np.random.default_rng(0).permutation
    partitions = [shuffle(len(images)) % 3 for _ in range(repeats)]
    tested = [same_patients | (partitions[k // 3][patient] == k % 3) for k in range(repeats)]
    repeat, image = np.nonzero(tested)
    return repeat, patient[image], image


def simulate(
    targets,
    noise,
    outliers="",
    validation=True,
    spread=3,
    fickle=1,
    repeats=3,
    trials=1500,
    **layout,
):
    """Estimates of the difference between two equally good methods, whose run noise is `noise`.

    `targets` has each direction's number of patients; equal numbers are the same patients.
    `spread` is how much the difference varies between patients, and `fickle` how much one patient's
    varies between runs, beyond what all patients share.
    """
    rng = np.random.default_rng(0)
    directions, suits = [], {}
    for patients in targets:
        repeat, patient, image = folds(IMAGES[patients], repeats, **layout)
        runs = rng.normal(0, noise, (trials, repeats, 2))
        odd = rng.random(runs.shape) < 0.2
        runs += {"": 0, "wild": odd * 4 * runs, "collapsed": odd * -10}[outliers]
        runs = runs[..., 0] - runs[..., 1]
        suits.setdefault(patients, rng.normal(0, spread, (trials, patients)))
        test = (
            runs[:, repeat]
            + suits[patients][:, patient]
            + rng.normal(0, fickle, (trials, repeats, patients))[:, repeat, patient]
            + rng.normal(0, 2, (trials, len(image)))
        )
        shape = trials, repeats, VALIDATION_PATIENTS[patients]
        checked = runs[..., None] + rng.normal(0, np.hypot(fickle, 1), shape)
        checked = checked if validation else [None] * trials
        design = Design(repeat, patient, image)
        directions.append([Series(patients, design, *s) for s in zip(test, checked, strict=True)])
    found = [estimate(series, 2 * FLOOR) for series in zip(*directions, strict=True)]
    return np.array([(difference.value, difference.margin) for difference in found]).T


def coverage(values, margins):
    return np.mean(abs(values) <= margins)


def width(values, margins):
    """Relative to the normal interval of someone who knows the true standard error."""
    return margins.mean() / (1.96 * values.std())


@pytest.mark.parametrize("validation", [True, False], ids=["validated", "folds alone"])
@pytest.mark.parametrize("patients", [9, 39])
@pytest.mark.parametrize(
    ("noise", "outliers"),
    [((0.7, 0.7), ""), ((1, 2), ""), ((0.7, 4), ""), ((4, 4), ""), (1, "wild"), (1, "collapsed")],
    ids=str,
)
def test_one_direction_covers_and_is_about_as_narrow_as_a_test_on_three_folds(
    noise, outliers, patients, validation
):
    found = simulate([patients], noise, outliers, validation)
    assert coverage(*found) >= 0.93
    # The exact t-interval on three fold means has a width of 1.95, give or take 0.05 here.
    assert width(*found) <= 2.05


@pytest.mark.parametrize(
    ("noise", "outliers"), [(0.7, ""), ((0.7, 4), ""), (1, "wild"), (1, "collapsed")], ids=str
)
def test_six_directions_cover_without_being_needlessly_wide(noise, outliers):
    found = simulate(SIX_DIRECTIONS, noise, outliers, trials=800)
    assert coverage(*found) >= 0.93
    assert width(*found) <= 1.3


@pytest.mark.parametrize(
    ("targets", "noise", "gain"), [(SIX_DIRECTIONS, 2, 3), ([39], 1, 6), ([9], 1, 7)], ids=str
)
def test_a_real_gain_is_found(targets, noise, gain):
    values, margins = simulate(targets, noise, trials=400)
    assert np.mean(values + gain > margins) >= 0.8


@pytest.mark.parametrize("validation", [True, False], ids=["validated", "folds alone"])
@pytest.mark.parametrize(
    "case",
    [
        {"targets": [9], "repeats": 2},
        {"targets": [9], "repeats": 4},
        {"targets": [39], "repeats": 6},
        {"targets": [9], "same_patients": True},
        {"targets": [9], "spread": 8},
        {"targets": [39], "spread": 0},
        {"targets": [9], "fickle": 6},
        {"targets": [26], "fickle": 6},
        {"targets": SIX_DIRECTIONS, "fickle": 6},
    ],
    ids=str,
)
def test_other_designs_cover(case, validation):
    assert coverage(*simulate(noise=2, validation=validation, trials=1000, **case)) >= 0.93


def test_an_interval_over_patients_alone_would_not_cover():
    rng = np.random.default_rng(0)
    gains = rng.normal(0, 2, (2000, 39)) + np.tile(rng.normal(0, 2**0.5, (2000, 3)), 13)
    assert (stats.ttest_1samp(gains, 0, axis=1).pvalue > 0.05).mean() < 0.7


def balanced(table, validation=None, target="a"):
    """`table` has a line for each repeat, and a score for each of its patients."""
    everyone = np.arange(table.size)
    design = Design(everyone // table.shape[1], everyone, everyone)
    return Series(target, design, table.ravel(), validation)


@pytest.fixture
def table():
    return np.random.default_rng(1).normal(0, 2, (3, 4)) + np.array([[0], [2], [-1]])


def test_a_balanced_design_matches_the_analysis_of_variance(table):
    validation = np.array([[1.0, 0, 5], [4, 6, 7], [2, 1, 4]])
    residuals = validation - validation.mean(0) - validation.mean(1)[:, None] + validation.mean()
    between_runs = validation.mean(1).var(ddof=1) - np.square(residuals).sum() / (2 * 2) / 3
    patients, seeds = table.var(1, ddof=1).mean() / 12, between_runs / 3
    upper = seeds * 2 / stats.chi2.ppf(0.25, 2)
    freedom = (patients + upper) ** 2 / (patients**2 / 9 + upper**2 / 2)
    found = estimate([balanced(table, validation)], FLOOR)
    assert (found.value, found.error**2, found.freedom) == pytest.approx(
        (table.mean(), patients + seeds, freedom)
    )
    assert estimate([balanced(table)], 0).error == pytest.approx(stats.sem(table.mean(1)))


def test_directions_with_one_target_share_their_patients(table):
    steady = np.zeros((3, 2))
    table -= table.mean(1, keepdims=True)
    patients = table.var(1, ddof=1).mean() / 12
    same, other = (
        estimate([balanced(table, steady), balanced(table, steady, target)], FLOOR)
        for target in "ab"
    )
    assert same.error**2 == pytest.approx(patients + FLOOR / 6)
    assert other.error**2 == pytest.approx(patients / 2 + FLOOR / 6)


def test_directions_weigh_the_same_whatever_their_size():
    few, many = balanced(np.full((3, 1), 1.0)), balanced(np.full((3, 50), 5.0), target="b")
    assert estimate([few, many], FLOOR).value == pytest.approx(3)


def test_a_collapse_that_spares_the_validation_patients_still_widens_the_interval(table):
    table[2] -= 30
    assert estimate([balanced(table, np.zeros((3, 2)))], FLOOR).high > 0


def test_an_estimate_is_students():
    sample = np.random.default_rng(2).normal(1, 2, 12)
    found = Estimate(sample.mean(), stats.sem(sample), 11)
    expected = stats.ttest_1samp(sample, 0)
    assert found.p == pytest.approx(expected.pvalue)
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()))


def test_an_image_counts_once_however_often_it_is_tested():
    series = Series("a", Design([0, 1, 2, 3], list("abca"), list("abca")), np.array([1.0, 4, 6, 3]))
    assert estimate([series], FLOOR).value == pytest.approx((2 + 4 + 6) / 3)


@pytest.mark.parametrize(
    ("repeats", "patients"), [([0, 0, 0], "abc"), ([0, 1, 2], "aaa")], ids=["repeat", "patient"]
)
def test_a_single_repeat_or_patient_gives_no_interval(repeats, patients):
    design = Design(repeats, list(patients), list("xyz"))
    found = estimate([Series("a", design, np.array([1.0, 2.0, 3.0]))], FLOOR)
    assert found.value == pytest.approx(2)
    assert np.isnan([found.low, found.high, found.p]).all()


@pytest.mark.parametrize("validation", [None, np.zeros((3, 2))])
def test_one_patient_a_fold_gives_the_plain_paired_test(validation):
    gains = np.array([[1.0], [1.5], [3.0]])
    found = estimate([balanced(gains, validation)], FLOOR)
    assert found.p == pytest.approx(stats.ttest_1samp(gains.ravel(), 0).pvalue)


@pytest.mark.parametrize("floor", [FLOOR, 0])
def test_identical_rows_have_the_floors_interval(table, floor):
    found = estimate([balanced(table) - balanced(table)], floor)
    assert (found.value, found.p) == (0, 1)
    assert found.high == pytest.approx(stats.t.ppf(0.975, 2) * (floor / 3) ** 0.5)


def test_holm_by_hand():
    adjusted = holm([0.04, np.nan, 0.01, 0.03, 0.005, 0.6])
    np.testing.assert_allclose(adjusted, [0.09, np.nan, 0.04, 0.09, 0.025, 0.6])
    assert list(holm([0.7, 0.9])) == [1, 1]
    assert len(holm([])) == 0
