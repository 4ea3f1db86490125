"""The example in docs/adding-a-baseline.md, saved as a reader would save it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import entropy

from nuseg.plan.config import load_config
from nuseg.plan.grid import Grid

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def example(tmp_path, monkeypatch):
    page = (ROOT / "docs" / "adding-a-baseline.md").read_text(encoding="utf-8")
    name, code = re.search(r"as `(baselines/\w+\.py)`:\s+```python\n(.*?)```", page, re.S).groups()
    (tmp_path / "baselines").mkdir()
    (tmp_path / name).write_text(code, encoding="utf-8")
    monkeypatch.chdir(tmp_path)


def test_it_minimises_entropy(build, batch, losses):
    method = build("min_entropy")
    p = method.segmenter(batch.target.image).probability.detach().double().numpy()
    assert losses(method)["entropy"] == pytest.approx(
        0.001 * np.mean(entropy([p, 1 - p])), rel=1e-4
    )


def test_it_gets_a_row_and_runs():
    grid = Grid(load_config())
    assert "MinEnt" in [row.label for row in grid.tables["table1"]]
    assert any(run.training.method == "min_entropy" for run in grid.runs().values())


def test_it_inherits_the_contract_tests():
    contract = ROOT / "tests" / "methods" / "test_contract.py"
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", contract, "-k", "min_entropy"],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout  # 5 if no test was found
