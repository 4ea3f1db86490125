import numpy as np
import pytest
from scipy import stats

from nuseg.reporting.intervals import Design, Estimate, Noise, holm

# As many images a patient as TNBC's tested patients have, and a more lopsided large set.
IMAGES = {9: [7, 3, 5, 8, 4, 3, 3, 4, 6], 39: [1] * 30 + [2, 2, 2, 3, 3, 4, 5, 6, 9]}


def folds(images, repeats, same_patients=False):
    """The repeat, patient and image of each score. Repeat k tests fold k mod 3."""
    patient = np.repeat(np.arange(len(images)), images)
    repeat, image = np.nonzero(same_patients | (patient % 3 == np.arange(repeats)[:, None] % 3))
    return repeat, patient[image], image


def simulate(patients, run_noise, repeats=3, methods=8, shared=0.0, trials=2000, **layout):
    """Coverage and width of the intervals on a difference and a mean, both truly zero.

    Width is relative to the normal interval of someone who knows the true standard error.
    """
    rng = np.random.default_rng(0)
    repeat, patient, image = folds(IMAGES[patients], repeats, **layout)
    design = Design(repeat, patient, image)
    found = []
    for _ in range(trials):
        scores = (
            rng.normal(0, 6, patients)[patient]
            + rng.normal(0, 4, image.max() + 1)[image]
            + rng.normal(0, 2, (methods, patients))[:, patient]
            + rng.normal(0, 1.5, (methods, image.max() + 1))[:, image]
            + rng.normal(0, shared, repeats)[repeat]
            + rng.normal(0, run_noise, (methods, repeats))[:, repeat]
            + rng.normal(0, 1, (methods, len(image)))
        )
        noise = Noise(design, scores)
        estimates = noise.difference(scores[0], scores[1]), noise.mean(scores[0])
        found.append([(estimate.value, estimate.margin) for estimate in estimates])
    values, margins = np.moveaxis(np.array(found), 2, 0)
    return (abs(values) <= margins).mean(0), margins.mean(0) / (1.96 * values.std(0))


@pytest.mark.parametrize("patients", [9, 39])
@pytest.mark.parametrize("run_noise", [1, 2])
@pytest.mark.parametrize("methods", [4, 16])
def test_intervals_cover_without_being_needlessly_wide(patients, run_noise, methods):
    coverage, width = simulate(patients, run_noise, methods=methods)
    assert coverage.min() >= 0.93
    # An exact t-interval with six degrees of freedom has a width of 1.2.
    assert width[0] <= (1.3 if methods == 4 else 1.15)
    assert width[1] <= 1.5


@pytest.mark.parametrize(
    "case",
    [
        {"patients": 9, "repeats": 2},
        {"patients": 9, "repeats": 4},
        {"patients": 39, "repeats": 5},
        {"patients": 9, "repeats": 6},
        {"patients": 39, "methods": 2},
        {"patients": 39, "shared": 1.0},
        {"patients": 9, "same_patients": True},
    ],
    ids=str,
)
def test_other_designs_cover(case):
    coverage, _ = simulate(run_noise=1.5, **case)
    assert coverage.min() >= 0.93


def test_an_interval_over_patients_alone_would_not_cover():
    rng = np.random.default_rng(0)
    gains = rng.normal(0, 2, (2000, 39)) + np.tile(rng.normal(0, 2**0.5, (2000, 3)), 13)
    assert (stats.ttest_1samp(gains, 0, axis=1).pvalue > 0.05).mean() < 0.7


def test_a_balanced_design_matches_the_analysis_of_variance():
    rng = np.random.default_rng(1)
    methods, repeats, per_fold = 5, 3, 4
    table = rng.normal(0, 1, (methods, repeats, per_fold)) + rng.normal(0, 2, (methods, repeats, 1))
    everyone = np.arange(repeats * per_fold)
    scores = table.reshape(methods, -1)
    noise = Noise(Design(everyone // per_fold, everyone, everyone), scores)

    cells = table.mean(2)
    interaction = cells - cells.mean(0) - cells.mean(1, keepdims=True) + cells.mean()
    residual = table - cells[..., None] - (table - cells[..., None]).mean(0)
    mean_square = np.square(interaction).sum() / (4 * 2)
    run = 2 * (mean_square - np.square(residual).sum() / (4 * 9) / per_fold) / repeats
    patient = (table[0] - table[1]).var(1, ddof=1).mean() / 12

    difference = noise.difference(scores[0], scores[1])
    assert difference.value == pytest.approx(scores[0].mean() - scores[1].mean())
    assert difference.error == pytest.approx(np.sqrt(patient + run))
    assert difference.freedom == pytest.approx(
        min((patient + run) ** 2 / (patient**2 / 9 + run**2 / 8), 8)
    )


def test_an_estimate_is_students():
    sample = np.random.default_rng(2).normal(1, 2, 12)
    estimate = Estimate(sample.mean(), stats.sem(sample), 11)
    expected = stats.ttest_1samp(sample, 0)
    assert estimate.p == pytest.approx(expected.pvalue)
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected.confidence_interval()))


def test_an_image_counts_once_however_often_it_is_tested():
    design = Design([0, 1, 2, 3], list("abca"), list("abca"))
    scores = np.array([1.0, 4.0, 6.0, 3.0])
    assert Noise(design, scores[None]).mean(scores).value == pytest.approx((2 + 4 + 6) / 3)


@pytest.mark.parametrize(
    ("repeats", "patients"), [([0, 0, 0], "abc"), ([0, 1, 2], "aaa")], ids=["repeat", "patient"]
)
def test_a_single_repeat_or_patient_gives_no_interval(repeats, patients):
    scores = np.array([[1.0, 2.0, 6.0], [0.0, 0.0, 3.0]])
    difference = Noise(Design(repeats, list(patients), list("xyz")), scores).difference(*scores)
    assert difference.value == pytest.approx(2)
    assert np.isnan([difference.low, difference.high, difference.p]).all()


def test_one_patient_a_fold_gives_the_plain_paired_test():
    scores = np.array([[1.0, 2.0, 6.0], [0.0, 0.5, 3.0]])
    difference = Noise(Design(range(3), range(3), range(3)), scores).difference(*scores)
    assert difference.p == pytest.approx(stats.ttest_rel(*scores).pvalue)


def test_identical_rows_do_not_differ():
    repeat, patient, image = folds(IMAGES[9], 3)
    scores = np.tile(np.random.default_rng(3).random(len(image)), (2, 1))
    difference = Noise(Design(repeat, patient, image), scores).difference(*scores)
    assert (difference.low, difference.high, difference.p) == (0, 0, 1)


def test_holm_by_hand():
    adjusted = holm([0.04, np.nan, 0.01, 0.03, 0.005, 0.6])
    np.testing.assert_allclose(adjusted, [0.09, np.nan, 0.04, 0.09, 0.025, 0.6])
    assert list(holm([0.7, 0.9])) == [1, 1]
    assert len(holm([])) == 0
