"""From a method's name to the method."""

import sys
from importlib import import_module, invalidate_caches
from types import ModuleType
from typing import Any

from nuseg.errors import NusegError
from nuseg.heads.registry import find_head
from nuseg.methods.base import Method
from nuseg.networks.backbones import build_segmenter
from nuseg.specs.catalogue import FACTS, Card, as_json, find_method
from nuseg.specs.syntax import BASELINES
from nuseg.support.locations import baseline_folders


def method_class(name: str) -> type[Method]:
    card = find_method(name)
    package = sys.modules.setdefault(BASELINES, ModuleType(BASELINES))
    package.__path__ = [str(folder) for folder in baseline_folders()]
    invalidate_caches()
    return getattr(import_module(card.module), card.class_name)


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
    if head.name != kind.head_name and not _chooses_its_head(kind):
        raise NusegError(
            f"The losses of method '{name}' are for the {kind.head_name} head. Leave out "
            "head_name, or choose a method that declares it, such as source_instances."
        )
    segmenter = build_segmenter(backbone, len(head.outputs), blank, head.logits)
    method = kind(segmenter, auxiliary_width, **settings)
    _require_as_declared(method, find_method(name), settings)
    return method


def _chooses_its_head(kind: type[Method]) -> bool:
    return any("head_name" in vars(parent) for parent in kind.__mro__ if parent is not Method)


def _require_as_declared(method: Method, card: Card, settings: dict[str, Any]) -> None:
    """Plans and records go by the card, which was read without running the method's file."""
    facts = {key: getattr(card, key) for key in FACTS}
    for key, declared in (facts | card.defaults | settings).items():
        if as_json(actual := getattr(method, key, None)) != as_json(declared):
            raise NusegError(
                f"{card.file}: '{key}' is planned as {declared!r}, but the method would run with "
                f"{actual!r}. Set it only in the class's body, and keep a derived value under "
                "another name. If the file changed since it was imported, restart Python."
            )
