"""The training loop: steps, progress, snapshots and checkpoints."""

import os
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from nuseg.models.devices import work_clock
from nuseg.models.tensor_files import write_tensors
from nuseg.support.progress import Reporter
from nuseg.training.checkpoints import Checkpoints
from nuseg.training.history import History
from nuseg.training.tensorboard_log import TensorBoardLog
from nuseg.training.trainer import Trainer

CHECKPOINT_SECONDS = 30
# Reading the losses waits for a GPU, so it is done only this often.
STEPS_BETWEEN_READS = 25


@dataclass(frozen=True)
class Outcome:
    snapshots: dict[int, Path]  # by step, in order; the last holds the final weights
    history: History
    seconds: float  # in training steps, over all attempts
    earlier_seconds: float  # the part of that in earlier attempts


def fit(
    trainer: Trainer, folder: Path, title: str = "Training", curves: Path | None = None
) -> Outcome:
    """Train to the last step, from whatever an earlier attempt left in `folder`.

    `curves` is a folder for TensorBoard.
    """
    steps, count = trainer.recipe.steps, trainer.recipe.snapshots
    snapshot_steps = sorted({-(-steps * k // count) for k in range(1, count + 1)})
    interval = float(os.environ.get("NUSEG_CHECKPOINT_SECONDS", CHECKPOINT_SECONDS))
    checkpoints = Checkpoints(folder, trainer)
    history = History()
    earlier_seconds = checkpoints.restore(history, snapshot_steps)
    clock = work_clock(trainer.device)
    started = clock() - earlier_seconds
    saved = time.monotonic()

    with Reporter(inputs=1) as progress, ExitStack() as stack:
        board = stack.enter_context(closing(TensorBoardLog(curves))) if curves else None
        if board:
            board.catch_up(history)
        progress.begin(title, steps - trainer.steps_done)
        while trainer.steps_done < steps:
            history.record(trainer.step())
            step = trainer.steps_done
            checkpoint_due = step == steps or time.monotonic() - saved >= interval
            if checkpoint_due or step in snapshot_steps or step % STEPS_BETWEEN_READS == 0:
                history.settle()
                progress.detail = history.recent(STEPS_BETWEEN_READS)
                if board:
                    board.catch_up(history)
            if step in snapshot_steps:
                write_tensors(checkpoints.snapshot_path(step), trainer.snapshot())
            if checkpoint_due:
                checkpoints.save(history, clock() - started)
                saved = time.monotonic()
            progress.advance(1)
    snapshots = {step: checkpoints.snapshot_path(step) for step in snapshot_steps}
    return Outcome(snapshots, history, clock() - started, earlier_seconds)
