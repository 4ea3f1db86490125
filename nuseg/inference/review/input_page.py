"""One input's page, which holds all its pictures, and its thumbnail for the index."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import shapely

from nuseg.data.pixels.slides import Box
from nuseg.inference.detection import Nuclei
from nuseg.inference.output_files import link, output_names
from nuseg.inference.overlays import Overlay, jpeg, shrunk
from nuseg.inference.regions import Regions
from nuseg.inference.results import Result
from nuseg.inference.review.close_ups import MOST_OF_A_KIND, CloseUp, CloseUps
from nuseg.inference.review.density import COLOURS, DENSEST_PER_MM2, DensityMap
from nuseg.inference.review.doubts import LEAST_MEAN_CONFIDENCE
from nuseg.inference.tiling import Tiling
from nuseg.support.pages import data_uri, render_page

MAP_SIDE = 640
THUMBNAIL_SIDE = 192


class InputPage:
    """Made before anything is drawn on `overlay`, and then given each window's nuclei."""

    def __init__(self, tiling: Tiling, overlay: Overlay, regions: Regions | None) -> None:
        self._tiling, self._regions, self._frame = tiling, regions, overlay.frame
        self._overview = shrunk(overlay.canvas, MAP_SIDE)
        self._density = DensityMap(overlay.frame, tiling.own_mpp)
        self._close_ups = CloseUps(tiling.raster.size, tiling.own_mpp)

    def add(self, nuclei: Nuclei) -> None:
        self._density.add(nuclei.centroids)
        self._close_ups.add(nuclei)

    def write(
        self, paths: Mapping[str, Path], result: Result, region_rows: Sequence[Mapping[str, Any]]
    ) -> None:
        kinds = {
            "Typical fields": list(map(self._shown, self._close_ups.typical())),
            "Least confident fields": list(map(self._shown, self._close_ups.least_confident())),
        }
        if not any(kinds.values()):
            kinds = {"Fields of tissue": list(map(self._bare, self._tissue_boxes()))}
        names = output_names(result.image, with_mask="mask" in paths)
        page = render_page(
            Path(__file__).with_name("input_page.html"),
            result=result,
            region_rows=region_rows,
            home=(os.pardir + "/") * names["page"].count("/"),
            links={kind: link(name) for kind, name in names.items()},
            frame=self._frame,
            overview=data_uri(self._overview),
            density=data_uri(self._density.drawn_on(self._overview)),
            borders=self._borders(self._frame),
            scale=",".join(f"rgb({r},{g},{b})" for r, g, b in COLOURS[::17].tolist()),
            densest=DENSEST_PER_MM2,
            least_confidence=LEAST_MEAN_CONFIDENCE,
            kinds={title: fields for title, fields in kinds.items() if fields},
        )
        paths["page"].write_text(page, "utf-8", "backslashreplace")
        paths["thumbnail"].write_bytes(jpeg(shrunk(self._overview, THUMBNAIL_SIDE)))

    def _tissue_boxes(self) -> list[Box]:
        boxes = self._tiling.tissue.sample_boxes
        return [
            self._tiling.in_own_pixels(box) for box in boxes[:: len(boxes) // MOST_OF_A_KIND or 1]
        ]

    def _bare(self, box: Box) -> dict[str, Any]:
        pixels = data_uri(self._tiling.raster.region(box))
        empty = {"count": 0, "sure": "", "unsure": ""}
        return {"box": box, "pixels": pixels, "borders": self._borders(box)} | empty

    def _shown(self, field: CloseUp) -> dict[str, Any]:
        least, greatest = field.outlines.bounds()
        visible = ((greatest > field.box[:2]) & (least < field.box[2:])).all(axis=1)
        is_sure = field.confidences >= LEAST_MEAN_CONFIDENCE
        drawn = {}
        for name, wanted in ("sure", is_sure), ("unsure", ~is_sure):
            polygons = field.outlines.select(visible & wanted).polygons()
            drawn[name] = _path([ring - field.box[:2] for rings in polygons for ring in rings])
        return (
            self._bare(field.box) | drawn | {"count": field.count, "confidence": field.confidence}
        )

    def _borders(self, box: Box) -> str:
        """The regions' borders in `box`, from its corner."""
        if not self._regions:
            return ""
        lines = shapely.boundary([region.shape for region in self._regions.items])
        # Widened, to keep a border that runs along the box's edge.
        visible = shapely.clip_by_rect(lines, *np.add(box, (-1, -1, 1, 1)))
        parts = shapely.get_parts(shapely.simplify(visible, (box[2] - box[0]) / 2000))
        return _path([(shapely.get_coordinates(part) - box[:2]).round(1) for part in parts])


def _path(lines: Sequence[np.ndarray]) -> str:
    """An SVG path through the (K, 2) points of each line."""
    numbers = (orjson.dumps(line.ravel(), option=orjson.OPT_SERIALIZE_NUMPY) for line in lines)
    return b"".join(b"M" + listed[1:-1] for listed in numbers if len(listed) > 2).decode()
