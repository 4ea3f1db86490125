"""Each baseline's terms against its formulas in float64 NumPy, with the networks as black boxes."""

import copy
from collections import ChainMap
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.special import expit, softmax
from scipy.stats import entropy as shannon

from nuseg.networks.edge_vae import sobel


def array(tensor):
    return tensor.detach().double().numpy()


def predict(method, image):
    return expit(array(method.segmenter(image).logits))


def log_loss(p, truth):
    return -(truth * np.log(p) + (1 - truth) * np.log(1 - p))


def judged(discriminator, maps, truth):
    return log_loss(expit(array(discriminator(torch.tensor(maps).float()))), truth).mean()


def dice(p, y):
    return 1 - (2 * (p * y).sum() + 1) / (p.sum() + y.sum() + 1)


def close(expected):
    return pytest.approx(expected, rel=1e-4)


def cellseg_terms(method, batch):
    p_s, p_t = predict(method, batch.source.image), predict(method, batch.target.image)
    rebuilt = array(method.reconstructor(torch.tensor(p_t).float()))
    units = method.reconstructor.units
    x_t = (array(batch.target.rgb) - array(units.mean)) / array(units.deviation)
    adversary = method.discriminator
    return {
        "dis_prediction": judged(adversary, p_s, 1) + judged(adversary, p_t, 0),
        "seg": dice(p_s, array(batch.source.mask)),
        "adv_prediction": 0.001 * judged(adversary, p_t, 1),
        "reconstruction": 0.01 * ((rebuilt - x_t) ** 2).mean(),
    }


def test_cellseg_uda(build, batch, losses):
    method = build("cellseg_uda")
    assert losses(method) == close(cellseg_terms(method, batch))


def test_cellseg_ssda_keeps_labelled_images_in_every_term(build, batch, losses):
    method = build("cellseg_ssda", oversample_labels=False)
    supervised = dice(predict(method, batch.target.image)[1], array(batch.target.mask)[1])
    assert losses(method) == close(cellseg_terms(method, batch) | {"seg_target": supervised})


@pytest.mark.parametrize("name", ["joint", "cellseg_ssda", "nuseg_ssda", "unimatch"])
@pytest.mark.parametrize(("oversample", "expected"), [(True, 2), (False, 1)])
def test_semi_supervised_methods_learn_from_equally_many_labelled_crops(
    build, batch, name, oversample, expected
):
    """Of the two crops in the target's batch, one is labelled."""
    images = [crops.image.requires_grad_() for crops in (batch.target, batch.labelled_target)]
    *_, terms = build(name, oversample_labels=oversample).step(batch)
    gradients = torch.autograd.grad(terms["seg_target"], images, materialize_grads=True)
    assert torch.cat(gradients).flatten(1).any(1).sum() == expected


def test_joint(build, batch, losses):
    method = build("joint", labelled_weight=0.5)
    source, target = [
        dice(predict(method, crops.image), array(crops.mask))
        for crops in (batch.source, batch.labelled_target)
    ]
    assert list(losses(method).values()) == close([source, target / 2])


def test_da_adv_takes_true_masks_as_real(build, batch, losses):
    method = build("da_adv")
    adversary, y = method.discriminator, array(batch.source.mask)
    p_s, p_t = predict(method, batch.source.image), predict(method, batch.target.image)
    fakes = judged(adversary, p_s, 0) + judged(adversary, p_t, 0)
    assert losses(method) == close(
        {
            "dis_prediction": judged(adversary, y, 1) + fakes,
            "seg": log_loss(p_s, y).mean(),
            "adv_prediction": 0.001 * (judged(adversary, p_s, 1) + judged(adversary, p_t, 1)),
        }
    )


def self_information(p):
    classes = np.concatenate([1 - p, p], axis=1)
    return -classes * np.log2(classes)


@pytest.mark.parametrize(("name", "view"), [("adaptsegnet", np.copy), ("advent", self_information)])
def test_two_level_adversaries(build, batch, losses, name, view):
    def inner(image):
        logits = array(method.inner_head(method.segmenter(image).decoded[0]))
        return expit(ndimage.zoom(logits, (1, 1, 2, 2), order=1, mode="nearest", grid_mode=True))

    method, y = build(name), array(batch.source.mask)
    p_s, p_t = predict(method, batch.source.image), predict(method, batch.target.image)
    q_s, q_t = inner(batch.source.image), inner(batch.target.image)
    main, second = method.discriminator, method.inner_discriminator
    assert losses(method) == close(
        {
            "dis_prediction": (judged(main, view(p_s), 1) + judged(main, view(p_t), 0)) / 2,
            "dis_inner": (judged(second, view(q_s), 1) + judged(second, view(q_t), 0)) / 2,
            "seg": log_loss(p_s, y).mean(),
            "seg_inner": 0.1 * log_loss(q_s, y).mean(),
            "adv_prediction": 0.001 * judged(main, view(p_t), 1),
            "adv_inner": 0.0002 * judged(second, view(q_t), 1),
        }
    )


