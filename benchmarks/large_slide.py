"""Time and peak memory of prediction on a gigapixel slide, as its tissue grows tenfold,
and of one region in it against a slide of the region's size.

python -m benchmarks.large_slide MODEL
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import Executor, ProcessPoolExecutor
from pathlib import Path

import shapely

import nuseg
from benchmarks.mosaic import MPP, PATCH, write_mosaic
from nuseg.cli.allocator import keep_freed_memory

SIDE = 32
REGION_SIDE = 4

Run = tuple[int, float, float, float]


def run(model_folder: Path, slide: Path, regions: Path | None = None) -> Run:
    """Nuclei, seconds and CPU-seconds once the model is loaded, and the process's peak in GB."""
    keep_freed_memory()
    model, predict = nuseg.load_model(model_folder), nuseg.predict
    started, used = time.perf_counter(), time.process_time()
    (result,) = predict(model, slide, slide.with_suffix(""), regions=regions, quiet=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return result.nuclei, time.perf_counter() - started, time.process_time() - used, peak


def growing_tissue(pool: Executor, scratch: Path, model: Path, least: int) -> None:
    runs = []
    for tissue in 0, least, 10 * least:
        slide = pool.submit(write_mosaic, scratch / f"{tissue}.tif", SIDE, tissue).result()
        runs.append(pool.submit(run, model, slide).result())
        print_row(f"{tissue * PATCH**2 / 1e6:.0f} megapixels of tissue", runs[-1])
    print_ratios("Ten times the tissue", *runs[1:])


def one_region(pool: Executor, scratch: Path, model: Path) -> None:
    small = pool.submit(write_mosaic, scratch / "small.tif", REGION_SIDE, REGION_SIDE**2).result()
    large = pool.submit(write_mosaic, scratch / "large.tif", SIDE, SIDE**2).result()
    # Its corner lies just before that of a tile, which costs the most.
    start, length = SIDE // 2 * PATCH - 50, REGION_SIDE * PATCH
    regions = scratch / "region.geojson"
    regions.write_text(shapely.to_geojson(shapely.box(start, start, *[start + length] * 2)))
    runs = [pool.submit(run, model, *given).result() for given in ([small], [large, regions])]
    area = f"{(length * MPP / 1000) ** 2:.2f} mm²"
    print_row(f"A whole slide of {area}", runs[0])
    print_row(f"A region of {area}, in a slide full of tissue", runs[1])
    print_ratios("The region against the small slide", *runs)


def print_row(name: str, figures: Run) -> None:
    print("| {} | {:,} | {:.1f} | {:.1f} | {:.2f} |".format(name, *figures))


def print_ratios(name: str, first: Run, second: Run) -> None:
    ratios = (after / before for before, after in zip(first, second, strict=True))
    print("| {} | {:.2f}x | {:.2f}x | {:.2f}x | {:.2f}x |".format(name, *ratios))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--tissue", type=int, default=20, help="megapixels, in the smaller case")
    parser.add_argument("--only-region", action="store_true")
    arguments = parser.parse_args()

    print(f"Slides of {SIDE * PATCH:,} by {SIDE * PATCH:,} pixels\n")
    print("| Input | Nuclei | Seconds | CPU-seconds | Peak memory, GB |")
    print("|---|---|---|---|---|")
    spawn = multiprocessing.get_context("spawn")
    # Each step has a process of its own, so that its peak is its own too.
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool,
    ):
        if not arguments.only_region:
            growing_tissue(pool, Path(scratch), arguments.model, arguments.tissue)
        one_region(pool, Path(scratch), arguments.model)


if __name__ == "__main__":
    main()
