"""Each function of the Python API on a small and a large input, once nuseg is imported.

python -m benchmarks.functions MODEL
"""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import nuseg
from benchmarks.mosaic import MPP, PATCH, write_mosaic
from nuseg.cli.allocator import keep_freed_memory
from nuseg.data.pixels.images import read_image
from nuseg.data.pixels.slides import open_slide
from nuseg.data.preparation import prepare
from nuseg.data.sets.prepared import open_prepared

MOSAIC_SIDE = 8


class Case(NamedTuple):
    title: str
    data: Path
    mpp: float | None


def report(function: str, title: str, call: Callable[[], object]) -> None:
    started = time.perf_counter()
    call()
    print(f"| `{function}` | {title} | {time.perf_counter() - started:.2f} |", flush=True)


def small_and_large(scratch: Path) -> list[Case]:
    large, small = scratch / "large", scratch / "small"
    prepare("nuinsseg", large, "nuinsseg")
    samples = open_prepared(large).samples
    for kind in "images", "masks":
        (small / kind).mkdir(parents=True)
        shutil.copy(large / kind / samples[0].image.name, small / kind)
    return [
        Case("One image of 512 pixels", small, samples[0].mpp),
        Case(f"{len(samples)} such images", large, samples[0].mpp),
    ]


def main(name: str) -> None:
    keep_freed_memory()
    print("| Function | Input | Seconds |\n|---|---|---|")
    report("load_model", "The first call, which imports torch", lambda: nuseg.load_model(name))
    report("load_model", "A later call", partial(nuseg.load_model, name))
    model = nuseg.load_model(name)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        cases = small_and_large(scratch)
        tile = read_image(next(cases[0].data.glob("images/*")))
        with open_slide(write_mosaic(scratch / "slide.tif", MOSAIC_SIDE, MOSAIC_SIDE**2)) as slide:
            mosaic = slide.region((0, 0, *slide.size))
        nuseg.segment(model, tile, MPP)
        report("segment", cases[0].title, partial(nuseg.segment, model, tile, MPP))
        title = f"One of {MOSAIC_SIDE * PATCH:,} pixels"
        report("segment", title, partial(nuseg.segment, model, mosaic, MPP))
        for title, data, mpp in cases:
            images, out = data / "images", scratch / f"from_{data.name}"
            calls: dict[str, Callable[[], object]] = {
                "check": partial(nuseg.check, data, out / "check", mpp),
                "predict": partial(nuseg.predict, model, images, out / "nuclei", mpp, quiet=True),
                "evaluate": partial(nuseg.evaluate, out / "nuclei", data, mpp=mpp),
                "suggest": partial(
                    nuseg.suggest, model, images, out / "fields", 1, mpp, quiet=True
                ),
                "train": partial(nuseg.train, None, data, out / "model", mpp=mpp, from_model=name),
            }
            for function, call in calls.items():
                report(function, title, call)
        for suffix in ".onnx", ".zip":
            report("export", suffix, partial(nuseg.export, name, scratch / f"model{suffix}"))


if __name__ == "__main__":
    main(sys.argv[1])
