"""The three rules that choose which of a run's snapshots is tested."""

from collections.abc import Mapping


def select(source_iou: Mapping[int, float], target_iou: Mapping[int, float]) -> dict[str, int]:
    """Each rule's step, from the validation IoU of each snapshot. A tie goes to the later one."""
    return {"last": max(source_iou), "source_val": _best(source_iou), "oracle": _best(target_iou)}


def _best(iou: Mapping[int, float]) -> int:
    return max(iou, key=lambda step: (iou[step], step))
