import json
import subprocess
import sys

import pytest

from nuseg.plan.config import load_config
from nuseg.plan.grid import Grid, training_for
from nuseg.specs.code_files import _INERT, code_digest, dataset_code, scoring_code, training_code
from nuseg.support.locations import BUNDLED, PACKAGE

MINE = """
from .cellseg_uda import CellSegUDA

class Mine(CellSegUDA):
    label = "Mine"

    def build(self, width):
        from . import _helper
"""


def code_of(method, backbone=""):
    grid = Grid(load_config({"recipe": "demo"}))
    return set(training_code(training_for(grid.config, grid.cards[method], 0, None, backbone)))


def test_a_method_depends_on_what_it_imports_and_on_no_other_method(add_baseline):
    mine = add_baseline("mine.py", MINE)
    helper = add_baseline("_helper.py", "import nuseg.baselines._deeper")
    deeper = add_baseline("_deeper.py", "from ._helper import x")
    assert code_of("mine") - code_of("cellseg_uda") == {mine, helper, deeper}
    assert PACKAGE / "methods/nuseg_uda.py" in code_of("nuseg_ssda")
    assert PACKAGE / "methods/nuseg_ssda.py" not in code_of("nuseg_uda")
    methods = {file.name for file in code_of("source_only") if file.parent.name == "baselines"}
    assert methods == {"source_only.py"}


def test_a_run_depends_on_its_own_architecture():
    assert PACKAGE / "networks/transunet.py" in code_of("nuseg_uda", "transunet")
    assert PACKAGE / "networks/transunet.py" not in code_of("nuseg_uda")


def test_metrics_rescore_and_plots_and_help_do_neither():
    runs = Grid(load_config({"recipe": "demo"})).runs()
    training = {file for run in runs.values() for file in training_code(run.training)}
    scoring = set(scoring_code())
    assert PACKAGE / "scoring/metrics.py" in scoring - training
    assert PACKAGE / "scoring/selection.py" in training
    assert not {file.parent.name for file in training | scoring} & {"reporting", "cli", "plan"}


def test_every_module_that_python_loads_for_a_method_is_listed():
    script = (
        "import json, sys, nuseg.runs.training\n"
        "from nuseg.methods.loading import build_method\n"
        "build_method('cellseg_ssda', {'architecture': 'unet', 'width': 4}, 4)\n"
        "ours = [name for name in sys.modules if name.startswith('nuseg.')]\n"
        "print(json.dumps({name: vars(sys.modules[name]).get('__file__') for name in ours}))"
    )
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=BUNDLED))
    files = {
        file
        for name, file in loaded.items()
        if file and not file.endswith("__init__.py") and not name.startswith(_INERT)
    }
    assert len(files) > 20
    assert files <= set(map(str, code_of("cellseg_ssda")))


def test_helper_packages_are_followed_wherever_they_lie(add_baseline, folder, monkeypatch):
    (folder / "src/lab_tools").mkdir(parents=True)
    editable = folder / "src/lab_tools/__init__.py"
    editable.write_text("import numpy, json")
    monkeypatch.syspath_prepend(folder / "src")
    files = {
        add_baseline("mine.py", MINE.replace("from . import _helper", "from .kit.loss import f")),
        add_baseline("kit/__init__.py", "from . import constants"),
        add_baseline("kit/constants.py", ""),
        add_baseline("kit/loss.py", "import lab_tools"),
    }
    add_baseline("kit/unused.py", "")
    assert code_of("mine") - code_of("cellseg_uda") == {*files, editable}


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("class", "# A comment.\n\nclass", False),
        ("    label", '    """A docstring."""\n    label', False),
        ("        from", "        'A docstring.'\n        from", False),
        ("(self, width)", "(\n self,\n width,\n )", False),
        ('"Mine"', '"Renamed"\n    values_to_try = {"warm_up": [0.5]}', False),
        ('"Mine"', '"Mine"\n    uses_target = False', True),
        ("size = 0", "size = 0.0", True),
        ("size = 0", "size = None", True),
        ("group = 4", "group = 8", True),
        ("from . import", "from .. import", True),
    ],
)
def test_the_digest_changes_with_what_code_does(add_baseline, old, new, matters):
    text = MINE + "        size = 0\nclass Norm:\n    group = 4\n"
    before = code_digest([add_baseline("mine.py", text)])
    assert (code_digest([add_baseline("mine.py", text.replace(old, new))]) != before) == matters


def test_a_built_in_set_depends_on_its_own_declaration_and_checksums():
    names = {file.name for file in dataset_code("tnbc")}
    assert {"tnbc.py", "tnbc.sha256", "preparation.py"} <= names
    assert not names & {"monuseg.py", "kirc.py"}
