"""Time and peak memory of prediction on a gigapixel slide, as its tissue grows tenfold.

python -m benchmarks.large_slide MODEL
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import nuseg
from benchmarks.mosaic import PATCH, write_mosaic

SIDE = 32


def run(model_folder: Path, slide: Path) -> tuple[int, float, float, float]:
    """Nuclei, seconds and CPU-seconds once the model is loaded, and the process's peak in GB."""
    model, predict = nuseg.load_model(model_folder), nuseg.predict
    started, used = time.perf_counter(), time.process_time()
    (result,) = predict(model, slide, slide.with_suffix(""), quiet=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return result.nuclei, time.perf_counter() - started, time.process_time() - used, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--tissue", type=int, default=20, help="megapixels, in the smaller case")
    arguments = parser.parse_args()

    print(f"Slides of {SIDE * PATCH:,} by {SIDE * PATCH:,} pixels\n")
    print("| Tissue, megapixels | Nuclei | Seconds | CPU-seconds | Peak memory, GB |")
    print("|---|---|---|---|---|")
    runs = []
    spawn = multiprocessing.get_context("spawn")
    # Each step has a process of its own, so that its peak is its own too.
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool,
    ):
        for tissue in 0, arguments.tissue, 10 * arguments.tissue:
            slide = pool.submit(write_mosaic, Path(scratch, f"{tissue}.tif"), SIDE, tissue).result()
            runs.append(pool.submit(run, arguments.model, slide).result())
            megapixels = tissue * PATCH**2 / 1e6
            print("| {:.0f} | {:,} | {:.1f} | {:.1f} | {:.2f} |".format(megapixels, *runs[-1]))
    _, seconds, cpu, memory = (large / small for small, large in zip(*runs[1:], strict=True))
    print(f"\nTen times the tissue: {seconds:.1f}x time, {cpu:.1f}x CPU time, {memory:.2f}x memory")


if __name__ == "__main__":
    main()
