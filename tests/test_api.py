import ast
import inspect
import subprocess
import sys
from pathlib import Path

import nuseg


def test_dir_shows_the_api_and_loads_no_torch():
    program = "import sys, nuseg; print(*dir(nuseg), 'torch' in sys.modules)"
    *names, loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"check", "train", "predict", "segment", "evaluate", "export"} <= set(names)
    assert loaded == "False"


def test_each_function_shows_its_parameters():
    functions = filter(inspect.isfunction, (getattr(nuseg, name) for name in nuseg.__all__))
    parameters = {f.__name__: list(inspect.signature(f).parameters) for f in functions}
    assert parameters["evaluate"][:2] == ["predicted", "truth"]


def test_editors_find_each_name_where_it_is_defined():
    stub = ast.parse(Path(nuseg.__file__).with_suffix(".pyi").read_text())
    imports = [node for node in stub.body if isinstance(node, ast.ImportFrom)]
    # In a stub, only `import x as x` makes a name public.
    declared = {alias.asname: node.module for node in imports for alias in node.names}
    assert declared == {name: getattr(nuseg, name).__module__ for name in nuseg.__all__}
    assert Path(nuseg.__file__).with_name("py.typed").exists()
