"""StainTeacher: a model of the source labels the target from several views, then learns from it."""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nuseg.data.histology import UNLABELLED
from nuseg.data.samples import evenly_spread
from nuseg.heads.sizes import typical_width
from nuseg.methods.base import Batch, Crops, Terms
from nuseg.methods.colour import Palette, uniform
from nuseg.methods.source_instances import SourceInstances

TEACHER_MOMENTUM = 0.96
# Nuclei are measured in this many windows of each domain, and the ratio is kept within this factor.
MEASURED_WINDOWS, WINDOW_SIDE, MOST_SCALE_GAP = 24, 256, 2.0
FEWEST_MEASURED_NUCLEI = 20
VIEW_ZOOMS, VIEW_JITTER = (0.8, 1.0, 1.25), 0.2
# The share of nucleus pixels in a usual crop. Another share moves the teacher's threshold by this
# many times the difference in log odds, up to a limit.
USUAL_FOREGROUND, PRIOR_GAIN, MOST_PRIOR_SHIFT = 0.23, 2, 0.6


class StainTeacher(SourceInstances):
    label = "StainTeacher"
    group = "ours"
    uses_target = True
    needs_source = False
    target_labels = "optional"
    values_to_try = {"threshold": [-0.3, 0.3], "warm_up": [0.5]}

    warm_up: float = 0.65
    least_warm_up_steps: int = 100  # an untrained network sees no nuclei, and would be believed
    pseudo_weight: float = 1.0
    threshold: float = 0.0  # the logit above which the teacher sees a nucleus
    least_sureness: float = 0.4  # of the typical nucleus's highest logit, for a nucleus to be kept
    match_scale: bool = True
    recolour: bool = True
    recolour_early: bool = False  # during the warm-up too
    labelled_weight: float = 1.0
    labelled_jitter: float = 0.3  # of the full jitter, since those crops have the right look
    oversample_labels: bool = True

    def build(self, width: int) -> None:
        super().build(width)
        self.teacher = copy.deepcopy(self.segmenter).requires_grad_(False).eval()
        self.source_palette, self.target_palette = Palette(), Palette()
        # How much wider the target's nuclei are than the source's.
        self.size_ratio: Tensor
        self.register_buffer("size_ratio", torch.ones(()))
        # The share of nucleus pixels in the crops that the teacher learnt from.
        self.foreground: Tensor
        self.register_buffer("foreground", torch.tensor(USUAL_FOREGROUND))

    def prepare(self, source: list[Tensor], target: list[Tensor]) -> None:
        # Under every recipe both domains get one input scaling, as each jittered view does.
        self.standardise_target.load_state_dict(self.standardise_source.state_dict())
        self.teacher.load_state_dict(self.segmenter.state_dict())
        self.source_palette.fit(source or target)
        self.target_palette.fit(target)
        shown = evenly_spread(source, MEASURED_WINDOWS)
        self.source_windows = [image[:, :WINDOW_SIDE, :WINDOW_SIDE] for image in shown]

    def step(self, batch: Batch) -> Iterator[Terms]:
        views: dict[str, tuple[Tensor, Tensor]] = {}
        if source := batch.source_crops:
            is_plain = batch.warming_up and not self.recolour_early
            views["seg"] = self.view(source if is_plain else self.like_the_target(source))
        if batch.labelled_target:
            image, ids = self.view(batch.labelled_target, self.labelled_jitter)
            if not self.oversample_labels:
                ids = ids.masked_fill(batch.target.labelled[:, None, None] == 0, UNLABELLED)
            views["seg_target"] = image, ids
        if batch.pseudo_labelled and (self.pseudo_weight or not views):
            views["pseudo"] = self.view(batch.pseudo_labelled)
        weights = {"seg": 1.0, "seg_target": self.labelled_weight, "pseudo": self.pseudo_weight}
        students = self.segmenter.each(*(image for image, _ in views.values()))
        # On the target's own labels, an extra cost of a miss would add a rim to every nucleus.
        misses = {"seg": self.miss_weight}
        yield {
            name: weights[name] * self.head.loss(student.logits, ids, misses.get(name, 0.0))
            for (name, (_, ids)), student in zip(views.items(), students, strict=True)
        }

    def like_the_target(self, source: Crops) -> Crops:
        """Source crops at the target's scale, each a random part of the way to its colours."""

        def warped(warps: Tensor) -> tuple[Tensor, Tensor]:
            rgb, ids = source.warped(warps / self.size_ratio)
            if self.recolour:
                matched = self.source_palette.recolour(rgb, self.target_palette)
                rgb = torch.lerp(rgb, matched, uniform(rgb, 1, 1, 1).abs())
            return rgb, ids

        return replace(source, warped=warped)

    @torch.no_grad()
    def after_step(self, batch: Batch) -> None:
        if batch.warming_up:
            averaged, current = (list(net.parameters()) for net in (self.teacher, self.segmenter))
            torch._foreach_lerp_(averaged, current, 1 - TEACHER_MOMENTUM)  # type: ignore[arg-type]
            # The teacher never trains, so any BatchNorm statistics have to come from the student.
            for held, learned in zip(self.teacher.buffers(), self.segmenter.buffers(), strict=True):
                held.copy_(learned)
            if batch.source_crops:
                self.foreground.lerp_(batch.source.mask.mean(), 1 - TEACHER_MOMENTUM)

    def pseudo_label(self, images: list[Tensor], mpp: float) -> list[np.ndarray]:
        if self.match_scale and self.source_windows:
            self.size_ratio.fill_(self.measured_ratio(images[:MEASURED_WINDOWS], mpp))
        labels, logits = [], []
        for image in images:
            outputs = self.consensus(image[None] / 255)
            labels.append(self.decoded(outputs, mpp))
            logits.append(outputs[0, 0].cpu().numpy())
        return without_doubtful(labels, logits, self.least_sureness)

    def consensus(self, rgb: Tensor) -> Tensor:
        """The mean of the teacher's outputs for six views of an image (1, 3, H, W)."""
        like_source = (
            self.target_palette.recolour(rgb, self.source_palette) if self.recolour else rgb
        )
        views = [
            self.outputs(self.jitter(colours, VIEW_JITTER), zoom / self.size_ratio.item())
            for colours in (rgb, like_source)
            for zoom in VIEW_ZOOMS
        ]
        mean = torch.stack(views).mean(0)
        # A teacher that has seen few nuclei is timid in any tissue, and one that saw many is bold.
        prior = self.foreground.logit() - math.log(USUAL_FOREGROUND / (1 - USUAL_FOREGROUND))
        mean[:, 0] -= self.threshold + (PRIOR_GAIN * prior).clamp(
            -MOST_PRIOR_SHIFT, MOST_PRIOR_SHIFT
        )
        return mean

    def measured_ratio(self, target: list[Tensor], mpp: float) -> float:
        """The teacher finds nuclei nearer to its own size than they are, so it measures twice."""

        def width(images: list[Tensor], scale: float) -> float | None:
            labels = (self.decoded(self.outputs(image[None] / 255, scale), mpp) for image in images)
            areas = np.concatenate([np.bincount(ids.ravel())[1:] for ids in labels])
            return typical_width(areas) if len(areas) >= FEWEST_MEASURED_NUCLEI else None

        ratio, source_width = 1.0, width(self.source_windows, 1.0)
        for _ in range(2):
            if source_width and (target_width := width(target, 1 / ratio)):
                ratio = np.clip(target_width / source_width, 1 / MOST_SCALE_GAP, MOST_SCALE_GAP)
        return float(ratio)

    def outputs(self, rgb: Tensor, scale: float) -> Tensor:
        """The teacher's outputs for `rgb` enlarged by `scale`, brought back to its own size."""
        size = rgb.shape[2:]
        enlarged = [max(1, round(side * scale)) for side in size]
        rgb = F.interpolate(rgb, enlarged, mode="bilinear", antialias=scale < 1)
        outputs = self.teacher(self.standardise_source(rgb)).logits
        return self.head.rescaled(F.interpolate(outputs, size, mode="bilinear"), 1 / scale)

    def decoded(self, outputs: Tensor, mpp: float) -> np.ndarray:
        return self.head.decode(self.head.maps(outputs)[0], mpp)


def without_doubtful(
    labels: list[np.ndarray], logits: list[np.ndarray], least_share: float
) -> list[np.ndarray]:
    """Erase each nucleus whose highest logit is below that share of the typical nucleus's.

    The typical one is the median by area over all images, so a timid teacher loses no more than
    a bold one.
    """
    peaks = []
    for ids, logit in zip(labels, logits, strict=True):
        highest = np.zeros(ids.max() + 1, logit.dtype)
        np.maximum.at(highest, ids[ids > 0], logit[ids > 0])
        peaks.append(highest[ids])
    found = np.concatenate([peak[ids > 0] for peak, ids in zip(peaks, labels, strict=True)])
    least = least_share * np.median(found) if found.size else 0
    return [ids * (peak >= least) for peak, ids in zip(peaks, labels, strict=True)]
