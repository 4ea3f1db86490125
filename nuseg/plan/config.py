"""The settings of a run: the bundled config.yaml, the user's own, then any overrides."""

import difflib
import logging
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nuseg.errors import NusegError, unknown_name
from nuseg.plan.documents import read_value, read_yaml, validated
from nuseg.plan.fields import ConfigFile
from nuseg.plan.rows import table_rows
from nuseg.specs.catalogue import Card, all_cards, find_method, method_files
from nuseg.specs.code_files import architectures, built_in_datasets
from nuseg.support.locations import BUNDLED

log = logging.getLogger(__name__)

Config = dict[str, Any]
Pair = tuple[str, str]

KIRC_PAIRS = (("kirc", "tnbc"), ("tnbc", "kirc"))
KIRC_RECIPES = ("fast", "paper")
OTHER_PAIRS = ("leaderboard_pairs", "tuning_pairs")


def load_config(overrides: Config | None = None, *, for_training: bool = False) -> Config:
    """The checked config. A mistake's message names the file or override that made it.

    A single training may run in any project's folder. So `for_training` passes over a config.yaml
    that is another program's, and checks no table, data set or unused file in baselines/.
    """
    bundled, own = BUNDLED / "config.yaml", Path("config.yaml").resolve()
    config = _with_layer({}, read_yaml(bundled), str(bundled))
    if own != bundled and own.is_file():
        try:
            config = _with_layer(config, read_yaml(own), str(own))
        except NusegError:
            if not for_training or _is_meant_for_nuseg(own):
                raise
            log.info("Not using %s, which is not a config of nuseg.", own)
    if overrides:
        config = _with_layer(config, overrides, "Given on the command line")
    try:
        _require_known_recipes(config)
        if for_training:
            _require_known_settings(config, {})
        else:
            _require_known_datasets(config)
            _require_known_rows(config)
    except NusegError as error:
        raise NusegError(f"In config.yaml or on the command line: {error}") from error
    return config


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """A method's settings from the values of `--set NAME=VALUE`, each read as in config.yaml."""
    settings = {}
    for assignment in assignments:
        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not (name and equals and value):
            raise NusegError(f"--set '{assignment}' is not NAME=VALUE. Write it as in beta=0.05.")
        if name in settings:
            raise NusegError(f"--set gives '{name}' twice. Give it once.")
        settings[name] = read_value(value)
    return settings


def merged(base: Config, changes: Config) -> Config:
    """Mappings merge; anything else, lists included, is replaced.

    So is a backbone that names its architecture, since another's options would not fit it.
    A heading with nothing under it changes nothing.
    """
    result = dict(base)
    for key, value in changes.items():
        if value is None and isinstance(base.get(key), dict):
            continue
        both_mappings = isinstance(value, dict) and isinstance(base.get(key), dict)
        merges = both_mappings and "architecture" not in value
        result[key] = merged(base[key], value) if merges else value
    return result


def pairs_of(config: Config, recipe: str) -> list[Pair]:
    """A recipe's directions, source first. KIRC's join the real recipes once it has a folder."""
    pairs = [(source, target) for source, target in config["recipes"][recipe]["pairs"]]
    if config["datasets"].get("kirc") and recipe in KIRC_RECIPES:
        pairs += KIRC_PAIRS
    return list(dict.fromkeys(pairs))


def leaderboard_pairs_of(config: Config, recipe: str) -> list[Pair]:
    return _other_pairs(config, recipe, "leaderboard_pairs")


def tuning_pairs_of(config: Config, recipe: str) -> list[Pair]:
    return _other_pairs(config, recipe, "tuning_pairs")


def paired_datasets(config: Config) -> list[str]:
    """Every data set that some recipe runs on."""
    pairs = [
        pair
        for recipe in config["recipes"]
        for listed in (pairs_of, leaderboard_pairs_of, tuning_pairs_of)
        for pair in listed(config, recipe)
    ]
    return list(dict.fromkeys(name for pair in pairs for name in pair))


