import pytest

from nuseg.errors import NusegError
from nuseg.plan.config import load_config
from nuseg.plan.grid import Grid
from nuseg.specs.catalogue import catalogue, find_method, outside_programs

MINE = """
from .cellseg_uda import CellSegUDA

class Mine(CellSegUDA):
    label = "Mine"
    group = "modern"
    strength: float = 0.5
"""


def test_a_new_file_is_found_and_inherits_its_parents_settings(add_baseline):
    add_baseline("mine.py", MINE)
    card = find_method("mine")
    assert (card.label, card.class_name, card.outside) == ("Mine", "Mine", False)
    assert card.defaults == find_method("cellseg_uda").defaults | {"strength": 0.5}


def test_own_file_stands_in_for_a_bundled_one(add_baseline):
    file = add_baseline("fda.py", MINE)
    assert find_method("fda").file == file


def test_an_edit_is_seen_at_once(add_baseline):
    add_baseline("mine.py", MINE)
    assert find_method("mine").defaults["strength"] == 0.5
    add_baseline("mine.py", MINE.replace("0.5", "0.7"))
    assert find_method("mine").defaults["strength"] == 0.7


def test_only_changed_settings_are_kept(add_baseline):
    add_baseline("mine.py", MINE)
    assert find_method("mine").changed({"strength": 0.5}) == {}
    assert find_method("mine").changed({"strength": 0}) == {"strength": 0}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("mine.py", "x = (", r"mine\.py, line 1"),
        ("mine.py", "x = 1", "defines no method"),
        ("My Method.py", MINE, "lower-case letters"),
        ("mine.py", MINE.replace('"modern"', '"modren"'), "Did you mean 'modern'"),
        ("nuseg_uda.py", MINE, "built-in method's name"),
        ("fda.smk", "", "both named 'fda'"),
    ],
)
def test_a_bad_file_is_named(add_baseline, name, text, message):
    add_baseline(name, text)
    with pytest.raises(NusegError, match=message):
        Grid(load_config())


def test_an_outside_program_is_described_by_its_comments(add_baseline):
    add_baseline("tool.smk", "# label: A tool\r\n# citation: Its makers, 2020\r\n")
    add_baseline("bare.smk", "")
    cards = outside_programs()
    assert (cards["tool"].label, cards["tool"].citation) == ("A tool", "Its makers, 2020")
    assert cards["bare"].label == "bare"
    assert cards["tool"].outside
    assert "tool" not in catalogue()