def test_adaptsegnets_updates_are_those_of_one_simultaneous_step(build, batch):
    def descend(method, terms):
        sum(terms.values()).backward()
        torch.optim.SGD(method.parameters(), 1.0).step()
        method.zero_grad()

    in_turn = build("adaptsegnet", adv_weight=1.0)
    together = copy.deepcopy(in_turn)
    for terms in in_turn.step(batch):
        descend(in_turn, terms)
    descend(together, dict(ChainMap(*together.step(batch))))
    torch.testing.assert_close(in_turn.state_dict(), together.state_dict())


def test_orclemb(build, batch, losses):
    method = build("orclemb")
    features, smooth, nearest = [], [], []
    for crops in (batch.source, batch.target):
        maps = np.maximum(array(method.segmenter(crops.image).bottleneck), 0)
        p = predict(method, crops.image)
        features.append(maps.transpose(0, 2, 3, 1).reshape(-1, maps.shape[1]))
        smooth.append(sum(p[..., y::4, x::4] for y in (1, 2) for x in (1, 2)).ravel() / 4 > 0.5)
        nearest.append(p[..., ::4, ::4].ravel() > 0.5)
    pooled = np.concatenate(features)
    c, c_nearest = (
        np.stack([pooled[np.concatenate(classes) == j].mean(0) for j in (0, 1)])
        for classes in (smooth, nearest)
    )
    spread = sum(
        np.mean([abs(f[classes == j] - c[j]).mean() for j in (0, 1)])
        for f, classes in zip(features, smooth, strict=True)
    )
    q = softmax(pooled @ c_nearest.T, axis=1)
    squares = 0
    for p in predict(method, batch.target.image):
        count = np.where(p > 0.5, (p > 0.5).sum(), (p <= 0.5).sum())
        squares += ((p**2 + (1 - p) ** 2) / (count**0.2 * p.size**0.8)).sum()

    assert losses(method) == close(
        {
            "seg": log_loss(predict(method, batch.source.image), array(batch.source.mask)).mean(),
            "cluster": 0.1 * (spread - abs(c[0] - c[1]).mean()),
            "orthogonality": 0.02 * shannon(q, axis=1).mean() / 2,
            "sparsity": 0.02 * -np.mean([(row / row.max() - 0.5) ** 2 for row in c_nearest]),
            "max_squares": 0.02 * -squares / (2 * 2),
        }
    )


def test_orclemb_with_one_class_has_no_distance_between_classes(module):
    orclemb = module("orclemb")
    features, members = torch.tensor([[1.0, 0.0], [3.0, 0.0]]), torch.tensor([[1.0, 0.0]] * 2)
    centres, present = orclemb.centroids(features, members)
    assert orclemb.clustering([features], [members]) == 0.5
    assert orclemb.orthogonality(features, centres, present) == 0
    assert orclemb.sparsity(centres, present) == -0.25


@pytest.mark.parametrize("name", ["orclemb", "mani"])
def test_a_warm_up_needs_no_target(build, batch, losses, name):
    assert losses(build(name), replace(batch, target_crops=None, warming_up=True)).keys() == {"seg"}


def test_mani(build, batch, losses):
    def prototypes(image, mask):
        projected = array(method.projector(method.segmenter(image).decoded[1]))
        return (projected * mask).sum((2, 3)) / (mask.sum((2, 3)) + 1e-6)

    method, y = build("mani"), array(batch.source.mask)
    p_s = predict(method, batch.source.image)
    anchor = prototypes(batch.target.image, predict(method, batch.target.image) > 0.5)
    alike, unlike = (np.hstack([anchor, prototypes(batch.source.image, m)]) for m in (y, 1 - y))
    assert losses(method) == close(
        {
            "seg": log_loss(p_s, y).mean() + (dice(p_s[0], y[0]) + dice(p_s[1], y[1])) / 2,
            "information": judged(method.critic, alike, 1) + judged(method.critic, unlike, 0),
        }
    )


@pytest.mark.parametrize(
    ("step", "steps", "risen"),
    [
        (0, 600, 0),
        (36, 600, 0.12),
        (300, 600, 1),
        (150, 5000, 0.5),
        (300, 10_000, 0.5),
        (400, 600, 1),
    ],
)
def test_selfensemb(build, batch, losses, monkeypatch, step, steps, risen):
    def turned(maps):
        return np.stack([np.rot90(maps[0, ..., :48], 1, (1, 2)), maps[1, :, ::-1, 47::-1]])

    monkeypatch.setattr(torch, "randint", lambda *_, **__: torch.tensor([1, 2]))
    method, image = build("selfensemb"), batch.target.image
    for _ in range(step):
        method.after_step(batch)
    progress, weight = step / steps, np.exp(-5 * (1 - risen) ** 2)
    p_s = predict(method, batch.source.image)
    error = predict(method, torch.tensor(turned(image.numpy()))) - turned(predict(method, image))
    own = {"entropy": -(p_s * np.log(p_s)).mean(), "consistency": weight * (error**2).mean()}
    found = losses(method, replace(batch, progress=torch.tensor(progress)))
    assert found == close(cellseg_terms(method, batch) | own)


