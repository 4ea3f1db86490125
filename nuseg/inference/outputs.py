"""One input's files: outlines, table, overlay, page and mask, written as its nuclei arrive."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from nuseg.data.labels.geojson import DetectionWriter
from nuseg.data.labels.reading import write_labels
from nuseg.data.samples import Sample
from nuseg.inference.detection import detect
from nuseg.inference.measurements import columns
from nuseg.inference.overlays import Overlay
from nuseg.inference.region_counts import RegionCounts
from nuseg.inference.regions import Regions
from nuseg.inference.results import Result, in_mm2, per_mm2
from nuseg.inference.review.doubts import doubts_about_nuclei, doubts_about_tissue
from nuseg.inference.review.input_page import InputPage
from nuseg.inference.segmentation import check_suitable
from nuseg.inference.tiling import Tiling
from nuseg.support.phrases import some
from nuseg.support.spreadsheet import as_text, csv_text


class Outputs:
    """Of `sample`, whose `tiling` covers all of it or its `regions`. Refuses unsuitable input."""

    def __init__(self, sample: Sample, tiling: Tiling, regions: Regions | None) -> None:
        self._sample, self._tiling, self._regions = sample, tiling, regions
        mismatch = check_suitable(tiling, sample.image.name)
        self._warnings = [*filter(None, [mismatch]), *doubts_about_tissue(tiling)]
        self._counts = RegionCounts(regions, tiling) if regions else None
        if regions and self._counts:
            self._warnings += regions.warnings
            if bare := self._counts.without_tissue():
                self._warnings.append(f"There is no tissue in these regions: {some(bare, 3)}.")

    def warn(self, warning: str) -> None:
        self._warnings.append(warning)

    def write(
        self, paths: Mapping[str, Path], advance: Callable[[int], None]
    ) -> tuple[Result, list[dict[str, Any]]]:
        """Predict into `paths`, keyed as `output_names`, and return its rows of the two summaries.

        `advance` is told how many more of the tiling's squares are done.
        """
        tiling, raster = self._tiling, self._tiling.raster
        decimals = {"nucleus": 0} | columns(raster.mpp)
        row_format = ",".join(f"%.{places}f" for places in decimals.values())
        rounding = 10.0 ** np.array(list(decimals.values()))
        region_cell = cache(lambda names: "," + csv_text([[as_text(names)]]))
        overlay = Overlay(raster, self._regions)
        page = InputPage(tiling, overlay, self._regions)
        mask = np.zeros(raster.size[::-1], np.int32) if "mask" in paths else None
        count, sums = 0, np.zeros(len(decimals))

        with (
            paths["outlines"].open("wb") as outlines_file,
            paths["table"].open("w", encoding="utf-8", errors="replace", newline="") as table,
        ):
            detections = DetectionWriter(outlines_file)
            table.write(",".join([*decimals, *["region"] * bool(self._counts)]) + "\n")
            for nuclei in detect(tiling):
                ends = ["\n"] * len(nuclei.outlines)
                if self._counts:
                    nuclei, names = self._counts.take(nuclei)
                    ends = list(map(region_cell, names))
                ids = count + 1 + np.arange(len(nuclei.outlines))
                values = np.column_stack((ids, nuclei.measurements))
                rows = (np.rint(values * rounding) / rounding + 0.0).tolist()
                table.writelines(
                    row_format % tuple(row) + end for row, end in zip(rows, ends, strict=True)
                )
                measured = (dict(zip(decimals, row, strict=True)) for row in rows)
                detections.add(nuclei.outlines.polygons(), measured)
                overlay.add(nuclei.outlines)
                page.add(nuclei)
                if mask is not None:
                    nuclei.paint(mask, count + 1)
                count, sums = count + len(ids), sums + values.sum(axis=0)
                advance(nuclei.squares)
            detections.finish()

        paths["overlay"].write_bytes(overlay.finish())
        if mask is not None:
            write_labels(paths["mask"], mask)
        means = zip(decimals, (sums / count).round(3).tolist(), strict=True) if count else ()
        result = self._result(count, dict(means))
        region_rows = self._counts.rows(self._sample) if self._counts else []
        page.write(paths, result, region_rows)
        return result, region_rows

    def _result(self, count: int, means: Mapping[str, float]) -> Result:
        sample, tiling, raster = self._sample, self._tiling, self._tiling.raster
        tissue = tiling.tissue.area(self._regions.union if self._regions else None)
        tissue_mm2 = in_mm2(tissue, raster.mpp)
        assumed_mm2 = tissue * tiling.own_mpp**2 / 1e6
        doubts = doubts_about_nuclei(count, assumed_mm2, means.get("confidence"))
        return Result(
            sample.name,
            "done",
            count,
            *raster.size,
            mpp=raster.mpp,
            mean_area_um2=means.get("area_um2"),
            mean_area_px2=means.get("area_px2"),
            mean_hematoxylin=means.get("hematoxylin"),
            method=tiling.model.method,
            model=tiling.model.identity[:12],
            input=str(sample.image.absolute()),
            note=_note_on_scale(tiling),
            case=sample.case,
            estimated_mpp=raster.estimated_mpp,
            tissue_mm2=tissue_mm2,
            nuclei_per_mm2=per_mm2(count, tissue_mm2),
            mean_confidence=means.get("confidence"),
            regions=str(self._regions.path) if self._regions else "",
            warnings=" ".join(self._warnings + doubts),
        )


def _note_on_scale(tiling: Tiling) -> str:
    trained_at = tiling.model.mpp
    if estimate := tiling.raster.estimated_mpp:
        return (
            f"It states no pixel size, so it was run at an estimated {estimate:g} µm per pixel and "
            "is measured in pixels. Give --mpp for measurements in microns."
        )
    if tiling.raster.mpp is None:
        scale = f" of {trained_at:.3g} µm per pixel" if trained_at else ""
        return (
            f"It states no pixel size, so it was run at the model's scale{scale} and is measured "
            "in pixels. Give --mpp to change that."
        )
    return "" if trained_at else "The model's pixel size is unknown, so it was not rescaled."