def dataset_folders(config: Config) -> dict[str, Path]:
    """The user's own data sets, by name."""
    return {name: Path(path).expanduser() for name, path in config["datasets"].items() if path}


def _other_pairs(config: Config, recipe: str, key: str) -> list[Pair]:
    pairs = config["recipes"][recipe].get(key) or pairs_of(config, recipe)
    return list(dict.fromkeys((source, target) for source, target in pairs))


def _with_layer(config: Config, layer: Config, origin: str) -> Config:
    # Whoever names their own `pairs` gets those everywhere, unless they name the others too.
    recipes = layer.get("recipes")
    follow = {
        name: dict.fromkeys(OTHER_PAIRS)
        for name, recipe in (recipes.items() if isinstance(recipes, dict) else ())
        if isinstance(recipe, dict) and "pairs" in recipe
    }
    return validated(ConfigFile, merged(merged(config, {"recipes": follow}), layer), origin)


def _is_meant_for_nuseg(file: Path) -> bool:
    """Whether a file that is no valid config has nuseg's own words, or only keys like nuseg's.

    It goes by the text, since a config of nuseg's with a stray tab is no YAML at all.
    """
    text = file.read_bytes().decode(errors="ignore").replace("\0", "").lstrip("\ufeff")
    keys = re.findall(r'(?:^|")([\w-]+)"? *:', text, re.MULTILINE)
    meant = [
        difflib.get_close_matches(key.lower(), ConfigFile.model_fields, 1, 0.75) for key in keys
    ]
    like = {key for match in meant for key in match}
    # Such a name as `fda` could be any project's, unless it is under `settings`.
    names = {name for name in method_files() if "_" in name or "settings" in like}
    named = names.intersection(re.findall(r"\w+", text)) or like & {"recipe", "recipes"}
    return bool(named or (all(meant) and like & {"steps", "settings"}))


def _require_known_recipes(config: Config) -> None:
    recipes, known = config["recipes"], architectures()
    for name in (config["recipe"], *config["resources"]):
        if name not in recipes:
            raise unknown_name("recipe", name, recipes)
    for recipe in recipes.values():
        for backbone in recipe["backbones"].values():
            if backbone["architecture"] not in known:
                raise unknown_name("architecture", backbone["architecture"], known)


def _require_known_settings(config: Config, cards: dict[str, Card]) -> None:
    for section in (config, *config["recipes"].values()):
        for name, settings in section.get("settings", {}).items():
            (cards.get(name) or find_method(name)).changed(settings)


def _require_known_rows(config: Config) -> None:
    cards = all_cards()
    for name in config["methods"] or []:
        if name not in cards:
            raise unknown_name("method", name, cards)
    _require_known_settings(config, cards)
    backbones = config["recipes"][config["recipe"]]["backbones"]
    for rows in table_rows(config, cards).values():
        for row in rows:
            cards[row.trained_as or row.method].changed(row.settings)
            if row.backbone and row.backbone not in backbones:
                raise unknown_name("backbone", row.backbone, backbones)


def _require_known_datasets(config: Config) -> None:
    folders, built_in = dataset_folders(config), built_in_datasets()
    if taken := sorted(folders.keys() & set(built_in)):
        raise NusegError(
            f"'{taken[0]}' is a built-in data set. Give your folder another name, or set "
            "NUSEG_DATA_MIRROR if it is a copy of the public files."
        )
    paired = paired_datasets(config)
    for name in paired:
        if name in config["datasets"] and name not in folders:
            raise NusegError(f"A pair uses '{name}', but datasets.{name} names no folder. Set it.")
        if name not in folders and name not in built_in:
            raise unknown_name("data set", name, [*built_in, *config["datasets"]])
    if unused := sorted(folders.keys() - set(paired)):
        raise NusegError(
            f"Data set '{unused[0]}' is in no recipe's pairs, so nothing would run on it. Add a "
            f"pair such as [monuseg, {unused[0]}]. Only the name 'kirc' joins them by itself."
        )
