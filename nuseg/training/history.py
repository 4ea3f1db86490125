"""Each loss term's value at each step."""

import math
from statistics import fmean

import torch

from nuseg.errors import NusegError
from nuseg.methods.base import Terms
from nuseg.support.spreadsheet import csv_text


class DivergenceError(NusegError):
    """A loss is no longer a number."""


class History:
    """Values wait on the device until `settle`, so that recording them stalls no step."""

    def __init__(self) -> None:
        self.rows: list[dict[str, float]] = []
        self._waiting: list[Terms] = []

    def record(self, terms: Terms) -> None:
        self._waiting.append(terms)

    def settle(self) -> None:
        """Fetch the waiting values, and stop the run at the first that is not finite."""
        waiting, self._waiting = self._waiting, []
        if not waiting:
            return
        values = iter(torch.stack([v for terms in waiting for v in terms.values()]).tolist())
        for terms in waiting:
            row = {name: next(values) for name in terms}
            self.rows.append(row)
            for name, value in row.items():
                if not math.isfinite(value):
                    raise DivergenceError(
                        f"Loss term '{name}' is {value} at step {len(self.rows)}. "
                        "Lower the recipe's learning_rate or that term's weight."
                    )

    def recent(self, steps: int) -> str:
        """The newest terms, each as its mean over the last `steps`."""
        rows = self.rows[-steps:]
        means = {name: fmean(row[name] for row in rows if name in row) for name in rows[-1]}
        return ", ".join(f"{name} {mean:.3g}" for name, mean in means.items())

    def to_csv(self) -> str:
        names = dict.fromkeys(name for row in self.rows for name in row)
        lines = [
            [str(step), *(f"{row[name]:.6g}" if name in row else "" for name in names)]
            for step, row in enumerate(self.rows, start=1)
        ]
        return csv_text([["step", *names], *lines])
