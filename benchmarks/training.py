"""A training step's speed: beside a plain loop under `paper`, and for every method under `fast`.

python -m benchmarks.training [peer] [methods]
"""

import cProfile
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from statistics import median

import numpy as np
import torch

from benchmarks.plain_loop import PlainLoop
from nuseg.models.devices import default_device
from nuseg.networks.precision import precision
from nuseg.plan.config import load_config
from nuseg.plan.grid import training_for
from nuseg.specs.catalogue import catalogue, find_method
from nuseg.training.domain import Tile
from nuseg.training.trainer import Trainer

DEVICE = default_device()
ON_GPU = DEVICE.type == "cuda"
# The paper's KIRC and TNBC images.
SOURCE_SIDE, TARGET_SIDE = 400, 512
# None of these calls another.
DATA_FUNCTIONS = (
    *("trainer.batch", "crops._warped", "optics.defocus", "colour.forward"),
    *("colour.relight", "colour.recolour", "_strong_view.distort", "_strong_view.cut_mix"),
    *("fda.swap_amplitudes", "macenko.restain", "selfensemb.turn"),
)


def random_tiles(side: int) -> list[Tile]:
    random = np.random.default_rng(side)
    images = random.integers(256, size=(8, side, side, 3), dtype=np.uint8)
    return [Tile(image, (image[..., 0] < 64).astype(np.int32)) for image in images]


def build_trainer(method: str, recipe: str) -> Trainer:
    card = find_method(method)
    training = training_for(load_config({"recipe": recipe}), card, seed=0)
    target = random_tiles(TARGET_SIDE)
    if card.target_labels == "optional":
        target = [Tile(tile.image) for tile in target]
    return Trainer(training, random_tiles(SOURCE_SIDE), target, DEVICE)


def seconds_per_call(work: Callable[[], object], calls: int) -> float:
    started = time.perf_counter()
    for _ in range(calls):
        work()
    if ON_GPU:
        torch.cuda.synchronize()
    return (time.perf_counter() - started) / calls


@cache
def warm_step(method: str, plain: bool) -> Callable[[], object]:
    trainer = build_trainer(method, "paper")
    step: Callable[[], object] = trainer.step
    if plain:
        batch = trainer.batch()
        inputs = batch.source.image, batch.source.mask, batch.target.image
        step = partial(PlainLoop(trainer.method).step, *inputs)
    seconds_per_call(step, 6 if ON_GPU else 1)
    return step


def time_step(method: str, plain: bool) -> tuple[float, float]:
    """Seconds per step, and the process's peak memory in GB on the device in use."""
    seconds = seconds_per_call(warm_step(method, plain), 10 if ON_GPU else 1)
    host_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return seconds, (torch.cuda.max_memory_allocated() if ON_GPU else host_peak) / 1e9


def beside_plain_loop(rounds: int = 3) -> None:
    print("| Step under `paper` | Plain, ms | nuseg, ms | Ratio | Plain, GB | nuseg, GB |")
    print("|---|---|---|---|---|---|")
    spawn = multiprocessing.get_context("spawn")
    for method in "cellseg_uda", "nuseg_uda":
        # A process each, so that each has its own peak memory. They take turns.
        with ProcessPoolExecutor(1, spawn) as peer, ProcessPoolExecutor(1, spawn) as ours:
            turns = [
                [pool.submit(time_step, method, pool is peer).result() for pool in (peer, ours)]
                for _ in range(rounds)
            ]
        (plain, plain_peak), (tuned, tuned_peak) = np.median(turns, axis=0)
        print(
            f"| `{method}` | {plain * 1e3:,.1f} | {tuned * 1e3:,.1f} | {plain / tuned:.2f} "
            f"| {plain_peak:.1f} | {tuned_peak:.1f} |"
        )


def every_method() -> None:
    print("| Step under `fast`, after any warm-up | ms | Share spent on sampling and augmenting |")
    print("|---|---|---|")
    for name, card in catalogue().items():
        if card.trained_as:
            continue
        trainer = build_trainer(name, "fast")
        trainer.steps_done = trainer.warm_up_steps
        seconds_per_call(trainer.step, 5)
        step = median(seconds_per_call(trainer.step, 3) for _ in range(5))
        # On a GPU the step is one graph, of which a part cannot be timed from outside.
        share = "" if ON_GPU else f"{data_share(trainer):.1%}"
        print(f"| `{name}` | {step * 1e3:.1f} | {share} |", flush=True)


def data_share(trainer: Trainer) -> float:
    """The share of a step spent in the functions that draw or change its crops."""
    with cProfile.Profile() as profile:
        seconds_per_call(trainer.step, 10)
    spent = {
        f"{Path(call.code.co_filename).stem}.{call.code.co_name}": call.totaltime
        for call in profile.getstats()
        if not isinstance(call.code, str) and "site-packages" not in call.code.co_filename
    }
    return sum(spent.get(name, 0) for name in DATA_FUNCTIONS) / spent["trainer.step"]


def main(parts: list[str]) -> None:
    hardware = torch.cuda.get_device_name() if ON_GPU else f"{torch.get_num_threads()} CPU threads"
    print(f"{hardware}, {precision(DEVICE)}, torch {torch.__version__}\n")
    if not parts or "peer" in parts:
        beside_plain_loop()
        print()
    if not parts or "methods" in parts:
        every_method()


if __name__ == "__main__":
    main(sys.argv[1:])
