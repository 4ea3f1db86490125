"""The names by which a user asks for rows and directions."""

from collections.abc import Iterable, Mapping, Sequence

from nuseg.errors import unknown_name
from nuseg.plan.grid import Pair
from nuseg.plan.rows import Row


def row_key(row: Row) -> str:
    """Such as `fda`, `nuseg_uda.no_cluster`, `nuseg_uda.fcn` or `nuseg_ssda.25pct`."""
    share = f"{row.labelled_pct}pct" if row.labelled_pct and row.group != "ceiling" else ""
    return ".".join(filter(None, [row.method, row.variant, row.backbone, share]))


def direction_key(pair: Pair) -> str:
    return "-to-".join(pair)


def named_rows(keys: Sequence[str], rows: Iterable[Row]) -> list[Row]:
    return named("row", keys, {row_key(row): row for row in rows})


def named[T](kind: str, keys: Sequence[str], known: Mapping[str, T]) -> list[T]:
    """What each key stands for, once, in the order given."""
    for key in keys:
        if key not in known:
            raise unknown_name(kind, key, known)
    return [known[key] for key in dict.fromkeys(keys)]
