from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

from nuseg.data.histology import STAINS
from nuseg.data.pixels.images import rescale
from nuseg.methods import optics
from nuseg.methods.colour import Palette, StainJitter
from nuseg.methods.stain_teacher import without_doubtful
from nuseg.models.folder import load_model
from nuseg.plan.config import load_config
from nuseg.plan.grid import training_for
from nuseg.specs.catalogue import find_method
from nuseg.training.domain import Tile
from nuseg.training.trainer import Trainer


def test_jitter_is_nothing_at_no_strength_and_keeps_a_stain_near_its_hue():
    torch.manual_seed(0)
    haematoxylin = torch.tensor(STAINS[0])
    rgb = (-haematoxylin).exp().view(1, 3, 1, 1).expand(200, 3, 2, 2)
    torch.testing.assert_close(StainJitter()(rgb, 0.0), rgb)
    jittered = -StainJitter()(rgb, 0.3)[..., 0, 0].log()
    assert torch.cosine_similarity(jittered, haematoxylin[None]).min() > 0.9
    assert jittered.norm(dim=1).std() > 0.15


def test_defocus_is_scipys_gaussian_blur(monkeypatch):
    monkeypatch.setattr(optics, "uniform", lambda like, *shape: torch.ones(len(like), *shape))
    rgb = torch.rand(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    wanted = ndimage.gaussian_filter(rgb.numpy(), 1.2, axes=(2, 3))
    found = optics.defocus(rgb, 1.2)
    np.testing.assert_allclose(found[..., 5:-5, 5:-5], wanted[..., 5:-5, 5:-5], atol=1e-4)


def test_warps_take_every_angle_and_keep_the_scale_within_its_range():
    torch.manual_seed(0)
    warps = optics.random_warps(torch.zeros(2000), 0.25).numpy()
    scales = np.log(np.linalg.det(warps)) / 2
    assert (scales.min(), scales.max()) == pytest.approx((-0.25, 0.25), abs=0.01)
    angles = np.arctan2(warps[:, 0, 1], warps[:, 0, 0])
    assert np.histogram(angles, 8, (-np.pi, np.pi))[0].min() > 200


def test_during_the_warm_up_it_is_its_control(make_trainer, tissue):
    target = [Tile(tile.image) for tile in tissue[1]]
    losses = []
    for name, settings in (
        ("stain_teacher", {"warm_up": 1.0, "recolour_early": False}),
        ("source_instances", {}),
    ):
        trainer = make_trainer(name, settings, target=target, steps=3)
        losses.append([trainer.step()["seg"].item() for _ in range(3)])
    assert losses[0] == losses[1]


def test_labels_are_made_once_when_the_warm_up_ends_and_find_the_targets_nuclei(
    make_trainer, tissue
):
    target = [Tile(tile.image) for tile in tissue[0]]
    trainer = make_trainer(
        "stain_teacher", {"warm_up": 0.9, "head_name": "binary"}, target=target, steps=70
    )
    assert ["pseudo" in trainer.step() for _ in range(64)] == [False] * 63 + [True]
    made = trainer.pseudo_labelled.ids.clone()
    trainer.step()
    assert torch.equal(made, trainer.pseudo_labelled.ids)

    images = trainer.pseudo_labelled.images
    for image, found in zip(images, made.view(len(images), -1).numpy() > 0, strict=True):
        (tile,) = (t for t in tissue[0] if np.array_equal(t.image, image.permute(1, 2, 0)))
        truth = tile.labels.ravel() > 0
        assert (found & truth).sum() > 0.6 * (found | truth).sum()


def test_it_waits_for_its_least_steps_however_short_the_training(make_trainer, tissue):
    settings, target = {"warm_up": 0.2, "least_warm_up_steps": 3}, [Tile(tissue[1][0].image)]
    trainer = make_trainer("stain_teacher", settings, target=target, steps=5)
    assert ["pseudo" in trainer.step() for _ in range(5)] == [False] * 3 + [True] * 2


def test_recolouring_gives_the_other_domains_mean_and_deviation():
    random, domains = np.random.default_rng(0), []
    for mean, deviation in ((0.8, 1.1, 0.6), 0.1), ((0.9, 0.7, 1.2), 0.2):
        density = random.normal(mean, deviation, (400, 400, 3))
        domains.append(torch.tensor(255 * np.exp(-density).clip(0, 1)).byte().permute(2, 0, 1))
    first, second = Palette(), Palette()
    first.fit([domains[0], torch.full_like(domains[0], 250)])  # Glass does not count.
    second.fit([domains[1]])
    found = -first.recolour(domains[0][None] / 255, second)[0].log().flatten(1).numpy()
    np.testing.assert_allclose(found.mean(1), (0.9, 0.7, 1.2), atol=0.03)
    np.testing.assert_allclose(found.std(1), 0.2, atol=0.02)


@pytest.mark.slow
def test_it_measures_how_much_wider_the_targets_nuclei_are(tissue):
    general = load_model("general", "cpu")
    training = training_for(load_config(), find_method("stain_teacher"), 0, {"warm_up": 0.0})
    training = replace(training, settings=training.settings | {"least_warm_up_steps": 0})
    target = [Tile(rescale(tile.image, 1.5)) for tile in tissue[1]]
    trainer = Trainer(training, tissue[1], target, start=general)
    trainer.step()
    assert trainer.method.size_ratio.item() == pytest.approx(1.5, rel=0.1)


def test_doubt_is_judged_against_the_typical_nucleus_of_all_images():
    labels = [np.array([[1, 1, 1, 0, 2, 2]]), np.array([[1, 0, 2, 2, 2, 0]]), np.zeros((1, 2), int)]
    logits = [np.array([[1, 5, 2, 9, 1.9, 1]]), np.array([[2.1, 0, 6, 1, 1, 0]]), np.ones((1, 2))]
    # By area the peaks are 1.9, 1.9, 2.1, 5, 5, 5, 6, 6 and 6, so the bar is 0.4 of 5.
    wanted = [[[1, 1, 1, 0, 0, 0]], [[1, 0, 2, 2, 2, 0]], [[0, 0]]]
    for boldness in (1, 0.1):
        kept = without_doubtful(labels, [boldness * logit for logit in logits], 0.4)
        assert [ids.tolist() for ids in kept] == wanted
    assert not without_doubtful(labels[2:], logits[2:], 0.4)[0].any()


@pytest.mark.parametrize(("rows", "shift"), [(3, 0.516), (4, -0.219), (1, 0.6), (12, -0.6)])
def test_a_teacher_that_saw_few_nuclei_is_believed_sooner(make_trainer, rows, shift):
    """With 3 rows in 16 the odds are 3:13 against the usual 23:77, and 2 ln(1.294) is 0.516."""
    stripes = np.tile((np.arange(64) % 16 < rows)[:, None], 64).astype(np.int32)
    grey = np.full((64, 64, 3), 128, np.uint8)
    training = make_trainer("stain_teacher").training
    trainer = Trainer(training, [Tile(grey, stripes)], [Tile(grey)])
    for _ in range(250):
        trainer.method.after_step(trainer.batch(warming_up=True))
    trainer.method.outputs = lambda rgb, scale: torch.zeros(1, 1, 2, 2)
    assert trainer.method.consensus(torch.rand(1, 3, 2, 2)).mean() == pytest.approx(shift, abs=1e-3)
