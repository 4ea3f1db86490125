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
        ("mine.py", MINE + "    auxiliary_rate = 1 / 100", "line 8: 'auxiliary_rate' is not"),
        ("mine.py", MINE + "    depth: int = DEPTH", "'depth' is not given as a plain value"),
        ("mine.py", MINE + "    strength, depth = 1.0, 2", "'strength' is not"),
        ("mine.py", MINE + "    if FAST:\n        strength = 0.1", "'strength' is not"),
        ("mine.py", MINE + "    strength *= 2", "'strength' is not"),
        ("mine.py", MINE + "    @property\n    def strength(self): ...", "'strength' is not"),
        ("mine.py", MINE + "    target_labels = NEEDED", "'target_labels' is not"),
        ("mine.py", MINE + "    uses_target = 'no'", "'uses_target' is 'no'. Give a bool"),
        ("mine.py", MINE + "    trained_as = 'sorce_only'", "Did you mean 'source_only'"),
        ("mine.py", MINE + "    sizes: set = {1, 2}", "could not hold the setting 'sizes'"),
        ("mine.py", MINE + "    values_to_try = {'strenght': [1]}", "Did you mean 'strength'"),
        ("mine.py", MINE + "    values_to_try = {'strength': 1}", "Give a list"),
        ("mine.py", MINE + "    values_to_try = {'strength': ['a']}", "Give a value like 0.5"),
        ("mine.py", MINE + "class Other(Mine):\n    label = 'Other'", "a file is one method"),
        ("mine.py", MINE.replace("import CellSegUDA", "import *"), "cannot be followed"),
        ("mine.py", MINE.replace("(CellSegUDA)", "(made())"), "cannot be followed"),
        ("mine.py", MINE.replace(".cellseg_uda", ".mine"), "cannot be followed"),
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


@pytest.mark.parametrize(
    ("imports", "parent"),
    [
        ("from . import cellseg_ssda", "cellseg_ssda.CellSegSSDA"),
        ("from . import cellseg_ssda as paper", "paper.CellSegSSDA"),
        ("from .cellseg_ssda import CellSegSSDA as Parent", "Parent"),
        ("import nuseg.baselines.cellseg_ssda", "nuseg.baselines.cellseg_ssda.CellSegSSDA"),
        ("from ._family import CellSegSSDA", "CellSegSSDA"),
        ("from ._family import CellSegSSDA\nclass Middle(CellSegSSDA): ...", "Middle"),
        ("from abc import ABC\nfrom ._family import CellSegSSDA", "ABC, CellSegSSDA"),
    ],
)
def test_a_parent_is_followed_however_it_is_reached(add_baseline, imports, parent):
    add_baseline("_family/__init__.py", "from ..cellseg_ssda import CellSegSSDA")
    add_baseline("mine.py", f"{imports}\nclass Mine({parent}):\n    label = 'Mine'")
    tables = Grid(load_config()).tables
    assert [name for name in tables if "mine" in {row.method for row in tables[name]}] == ["table2"]
    assert find_method("mine").defaults == find_method("cellseg_ssda").defaults


def test_several_parents_give_what_python_gives(add_baseline):
    family = (
        "from nuseg.methods.base import Method\n"
        "class Root(Method):\n    a: int = 1\n    b: int = 1\n"
        "class Left(Root):\n    a = 2\n"
        "class Right(Root):\n    a = 3\n    b = 3\n"
    )
    add_baseline("mine.py", family + "class Mine(Left, Right):\n    label = 'Mine'")
    assert find_method("mine").defaults.items() >= {"a": 2, "b": 3}.items()


def test_a_setting_takes_its_defaults_type(add_baseline):
    add_baseline("mine.py", MINE + "    sizes: tuple = (1, 2)\n    depth: int = 2")
    changed = find_method("mine").changed({"strength": 1, "sizes": [1, 2], "depth": 1e3})
    assert repr(changed) == "{'strength': 1.0, 'depth': 1000}"
    with pytest.raises(NusegError, match="is nan"):
        find_method("mine").changed({"strength": float("nan")})
