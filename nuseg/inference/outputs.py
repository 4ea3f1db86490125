"""One input's files: outlines, table, overlay and mask, written as its nuclei arrive."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from nuseg.data.labels.geojson import DetectionWriter
from nuseg.data.labels.reading import write_labels
from nuseg.inference.detection import detect
from nuseg.inference.measurements import columns
from nuseg.inference.overlays import Overlay
from nuseg.inference.tiling import Tiling

SUFFIXES = {"outlines": ".geojson", "nuclei": ".csv", "overlays": ".jpg", "masks": ".tif"}


def output_names(stem: str, with_mask: bool) -> list[str]:
    names = [f"{folder}/{stem}{suffix}" for folder, suffix in SUFFIXES.items()]
    return names if with_mask else names[:-1]


def write_outputs(
    tiling: Tiling, paths: Sequence[Path], advance: Callable[[int], None]
) -> dict[str, float]:
    """Predict into `paths`, ordered as `output_names`, and return the count and the columns' means.

    `advance` is told how many more of the tiling's squares are done.
    """
    outlines_path, table_path, overlay_path, *mask_path = paths
    raster = tiling.raster
    decimals = {"nucleus": 0} | columns(raster.mpp)
    row_format = ",".join(f"%.{places}f" for places in decimals.values()) + "\n"
    rounding = 10.0 ** np.array(list(decimals.values()))
    overlay = Overlay(raster)
    mask = np.zeros(raster.size[::-1], np.int32) if mask_path else None
    count, sums = 0, np.zeros(len(decimals))

    with outlines_path.open("wb") as outlines_file, table_path.open("w", newline="") as table:
        detections = DetectionWriter(outlines_file)
        table.write(",".join(decimals) + "\n")
        for nuclei in detect(tiling):
            ids = count + 1 + np.arange(len(nuclei.outlines))
            values = np.column_stack((ids, nuclei.measurements))
            rows = (np.rint(values * rounding) / rounding + 0.0).tolist()
            table.writelines(row_format % tuple(row) for row in rows)
            measured = (dict(zip(decimals, row, strict=True)) for row in rows)
            detections.add(nuclei.outlines.polygons(), measured)
            overlay.add(nuclei.outlines)
            if mask is not None:
                nuclei.paint(mask, count + 1)
            count, sums = count + len(ids), sums + values.sum(axis=0)
            advance(nuclei.squares)
        detections.finish()

    overlay_path.write_bytes(overlay.jpeg())
    if mask is not None:
        write_labels(mask_path[0], mask)
    means = zip(decimals, (sums / count).tolist(), strict=True) if count else ()
    return {"nuclei": count, **dict(means)}
