import sys

import pytest

from nuseg.errors import NusegError
from nuseg.methods.loading import build_method
from nuseg.specs.catalogue import catalogue

TINY = {"architecture": "unet", "width": 4, "depth": 2}
PLAIN = """
from nuseg.methods.base import Method

class Mine(Method):
    label = "Mine"
    sizes: tuple = (1, 2)
    weight: float = 0.5
"""


@pytest.fixture(autouse=True)
def forgotten():
    yield
    sys.modules.pop("nuseg.baselines.mine", None)


def test_a_method_runs_with_what_was_asked(add_baseline):
    add_baseline("mine.py", PLAIN)
    method = build_method("mine", TINY, 4, {"weight": 0.25})
    assert (method.weight, method.sizes) == (0.25, (1, 2))


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ("Mine.weight = 0.1", "'weight' is planned as 0.5, but the method would run with 0.1"),
        ("setattr(Mine, 'target_labels', 'required')", "'target_labels' is planned as 'never'"),
        ("    def build(self, width):\n        self.weight /= 2", "would run with 0.25"),
    ],
)
def test_a_class_that_departs_from_its_source_is_refused(add_baseline, addition, message):
    add_baseline("mine.py", PLAIN + addition)
    with pytest.raises(NusegError, match=message):
        build_method("mine", TINY, 4)


def test_every_bundled_method_is_as_its_card_says():
    for name, card in catalogue().items():
        assert build_method(name, TINY, 4).label == card.label
