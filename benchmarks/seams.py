"""How many nuclei of tiled prediction are those of one pass over the whole image.

python -m benchmarks.seams MODEL [SLIDE...]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import nuseg
from benchmarks.mosaic import write_mosaic
from nuseg.data.pixels.tissue import open_raster
from nuseg.inference.tiling import TILE

SIDE = 2560
SAME_IOU = 0.9


def agreement(tiled: np.ndarray, whole: np.ndarray) -> str:
    """Both counts, and the share of the larger that has a partner in the other."""
    both = (tiled > 0) & (whole > 0)
    pairs, shared = np.unique(tiled[both].astype(np.int64) << 32 | whole[both], return_counts=True)
    areas = np.bincount(tiled.ravel())[pairs >> 32] + np.bincount(whole.ravel())[pairs & 0xFFFFFFFF]
    same = (shared / (areas - shared) > SAME_IOU).sum()
    return f"{whole.max():,} | {tiled.max():,} | {same / max(whole.max(), tiled.max(), 1):.2%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("slides", type=Path, nargs="*", help="by default, one made of MoNuSeg")
    arguments = parser.parse_args()
    model = nuseg.load_model(arguments.model)

    print(f"| Slide | Tile | Nuclei, whole | Nuclei, tiled | Agree at IoU > {SAME_IOU} |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for path in arguments.slides or [write_mosaic(Path(scratch, "mosaic.tif"), 4, 16)]:
            with open_raster(path) as raster:
                size = np.array(raster.size_at(model.mpp))
                corner = np.maximum(size - SIDE, 0) // 2
                box = (*corner.tolist(), *np.minimum(corner + SIDE, size).tolist())
                image = raster.region(box, model.mpp)
            whole = nuseg.segment(model, image, model.mpp, tile=SIDE)
            for tile in TILE, TILE // 2:
                tiled = nuseg.segment(model, image, model.mpp, tile=tile)
                print(f"| {path.name} | {tile} | {agreement(tiled, whole)} |")


if __name__ == "__main__":
    main()