@pytest.mark.parametrize(("ramp", "annealing"), [(0.0, 1), (0.01, 1), (0.12, 0.25)])
def test_endouda(build, batch, losses, monkeypatch, ramp, annealing):
    monkeypatch.setattr(torch, "randn_like", lambda like: torch.full_like(like, 0.7))
    method = build("endouda", tile=16, divergence_ramp=ramp)
    found, image, y = losses(method), 2 * batch.source.rgb - 1, array(batch.source.mask)
    mean, log_variance = method.encode(batch.source.image)
    deviation = log_variance.exp().sqrt()
    redrawn = method.vae.decode(mean + 0.7 * deviation, sobel(image))
    p, error = predict(method, 2 * redrawn), array(redrawn) - array(image)
    normal = torch.distributions.Normal
    divergence = torch.distributions.kl_divergence(normal(mean.double(), deviation), normal(0, 1))
    assert found == close(
        {
            "seg": log_loss(p, y).mean() - np.log(1 - dice(p, y)),
            "reconstruction": 10 * (error**2 + abs(error)).mean(),
            "divergence": annealing * divergence.mean().item(),
        }
    )


def test_endouda_can_segment_the_image_in_place_of_its_drawing(build, batch, losses):
    method = build("endouda", tile=16, segment_drawing=False)
    p, y = predict(method, batch.source.image), array(batch.source.mask)
    assert losses(method)["seg"] == close(log_loss(p, y).mean() - np.log(1 - dice(p, y)))
    refined = method.refine(batch.source.rgb, method.standardise_source)
    assert expit(array(refined)) == close(p)


def test_fda(build, batch, losses, module):
    method = build("fda", beta=0.1)
    method.prepare([torch.empty(3, 100, 100), torch.empty(3, 50, 70)], [])
    cutoffs = torch.tensor([[10.5 / 100, 10.5 / 100], [5.5 / 50, 5.5 / 70]])
    restyled = module("fda").swap_amplitudes(batch.source.rgb, batch.target.rgb, cutoffs)
    p_s, p_t = predict(method, 4 * restyled - 2), predict(method, batch.target.image)
    bits = shannon([p_t, 1 - p_t], base=2)
    assert losses(method) == close(
        {
            "seg": log_loss(p_s, array(batch.source.mask)).mean(),
            "entropy": 0.005 * ((bits**2 + 1e-8) ** 2).mean(),
        }
    )


def test_unimatch(build, batch, losses, module, monkeypatch):
    def supervised(crops):
        p, y = predict(method, crops.image), array(crops.mask)
        return (log_loss(p, y).mean() + dice(p, y)) / 2

    def agreement(p, weak):
        p, y = (x[abs(weak - 0.5) >= 0.1] for x in (p, 1.0 * (weak > 0.5)))
        classes = ((p, y), (1 - p, 1 - y))
        return 1 - sum((2 * a @ b + 1e-5) / (a @ a + b @ b + 1e-5) for a, b in classes) / 2

    gains = iter([0.5, 0.8])
    monkeypatch.setattr(module("unimatch"), "distort", lambda rgb, _: next(gains) * rgb)
    monkeypatch.setattr(module("unimatch"), "cut_mix", lambda *both: [x.flip(0) for x in both])
    method, target = build("unimatch", confidence=0.6), batch.target
    weak = predict(method, target.image)
    assert 0.1 < (abs(weak - 0.5) >= 0.1).mean() < 0.9
    first, second = (agreement(predict(method, 4 * g * target.rgb - 2), weak) for g in (0.5, 0.8))
    torch.manual_seed(1)
    dropped = expit(array(method.segmenter(target.image, 0.5).logits))
    torch.manual_seed(1)
    assert losses(method) == close(
        {
            "seg": supervised(batch.source) / 2,
            "seg_target": supervised(batch.labelled_target) / 2,
            "strong": (first / 4 + second / 4) / 2,
            "feature": agreement(dropped, weak) / 2 / 2,
        }
    )
    (warming_up,) = method.step(replace(batch, warming_up=True))
    assert {name: term.item() for name, term in warming_up.items()} == close(
        {"seg": supervised(batch.source) / 2, "seg_target": supervised(batch.labelled_target) / 2}
    )
