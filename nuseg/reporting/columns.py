"""The columns of scores.csv, and how each is shown."""

from dataclasses import dataclass

import numpy as np

ABSENT = "\N{EN DASH}"


@dataclass(frozen=True)
class Metric:
    """`sign` is -1 where less is better."""

    name: str
    title: str
    scale: int = 1
    digits: int = 3
    sign: int = 1

    def show(self, value: float, signed: bool = False) -> str:
        if np.isnan(value):
            return ABSENT
        text = f"{value * self.scale:{'+' if signed else ''}z.{self.digits}f}"
        return text.replace("-", "\N{MINUS SIGN}")


IOU = Metric("iou", "IoU %", scale=100, digits=2)
DICE = Metric("dice", "Dice")
HD = Metric("hd", "HD px", digits=1, sign=-1)
HD95 = Metric("hd95", "HD95 px", digits=1, sign=-1)
AJI = Metric("aji", "AJI")
PQ = Metric("pq", "PQ")
METRICS = (IOU, DICE, HD, HD95, AJI, PQ)
