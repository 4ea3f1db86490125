import time

import numpy as np
import pytest
import torch

from nuseg.inference.segmentation import segment
from nuseg.inference.workers import ordered_map


@pytest.fixture(autouse=True)
def four_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(before)


def test_results_keep_their_order_and_workers_share_the_threads():
    def slow_first(number):
        time.sleep(0.02 * (number == 0))
        return number, torch.get_num_threads()

    numbers = iter(range(20))
    with ordered_map(tasks=20) as mapped:
        results = mapped(slow_first, numbers)
        assert [next(results) for _ in range(5)] == [(number, 2) for number in range(5)]
    assert next(numbers) <= 7
    assert torch.get_num_threads() == 4


def test_a_workers_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError), ordered_map(tasks=9) as mapped:
        list(mapped(lambda number: 1 / (number - 4), range(9)))


def test_workers_give_the_same_numbered_nuclei_as_one_thread(model, draw_tissue):
    image = draw_tissue(900, 800, np.random.default_rng(0).uniform(0, 600, (200, 2)))
    together = segment(model, image, tile=256)
    torch.set_num_threads(1)
    assert together.max() > 100
    assert np.array_equal(together, segment(model, image, tile=256))
