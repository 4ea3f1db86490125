from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.special import expit

from nuseg.data.histology import STAINS
from nuseg.methods import optics
from nuseg.methods.colour import Palette, StainJitter
from nuseg.methods.stain_teacher import hide_squares
from nuseg.training.domain import Tile


def chw(tile):
    return torch.tensor(tile.image).permute(2, 0, 1)


def density(rgb):
    return -np.log(rgb.double().flatten(-2).numpy())


def test_recolouring_gives_the_other_images_mean_and_covariance():
    random = np.random.default_rng(0)
    images = []
    for mean in (0.8, 1.1, 0.6), (0.9, 0.7, 1.2):
        values = random.normal(size=(256, 256, 3)) @ random.uniform(0, 0.12, (3, 3))
        values += random.normal(mean, 0.05, values.shape)
        images.append(
            torch.tensor(255 * np.exp(-values).clip(0, 1)).round().byte().permute(2, 0, 1)
        )
    palette, index = Palette(), torch.arange(2)
    palette.fit(images)
    found = density(palette.recolour(images[0][None] / 255, index[:1], palette, index[1:])[0])
    wanted = density(images[1] / 255)
    np.testing.assert_allclose(found.mean(1), wanted.mean(1), atol=0.01)
    np.testing.assert_allclose(np.cov(found), np.cov(wanted), atol=0.002)


def test_glass_does_not_count_towards_an_images_stain(tissue):
    image = chw(tissue[0][0])
    palette = Palette()
    palette.fit([image, torch.cat([image, torch.full_like(image, 250)], dim=2)])
    torch.testing.assert_close(palette.mean[0], palette.mean[1])


def test_jitter_is_nothing_at_no_strength_and_keeps_a_stain_near_its_hue():
    torch.manual_seed(0)
    haematoxylin = torch.tensor(STAINS[0])
    rgb = (-haematoxylin).exp().view(1, 3, 1, 1).expand(200, 3, 2, 2)
    torch.testing.assert_close(StainJitter()(rgb, 0.0), rgb)
    jittered = -StainJitter()(rgb, 0.3)[..., 0, 0].log()
    assert torch.cosine_similarity(jittered, haematoxylin[None]).min() > 0.9
    assert jittered.norm(dim=1).std() > 0.15


def test_rescanning_without_zoom_is_scipys_gaussian_blur(monkeypatch):
    monkeypatch.setattr(optics, "uniform", lambda like, *shape: torch.ones(len(like), *shape))
    rgb = torch.rand(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    found, _ = optics.rescan(rgb, rgb[:, :1], 0.0)
    wanted = ndimage.gaussian_filter(rgb.numpy(), optics.MOST_BLUR, axes=(2, 3))
    np.testing.assert_allclose(found[..., 5:-5, 5:-5], wanted[..., 5:-5, 5:-5], atol=1e-4)


def test_rescanning_zooms_within_its_range_and_moves_the_mask_along():
    torch.manual_seed(0)
    mask = torch.zeros(100, 1, 64, 64)
    mask[..., 22:42, 22:42] = 1
    rgb, moved = optics.rescan(mask.expand(-1, 3, -1, -1), mask, 0.25)
    torch.testing.assert_close(rgb[:, :1], moved)
    zooms = (moved.sum((1, 2, 3)) / 400).log() / 2
    assert (zooms.min(), zooms.max()) == pytest.approx((-0.25, 0.25), abs=0.03)


def test_whole_squares_are_hidden_at_the_given_share():
    torch.manual_seed(0)
    squares = hide_squares(torch.ones(50, 3, 64, 64), 0.2).view(50, 3, 8, 8, 8, 8).mean((1, 3, 5))
    assert set(squares.unique().tolist()) == {0, 1}
    assert 1 - squares.mean() == pytest.approx(0.2, abs=0.03)


def test_the_losses_of_undisturbed_crops(make_trainer, tissue, monkeypatch):
    monkeypatch.setenv("NUSEG_PRECISION", "float32")
    monkeypatch.setattr(optics, "LEAST_BLUR", 0.01)
    monkeypatch.setattr(optics, "MOST_BLUR", 0.01)
    still = {"recolour": False, "stain_strength": 0.0, "zoom_strength": 0.0, "hidden_share": 0.0}
    target = [tissue[1][0], *(Tile(tile.image) for tile in tissue[1][1:])]
    trainer = make_trainer("stain_teacher", still, target=target)
    method, batch = trainer.method, trainer.batch()
    method.teacher.logit_offset -= method.teacher(batch.target.image).logits.median().item()

    def probability(network, crops):
        return expit(network(crops.image).logits.detach().double().numpy())

    def log_loss(p, y):
        return -(y * np.log(p) + (1 - y) * np.log(1 - p)).mean()

    def supervised(crops):
        p, y = probability(method.segmenter, crops), crops.mask.numpy()
        dice = 1 - (2 * (p * y)[:, 0].sum() + 1) / ((p + y)[:, 0].sum() + 1)
        return log_loss(p, y) + dice / 2

    guess = probability(method.teacher, batch.target) > 0.5
    known = batch.target.index.numpy() == 0
    guess[known] = batch.target.mask.numpy()[known]
    (terms,) = method.step(batch)
    assert known.sum() == 1
    assert {name: value.item() for name, value in terms.items()} == pytest.approx(
        {
            "seg": supervised(batch.source),
            "seg_target": 0.3 * supervised(batch.labelled_target),
            "teacher": 2 * log_loss(probability(method.segmenter, batch.target), 1.0 * guess),
        },
        rel=1e-3,
    )
    assert "teacher" not in next(method.step(replace(batch, warming_up=True)))


def test_the_teacher_is_a_moving_average_of_the_student(make_trainer):
    trainer = make_trainer("stain_teacher", {"warm_up": 0.0, "teacher_momentum": 0.98}, steps=3)
    teacher, student = trainer.method.teacher.head.weight, trainer.method.segmenter.head.weight
    average = teacher.clone()
    for _ in range(3):
        trainer.step()
        average = 0.98 * average + 0.02 * student.detach()
    assert not torch.allclose(teacher, student)
    torch.testing.assert_close(teacher, average)


def test_the_teacher_waits_for_its_least_steps_however_short_the_training(make_trainer):
    trainer = make_trainer("stain_teacher", {"warm_up": 0.2, "least_warm_up_steps": 3}, steps=5)
    assert ["teacher" in trainer.step() for _ in range(5)] == [False] * 3 + [True] * 2


def test_on_a_backbone_with_batchnorm_the_teacher_predicts_as_the_student_does(
    make_trainer, tissue
):
    backbone = {"architecture": "unet", "width": 8, "depth": 2, "prior": 0.1}
    target = [Tile(tile.image) for tile in tissue[1]]
    trainer = make_trainer("stain_teacher", target=target, steps=60, backbone=backbone)
    for _ in range(60):
        trainer.step()
    method = trainer.method.eval()
    image = method.standardise_target(chw(target[0])[None] / 255)
    student, teacher = (net(image).logits[0, 0] > 0 for net in (method.segmenter, method.teacher))
    assert student.float().mean() > 0.05
    assert (student & teacher).sum() > 0.8 * (student | teacher).sum()
