"""Progress with time left: bars in a terminal, and a line now and then in a log."""

import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

SECONDS_BETWEEN_LINES = 10


class Reporter:
    """Follows `inputs` files in turn, on standard error."""

    def __init__(self, inputs: int, quiet: bool = False) -> None:
        self._console = Console(
            stderr=True, quiet=quiet, markup=False, emoji=False, highlight=False
        )
        self._bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            TextColumn("left"),
            console=self._console,
            transient=True,
            speed_estimate_period=600,
            disable=quiet or not (self._console.is_terminal or self._console.is_jupyter),
        )
        self._current = self._bars.add_task("", visible=False)
        self._all = self._bars.add_task(f"{inputs} inputs", total=inputs, visible=inputs > 1)
        self.detail = ""  # joins each line of a log
        self._last_note = ""
        self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bars.disable:
            self._bars.stop()

    def begin(self, name: str, work: int) -> None:
        self._bars.reset(self._current, total=max(1, work), description=name, visible=True)
        self._bars.advance(self._current, 0)

    def advance(self, work: int) -> None:
        self._bars.advance(self._current, work)
        task = self._bars.tasks[self._current]
        if self._bars.disable and time.monotonic() - self._last_line > SECONDS_BETWEEN_LINES:
            left = timedelta(seconds=task.time_remaining or 0)
            line = f"{task.description}: {task.percentage:.0f}%, {left} left"
            self.say(f"{line}; {self.detail}" if self.detail else line)

    def end(self, message: str, note: str = "") -> None:
        """One input is over. Its `note` is left out if the last one printed was the same."""
        if note and note != self._last_note:
            message, self._last_note = f"{message} {note}", note
        self._bars.update(self._current, visible=False)
        self._bars.advance(self._all)
        task = self._bars.tasks[self._all]
        self.say(f"[{task.completed:.0f}/{task.total:.0f}] {message}")

    def say(self, line: str) -> None:
        self._console.print(line.encode(errors="backslashreplace").decode(), soft_wrap=True)
        self._last_line = time.monotonic()
