import numpy as np

from nuseg.inference.field_choice import Reading, choose_fields


def test_each_kind_of_doubtful_tissue_gets_a_field_before_any_gets_two():
    glands = [Reading(0.10 + n / 1000, np.array([0.0, n / 100])) for n in range(6)]
    stroma = [Reading(0.06 + n / 1000, np.array([5.0, 5 + n / 100])) for n in range(4)]
    fat = [Reading(0.001, np.array([-5.0, 5 + n / 100])) for n in range(20)]
    oddity = [Reading(0.11, np.array([9.0, -9.0]))]
    assert choose_fields(glands + stroma + fat + oddity, 2) == [5, 9]


def test_no_field_is_chosen_twice_even_if_all_are_alike_and_certain():
    assert sorted(choose_fields([Reading(0.0, np.zeros(3))] * 3, 5)) == [0, 1, 2]
