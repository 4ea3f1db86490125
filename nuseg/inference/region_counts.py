"""The rows of regions.csv, tallied as the nuclei stream past."""

from typing import Any

import numpy as np

from nuseg.data.samples import Sample
from nuseg.inference.detection import Nuclei
from nuseg.inference.regions import Regions
from nuseg.inference.results import in_mm2, per_mm2
from nuseg.inference.tiling import Tiling

COLUMNS = (
    *("image", "case", "region", "class", "area_mm2", "nuclei", "nuclei_per_mm2"),
    *("tissue_mm2", "nuclei_per_tissue_mm2", "median_area_um2"),
)
NAME_SEPARATOR = "; "


class RegionCounts:
    def __init__(self, regions: Regions, tiling: Tiling) -> None:
        self._regions, self._mpp = regions, tiling.raster.mpp
        self._tissue = [tiling.tissue.area(region.shape) for region in regions.items]
        self._areas: list[list[np.ndarray]] = [[] for _ in regions.items]

    def take(self, nuclei: Nuclei) -> tuple[Nuclei, list[str]]:
        """Count `nuclei`. Return those that lie in any region, and each one's regions by name."""
        nucleus, region = self._regions.containing(nuclei.centroids)
        for index in np.unique(region):
            self._areas[index].append(nuclei.areas[nucleus[region == index]].astype(np.float32))
        names: dict[int, list[str]] = {}
        for one, index in zip(nucleus.tolist(), region.tolist(), strict=True):
            names.setdefault(one, []).append(self._regions.items[index].name)
        inside = np.bincount(nucleus, minlength=len(nuclei.outlines)) > 0
        return nuclei.select(inside), list(map(NAME_SEPARATOR.join, names.values()))

    def without_tissue(self) -> list[str]:
        pairs = zip(self._regions.items, self._tissue, strict=True)
        return [region.name for region, tissue in pairs if not tissue]

    def rows(self, sample: Sample) -> list[dict[str, Any]]:
        rows = []
        for region, tissue, parts in zip(
            self._regions.items, self._tissue, self._areas, strict=True
        ):
            count = sum(map(len, parts))
            area_mm2, tissue_mm2 = in_mm2(region.shape.area, self._mpp), in_mm2(tissue, self._mpp)
            is_measured = count and self._mpp
            median = round(float(np.median(np.concatenate(parts))), 2) if is_measured else None
            cells = (
                *(sample.name, sample.case, region.name, region.classification),
                *(area_mm2, count, per_mm2(count, area_mm2)),
                *(tissue_mm2, per_mm2(count, tissue_mm2), median),
            )
            rows.append(dict(zip(COLUMNS, cells, strict=True)))
        return rows
