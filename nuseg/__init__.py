"""Domain adaptation for nuclei segmentation in H&E tissue."""

from importlib import import_module
from typing import Any

__version__ = "0.4.0"

# Imported on first use, so that the command's help and the workflow's dry run load no torch.
# __init__.pyi lists the same names for editors and type checkers.
_HOMES = {
    "NusegError": "nuseg.errors",
    "check": "nuseg.data.checks.checking",
    "evaluate": "nuseg.scoring.evaluation",
    "export": "nuseg.commands.exporting",
    "load_model": "nuseg.models.folder",
    "predict": "nuseg.inference.prediction",
    "reproduce": "nuseg.commands.reproduction",
    "segment": "nuseg.inference.segmentation",
    "suggest": "nuseg.commands.suggestion",
    "train": "nuseg.commands.adaptation",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nuseg' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
