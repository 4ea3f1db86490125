"""The heads that a method or a model.json can name."""

from nuseg.errors import unknown_name
from nuseg.heads.binary import Binary, Cores
from nuseg.heads.head import Head
from nuseg.heads.offsets import Offsets

HEADS: dict[str, Head] = {head.name: head for head in (Binary(), Cores(), Offsets())}


def find_head(name: str) -> Head:
    if name not in HEADS:
        raise unknown_name("head", name, HEADS)
    return HEADS[name]
