import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nuseg.support.spreadsheet import as_text, from_text


@pytest.mark.parametrize("cell", ["=cmd|' /C calc'!A0", "+1", "-1+1", "@SUM(A1)", " =1", "\t1"])
def test_a_formula_is_made_text(cell):
    assert as_text(cell) == "'" + cell


@pytest.mark.parametrize("cell", ["", "01_1", "a=b", "'quoted'"])
def test_plain_text_is_unchanged(cell):
    assert as_text(cell) == from_text(cell) == cell


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("'=-@ \ta"))
def test_any_text_comes_back(cell):
    assert from_text(as_text(cell)) == cell
