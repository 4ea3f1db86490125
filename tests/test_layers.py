"""Imports run one way, and the stages that promise to load no torch load none."""

import ast
import subprocess
import sys

import pytest

from nuseg.locations import PACKAGE

STAGES = "plan data networks methods training inference scoring reporting cell cli".split()  # noqa: SIM905


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_imports_no_later_one(stage):
    later = tuple(f"nuseg.{name}." for name in STAGES[STAGES.index(stage) + 1 :])
    for file in (PACKAGE / stage).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                assert not f"{node.module}.".startswith(later), f"{file} imports {node.module}"


def test_the_command_planning_scoring_and_reporting_load_no_torch():
    modules = "nuseg.cli.main, nuseg.plan.grid, nuseg.cell.scoring, nuseg.reporting.page"
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=PACKAGE.parent, check=True)
