"""The columns of scores.csv, and how each is shown."""

from dataclasses import dataclass

import numpy as np

ABSENT = "\N{EN DASH}"
# Retraining with the same seed on other hardware moves IoU by this much.
HARDWARE_NOISE = 0.007


@dataclass(frozen=True)
class Metric:
    """`sign` is -1 where less is better. `least_noise` is the floor under one run's deviation."""

    name: str
    title: str
    scale: int = 1
    digits: int = 3
    sign: int = 1
    least_noise: float = HARDWARE_NOISE

    def show(self, value: float, signed: bool = False) -> str:
        if np.isnan(value):
            return ABSENT
        text = f"{value * self.scale:{'+' if signed else ''}z.{self.digits}f}"
        return text.replace("-", "\N{MINUS SIGN}")


IOU = Metric("iou", "IoU %", scale=100, digits=2)
DICE = Metric("dice", "Dice")
HD = Metric("hd", "HD px", digits=1, sign=-1, least_noise=0)
HD95 = Metric("hd95", "HD95 px", digits=1, sign=-1, least_noise=0)
AJI = Metric("aji", "AJI")
PQ = Metric("pq", "PQ")
PRECISION = Metric("precision", "Precision")
RECALL = Metric("recall", "Recall")
F1 = Metric("f1", "F1")
METRICS = (IOU, DICE, HD, HD95, AJI, PQ, PRECISION, RECALL, F1)
COUNTS = ("nuclei", "true_nuclei")

# Figures that are worked out from those, and have no interval.
COUNT_RATIO = Metric("count_ratio", "Count ratio", digits=2)
GAP_CLOSED = Metric("gap_closed", "Gap closed %", scale=100, digits=0)
