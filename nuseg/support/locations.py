"""Where the files that ship beside the library are, in a checkout and in an installed package."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]

# A wheel holds config.yaml, environment.yml, workflow/ and baselines/ in nuseg/bundled/.
BUNDLED = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent


def baseline_folders() -> list[Path]:
    """The working folder's own baselines, which take precedence, then the bundled ones."""
    folders = dict.fromkeys([Path("baselines").resolve(), BUNDLED / "baselines"])
    return [folder for folder in folders if folder.is_dir()]
