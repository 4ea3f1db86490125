"""environment.yml and pyproject.toml, against each other and against what the code imports."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from nuseg.support.locations import BUNDLED

PROJECT = tomllib.loads((BUNDLED / "pyproject.toml").read_text())["project"]
REQUIRED = {canonicalize_name(r.name): r for r in map(Requirement, PROJECT["dependencies"])}


def test_the_environment_pins_each_dependency_within_its_range():
    environment = yaml.safe_load((BUNDLED / "environment.yml").read_text())
    pins = dict(pin.split("==") for pin in environment["dependencies"][-1]["pip"])
    assert pins.keys() == {name for name in REQUIRED if not name.startswith("snakemake")}
    for name, version in pins.items():
        assert version in REQUIRED[name].specifier, name


def test_every_imported_package_is_a_dependency():
    imported = set()
    for file in [*(BUNDLED / "nuseg").rglob("*.py"), *(BUNDLED / "baselines").glob("*.py")]:
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    exporting = {Requirement(r).name for r in PROJECT["optional-dependencies"]["export"]}
    providers = packages_distributions()
    undeclared = {
        module
        for module in imported - sys.stdlib_module_names - {"nuseg"} - exporting
        if not REQUIRED.keys() & set(map(canonicalize_name, providers.get(module, [])))
    }
    assert "torch" in imported
    assert not undeclared
