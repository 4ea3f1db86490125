"""StainTeacher: source crops in the target's colours, then a mean teacher on the target."""

import copy
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from nuseg.methods.base import Batch, Crops, Method, Terms
from nuseg.methods.colour import Palette, StainJitter
from nuseg.methods.losses import cross_entropy, dice_loss
from nuseg.methods.optics import rescan
from nuseg.networks.segmenter import Prediction

# A hidden square is about a third of a nucleus wide, so what is left of one still shows it.
HIDDEN_SIDE = 8
WARM_UP_MOMENTUM = 0.9


class StainTeacher(Method):
    label = "StainTeacher"
    citation = "This project"
    group = "ours"
    target_labels = "optional"

    learns_cores: bool = True
    recolour: bool = True
    stain_strength: float = 0.3
    zoom_strength: float = 0.25
    warm_up: float = 0.2
    least_warm_up_steps: int = 100  # an untrained teacher sees no nuclei, and is believed
    teacher_weight: float = 2.0
    teacher_momentum: float = 0.98
    hidden_share: float = 0.2
    labelled_weight: float = 0.3

    def build(self, width: int) -> None:
        self.teacher = copy.deepcopy(self.segmenter).requires_grad_(False).eval()
        self.jitter = StainJitter()
        self.source_palette, self.target_palette = Palette(), Palette()

    def prepare(self, source: list[Tensor], target: list[Tensor]) -> None:
        self.source_palette.fit(source)
        self.target_palette.fit(target)

    def step(self, batch: Batch) -> Iterator[Terms]:
        views = {"seg": self.view(self.recoloured(batch), batch.source.mask)}
        if labelled := batch.labelled_target:
            views["seg_target"] = self.view(labelled.rgb, labelled.mask)
        if self.teacher_weight and not batch.warming_up:
            views["teacher"] = self.view(batch.target.rgb, self.guess(batch.target), hide=True)
        images, masks = zip(*views.values(), strict=True)
        students = self.segmenter.each(*images)
        yield {
            name: self.loss(name, student, mask)
            for name, student, mask in zip(views, students, masks, strict=True)
        }

    def loss(self, term: str, student: Prediction, mask: Tensor) -> Tensor:
        if term == "teacher":
            return self.teacher_weight * cross_entropy(student.logits, mask)
        weight = self.labelled_weight if term == "seg_target" else 1
        return weight * supervised_loss(student, mask)

    def recoloured(self, batch: Batch) -> Tensor:
        """Each source crop, a random part of the way to the colours of a target image.

        The whole way would also copy how crowded that image is, and mistake it for a stain.
        """
        source, target = batch.source, batch.target
        if not self.recolour:
            return source.rgb
        matched = self.source_palette.recolour(
            source.rgb, source.index, self.target_palette, target.index
        )
        return torch.lerp(source.rgb, matched, torch.rand_like(source.rgb[:, :1, :1, :1]))

    @torch.no_grad()
    def guess(self, target: Crops) -> Tensor:
        """The teacher's masks, or the true ones where there are any."""
        guessed = (self.teacher(target.image).logits > 0).float()
        return torch.lerp(guessed, target.mask, target.labelled[:, None, None, None])

    def view(self, rgb: Tensor, mask: Tensor, hide: bool = False) -> tuple[Tensor, Tensor]:
        """Disturbed crops for the student, standardised, and the masks moved to match."""
        rgb, mask = rescan(rgb, mask, self.zoom_strength)
        image = self.standardise_target(self.jitter(rgb, self.stain_strength))
        return hide_squares(image, self.hidden_share) if hide else image, mask

    @torch.no_grad()
    def after_step(self, batch: Batch) -> None:
        momentum = WARM_UP_MOMENTUM if batch.warming_up else self.teacher_momentum
        averaged, current = (list(net.parameters()) for net in (self.teacher, self.segmenter))
        torch._foreach_lerp_(averaged, current, 1 - momentum)  # type: ignore[arg-type]
        # The teacher never trains, so any BatchNorm statistics have to come from the student.
        for held, learned in zip(self.teacher.buffers(), self.segmenter.buffers(), strict=True):
            held.copy_(learned)


def supervised_loss(prediction: Prediction, mask: Tensor) -> Tensor:
    """The mean over outputs. Cores get no Dice loss, which would fatten them until they touch."""
    dice = dice_loss(prediction.probability[:, :1], mask[:, :1])
    return cross_entropy(prediction.logits, mask) + dice / mask.shape[1]


def hide_squares(image: Tensor, share: float) -> Tensor:
    """Blank a share of a standardised image's squares.

    Left alone, self-training drops the faint nuclei that the teacher doubts, and then the next
    faintest. Having to fill in hidden parts of nuclei pulls the other way.
    """
    squares = [-(-side // HIDDEN_SIDE) for side in image.shape[2:]]
    shown = torch.rand(len(image), 1, *squares, device=image.device) >= share
    return image * F.interpolate(shown.float(), image.shape[2:])
