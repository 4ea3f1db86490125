"""The settings of a run: the bundled config.yaml, the user's own, then any overrides."""

from pathlib import Path
from typing import Any

from nuseg.errors import NusegError, unknown_name
from nuseg.plan.documents import read_yaml, require_valid, typed
from nuseg.plan.rows import table_rows
from nuseg.specs.catalogue import Card, all_cards
from nuseg.specs.code_files import architectures, built_in_datasets
from nuseg.support.locations import BUNDLED

Config = dict[str, Any]
Pair = tuple[str, str]

SCHEMA = BUNDLED / "workflow" / "schemas" / "config.schema.yaml"
KIRC_PAIRS = (("kirc", "tnbc"), ("tnbc", "kirc"))
KIRC_RECIPES = ("fast", "paper")


def load_config(overrides: Config | None = None) -> Config:
    """The checked config. A mistake's message names the file or override that made it."""
    files = dict.fromkeys([BUNDLED / "config.yaml", Path("config.yaml").resolve()])
    layers = {str(file): read_yaml(file) for file in files if file.is_file()}
    if overrides:
        layers["Given on the command line"] = overrides
    schema = read_yaml(SCHEMA)
    config: Config = {}
    for origin, layer in layers.items():
        config = merged(config, _own_pairs_lead(typed(layer, schema, schema)))
        require_valid(config, schema, origin)
    try:
        _require_known_names(config)
    except NusegError as error:
        raise NusegError(f"In config.yaml or on the command line: {error}") from error
    return config


def merged(base: Config, changes: Config) -> Config:
    """Mappings merge; anything else, lists included, is replaced.

    So is a backbone that names its architecture, since another's options would not fit it.
    """
    result = dict(base)
    for key, value in changes.items():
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
    pairs = config["recipes"][recipe].get("leaderboard_pairs") or pairs_of(config, recipe)
    return list(dict.fromkeys((source, target) for source, target in pairs))


def paired_datasets(config: Config) -> list[str]:
    """Every data set that some recipe runs on."""
    pairs = [
        pair
        for recipe in config["recipes"]
        for pair in pairs_of(config, recipe) + leaderboard_pairs_of(config, recipe)
    ]
    return list(dict.fromkeys(name for pair in pairs for name in pair))


def dataset_folders(config: Config) -> dict[str, Path]:
    """The user's own data sets, by name."""
    return {name: Path(path).expanduser() for name, path in config["datasets"].items() if path}


def _own_pairs_lead(layer: Config) -> Config:
    """Whoever names their own `pairs` gets a leaderboard of those, unless they name its too."""
    recipes = layer.get("recipes")
    for recipe in recipes.values() if isinstance(recipes, dict) else ():
        if isinstance(recipe, dict) and "pairs" in recipe:
            recipe.setdefault("leaderboard_pairs", None)
    return layer


def _require_known_names(config: Config) -> None:
    recipes = config["recipes"]
    for name in (config["recipe"], *config["resources"]):
        if name not in recipes:
            raise unknown_name("recipe", name, recipes)
    _require_known_datasets(config)

    cards = all_cards()
    for name in config["methods"] or []:
        _card(name, cards)
    for section in (config, *recipes.values()):
        for name, settings in section.get("settings", {}).items():
            _card(name, cards).changed(settings)
    for rows in table_rows(config, cards).values():
        for row in rows:
            cards[row.trained_as or row.method].changed(row.settings)
            backbones = recipes[config["recipe"]]["backbones"]
            if row.backbone and row.backbone not in backbones:
                raise unknown_name("backbone", row.backbone, backbones)

    known = architectures()
    for recipe in recipes.values():
        for backbone in recipe["backbones"].values():
            if backbone["architecture"] not in known:
                raise unknown_name("architecture", backbone["architecture"], known)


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


def _card(name: str, cards: dict[str, Card]) -> Card:
    if name not in cards:
        raise unknown_name("method", name, cards)
    return cards[name]
