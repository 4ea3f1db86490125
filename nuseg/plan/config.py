"""The settings of a run: the bundled config.yaml, the user's own, then any overrides."""

from pathlib import Path
from typing import Any

import yaml

from nuseg.locations import BUNDLED

Config = dict[str, Any]


def load_config(overrides: Config | None = None) -> Config:
    config: Config = {}
    for file in dict.fromkeys([BUNDLED / "config.yaml", Path("config.yaml").resolve()]):
        if file.is_file():
            config = merged(config, yaml.safe_load(file.read_bytes()) or {})
    return merged(config, overrides or {})


def merged(base: Config, changes: Config) -> Config:
    """Mappings merge; anything else, lists included, is replaced."""
    result = dict(base)
    for key, value in changes.items():
        both_mappings = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both_mappings else value
    return result
