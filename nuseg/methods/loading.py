"""From a method's name to the method."""

import sys
from importlib import import_module, invalidate_caches
from types import ModuleType
from typing import Any

from nuseg.heads.registry import find_head
from nuseg.methods.base import Method
from nuseg.networks.backbones import build_segmenter
from nuseg.specs.catalogue import OWN_METHODS, find_method
from nuseg.specs.code_files import BASELINES
from nuseg.support.locations import baseline_folders


def method_class(name: str) -> type[Method]:
    card = find_method(name)
    if card.file.parent == OWN_METHODS:
        return getattr(import_module(f"nuseg.methods.{name}"), card.class_name)
    # All baseline folders form one package, so that `from .cellseg_uda import ...` works in any.
    package = sys.modules.setdefault(BASELINES, ModuleType(BASELINES))
    package.__path__ = [str(folder) for folder in baseline_folders()]
    invalidate_caches()
    return getattr(import_module(f"{BASELINES}.{name}"), card.class_name)


def build_method(
    name: str,
    backbone: dict[str, Any],
    auxiliary_width: int,
    settings: dict[str, Any] | None = None,
    blank: bool = False,
) -> Method:
    """The segmenter is built first, so that one seed starts it alike in every method."""
    kind, settings = method_class(name), settings or {}
    head = find_head(settings.get("head_name", kind.head_name))
    return kind(
        build_segmenter(backbone, len(head.outputs), blank, head.logits),
        auxiliary_width,
        **settings,
    )
