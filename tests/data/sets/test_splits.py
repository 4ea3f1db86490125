from collections import Counter
from dataclasses import replace
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import pytest

from nuseg.data.samples import DataSet, Sample
from nuseg.data.sets.splits import source_split, split
from nuseg.errors import NusegError


def cohort(images_per_patient, known=True):
    samples = (
        Sample(f"{patient}_{image}", Path(), patient=str(patient) if known else None)
        for patient, count in enumerate(images_per_patient)
        for image in range(count)
    )
    return DataSet("cohort", tuple(samples))


def patients(names):
    return {name.split("_")[0] for name in names}


def with_roles(dataset, roles):
    samples = (replace(s, split=role) for s, role in zip(dataset.samples, roles, strict=True))
    return replace(dataset, samples=tuple(samples))


@pytest.fixture(params=[4, 5, 11, 12, 29, 44])
def dataset(request):
    return cohort(np.random.default_rng(request.param).integers(1, 8, request.param))


@pytest.mark.parametrize("repeat", range(4))
def test_every_image_has_one_role_and_no_patient_has_two(dataset, repeat):
    made = split(dataset, repeat)
    roles = (made.train, made.validation, made.test)
    assert sorted(sum(roles, ())) == sorted(sample.name for sample in dataset.samples)
    assert all(not patients(a) & patients(b) for a, b in combinations(roles, 2))


def test_three_repeats_test_each_image_once_and_validation_patients_never(dataset):
    repeats = [split(dataset, repeat) for repeat in range(3)]
    assert len({made.validation for made in repeats}) == 1
    tested = [name for made in repeats for name in made.test]
    assert sorted([*tested, *repeats[0].validation]) == sorted(s.name for s in dataset.samples)


def test_further_repeats_test_a_new_partition_of_the_same_patients():
    repeats = [split(cohort([2] * 30), repeat) for repeat in range(9)]
    assert len({made.validation for made in repeats}) == 1
    assert len({made.test for made in repeats}) == 9
    tested = [sorted(sum((made.test for made in repeats[k : k + 3]), ())) for k in (0, 3, 6)]
    assert tested[0] == tested[1] == tested[2] == sorted(set(tested[0]))


@pytest.mark.parametrize("scheme", ["patient", "random"])
def test_a_source_is_all_but_the_validation_images_of_any_repeat(dataset, scheme):
    source = source_split(dataset, scheme)
    assert {split(dataset, repeat, scheme).validation for repeat in range(5)} == {source.validation}
    assert sorted(source.train + source.validation) == sorted(s.name for s in dataset.samples)


def test_few_of_many_validation_images_are_scored_and_evenly_by_patient():
    made = split(cohort([21] * 31), 0)
    assert len(made.validation) == 5 * 21
    counts = Counter(name.split("_")[0] for name in made.scored_validation)
    assert list(counts.values()) == [5] * 5


def test_a_sheet_without_validation_gives_up_some_training_patients():
    sheet = with_roles(cohort([2] * 10), ["train"] * 14 + ["test"] * 6)
    made = split(sheet, 0)
    assert patients(made.test) == {"7", "8", "9"}
    assert (len(made.train), len(made.validation), len(patients(made.validation))) == (12, 2, 1)
    assert set(source_split(sheet).train) == set(made.train)


@pytest.mark.parametrize(("count", "validation", "fold"), [(11, 2, 3), (44, 7, 13)])
def test_fifteen_percent_of_patients_validate(count, validation, fold):
    made = split(cohort([3] * count), 0)
    assert (len(patients(made.validation)), len(patients(made.test))) == (validation, fold)


def test_labelled_subsets_are_nested_shares_of_the_training_images(dataset):
    made = split(dataset, 1)
    subsets = [set(made.labelled(percent)) for percent in (0, 10, 25, 50, 75, 100)]
    assert all(small <= large for small, large in pairwise(subsets))
    assert subsets[0] == set() != subsets[1]
    assert subsets[-1] == set(made.train)
    assert abs(len(subsets[3]) - len(made.train) / 2) <= 0.5


def test_a_small_labelled_subset_is_spread_over_patients():
    assert len(patients(split(cohort([4] * 11), 0).labelled(25))) == 6


def test_the_order_of_samples_does_not_matter(dataset):
    backwards = replace(dataset, samples=dataset.samples[::-1])
    assert split(backwards, 0).train == split(dataset, 0).train


def test_where_patients_are_unknown_each_image_counts_as_one():
    made = split(cohort([20], known=False), 0)
    assert (len(made.train), len(made.validation), len(made.test)) == (11, 3, 6)


def test_the_random_split_is_80_10_10_by_image_and_changes_with_the_repeat():
    first, second = (split(cohort([25, 25]), repeat, "random") for repeat in (0, 1))
    assert (len(first.train), len(first.validation), len(first.test)) == (40, 5, 5)
    assert first.test != second.test


@pytest.mark.parametrize("scheme", ["patient", "random"])
def test_a_sheets_split_is_obeyed(scheme):
    made = split(with_roles(cohort([4]), ["test", "train", "validation", "train"]), 2, scheme)
    assert (set(made.train), made.validation, made.test) == ({"0_1", "0_3"}, ("0_2",), ("0_0",))


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ([None] * 3, "has 3 patients"),
        (["train", "test", None], "not for 2_0"),
        (["train", "test", "test"], "no validation image"),
    ],
)
def test_a_set_that_cannot_be_split_is_refused(roles, message):
    with pytest.raises(NusegError, match=message):
        split(with_roles(cohort([1, 1, 1]), roles), 0)
