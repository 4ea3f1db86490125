"""What `predict` returns for each input."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    """One row of summary.csv. `status` is `done` or `failed`, and `note` says why it failed.

    `image` names the input's files: its stem, after its `case` if it has one. `warnings` are
    reasons to look at it before its count is used. If `regions` names a file, every figure is of
    the area that those regions cover.
    """

    image: str
    status: str
    nuclei: int | None = None
    width_px: int | None = None
    height_px: int | None = None
    mpp: float | None = None
    mean_area_um2: float | None = None
    mean_area_px2: float | None = None
    mean_hematoxylin: float | None = None
    method: str = ""
    model: str = ""
    input: str = ""
    note: str = ""
    case: str = ""
    tissue_mm2: float | None = None
    nuclei_per_mm2: float | None = None
    mean_confidence: float | None = None
    regions: str = ""
    warnings: str = ""
    estimated_mpp: float | None = None  # what it was run at, if it states no pixel size


def in_mm2(pixels: float, mpp: float | None) -> float | None:
    return None if mpp is None else round(pixels * mpp**2 / 1e6, 9)


def per_mm2(count: int, area_mm2: float | None) -> float | None:
    return round(count / area_mm2, 2) if area_mm2 else None
