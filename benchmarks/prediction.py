"""Prediction's speed beside InstanSeg's network, per square millimetre of tissue.

pip install --no-deps instanseg-torch einops fastremap
python -m benchmarks.prediction MODEL

Both run on the GPU if there is one.
"""

import argparse
import importlib.util
import multiprocessing
import resource
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import nuseg
from benchmarks.mosaic import MPP, PATCH, write_mosaic
from nuseg.cli.allocator import keep_freed_memory
from nuseg.data.pixels.slides import open_slide

TILE = 1024
INSTANSEG_MPP = 0.5
INSTANSEG_TILE = 512
# One tile would leave most of a GPU idle.
INSTANSEG_GPU_BATCH = 16


class Timing(NamedTuple):
    seconds_per_mm2: float
    peak_gb: float
    network_share: float = 1.0


class Clock:
    """Wall time, or CPU time for a machine that is busy with other work."""

    def __init__(self, cpu: bool) -> None:
        self._now = time.process_time if cpu else time.perf_counter
        self._started = self._now()

    def seconds(self) -> float:
        return self._now() - self._started

    def timing(self, pixels: int, mpp: float) -> Timing:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        return Timing(self.seconds() / (pixels * mpp**2 / 1e6), peak)


class Recorder:
    """A model that keeps its largest input, and the number of pixels in each."""

    def __init__(self, model: Any) -> None:
        self._model, self.sizes = model, []
        self.largest: Any = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def maps(self, images: Any) -> Any:
        self.sizes.append(images.size // 3)
        if self.largest is None or images.size > self.largest.size:
            self.largest = images
        return self._model.maps(images)


@cache
def loaded(folder: Path) -> Any:
    keep_freed_memory()
    return nuseg.load_model(folder)


@cache
def instanseg(tuned: bool) -> Any:
    """With its training script's default layers and outputs. Random weights time the same."""
    import torch
    from instanseg.utils.models.InstanSeg_UNet import InstanSeg_UNet

    from nuseg.models.devices import default_device

    device = default_device()
    layout = torch.channels_last if tuned else torch.contiguous_format
    network = InstanSeg_UNet(3, [[2, 2, 1]]).eval().to(device, memory_format=layout)
    batch = INSTANSEG_GPU_BATCH if device.type == "cuda" else 1
    images = torch.rand(batch, 3, INSTANSEG_TILE, INSTANSEG_TILE)
    return network, images.to(device, memory_format=layout)


def time_instanseg(tuned: bool, allocator: bool, cpu: bool) -> Timing:
    import torch

    from nuseg.networks.precision import reduced_precision

    if allocator:
        keep_freed_memory()
    network, images = instanseg(tuned)
    with torch.inference_mode(), reduced_precision(images.device) if tuned else ExitStack():
        clock = Clock(cpu)
        network(images)
        if images.is_cuda:
            torch.cuda.synchronize()
    return clock.timing(len(images) * INSTANSEG_TILE**2, INSTANSEG_MPP)


def time_network(folder: Path, slide: Path, cpu: bool) -> Timing:
    model = loaded(folder)
    with open_slide(slide) as opened:
        images = opened.region((0, 0, TILE, TILE), model.mpp)[None]
    clock = Clock(cpu)
    for _ in range(3):
        model.maps(images)
    return clock.timing(3 * TILE**2, model.mpp or MPP)


def time_predict(folder: Path, slide: Path, cpu: bool) -> Timing:
    model, predict = Recorder(loaded(folder)), nuseg.predict
    clock = Clock(cpu)
    (result,) = predict(model, slide, slide.with_suffix(""), overwrite=True, quiet=True)
    seconds, timing = clock.seconds(), clock.timing(result.width_px * result.height_px, MPP)
    # Other threads work while the network runs, so its own time is taken again without them.
    clock = Clock(cpu)
    for _ in range(3):
        loaded(folder).maps(model.largest)
    network_seconds = clock.seconds() * sum(model.sizes) / model.largest.size
    return timing._replace(network_share=network_seconds / seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--side", type=int, default=8, choices=range(4, 33, 4), help=f"in {PATCH} pixels"
    )
    parser.add_argument("--cpu-time", action="store_true", help="use with OMP_NUM_THREADS=1")
    arguments = parser.parse_args()
    if not importlib.util.find_spec("instanseg"):
        parser.error("run `pip install --no-deps instanseg-torch einops fastremap` first")

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        slide = write_mosaic(scratch / "dense.tif", arguments.side, arguments.side**2)
        contenders: dict[str, tuple[Any, ...]] = {
            "nuseg's network": (time_network, arguments.model, slide),
            "InstanSeg's network, same precision, layout and allocator": (
                time_instanseg,
                True,
                True,
            ),
            "All of `nuseg predict`": (time_predict, arguments.model, slide),
            "InstanSeg's network, fp32": (time_instanseg, False, False),
            "InstanSeg's network, fp32, with nuseg's allocator": (time_instanseg, False, True),
        }
        # Each keeps a process of its own, which stays warm and has its own peak memory.
        spawn = multiprocessing.get_context("spawn")
        pools = [stack.enter_context(ProcessPoolExecutor(1, spawn)) for _ in contenders]
        _warm_up, *rounds = (
            [
                pool.submit(*call, arguments.cpu_time).result()
                for pool, call in zip(pools, contenders.values(), strict=True)
            ]
            for _ in range(1 + arguments.rounds)
        )

    medians = [
        Timing(*map(statistics.median, zip(*timings, strict=True)))
        for timings in zip(*rounds, strict=True)
    ]
    print(
        f"| Work | mm² per {'CPU-' * arguments.cpu_time}second | Peak memory, GB |\n|---|---|---|"
    )
    for name, median in zip(contenders, medians, strict=True):
        print(f"| {name} | {1 / median.seconds_per_mm2:.3f} | {median.peak_gb:.2f} |")
    network, tuned, whole, plain, helped = (median.seconds_per_mm2 for median in medians)
    print(f"\nNetwork against InstanSeg's, given the same settings: {tuned / network:.1f}x")
    print(f"All of `nuseg predict` against InstanSeg's network in fp32: {plain / whole:.1f}x")
    print(f"The same, when that network has nuseg's allocator settings: {helped / whole:.1f}x")
    print(f"Time of `nuseg predict` outside the network: {1 - medians[2].network_share:.0%}")


if __name__ == "__main__":
    main()
