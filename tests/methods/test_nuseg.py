"""Equations 1-15 of Haq, Ma and Huang (2023) in float64 NumPy, with the networks as black boxes."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import expit

from nuseg.methods.losses import dice_loss, entropy_loss
from nuseg.methods.nuseg_uda import cluster_loss
from nuseg.models.model import Model
from nuseg.networks.segmenter import Prediction

NEW_TERMS_OFF = dict.fromkeys(
    ["entropy_weight", "adv_image_weight", "translated_weight", "cluster_weight"], 0.0
)


@pytest.fixture(autouse=True)
def float32(monkeypatch):
    monkeypatch.setenv("NUSEG_PRECISION", "float32")


@pytest.fixture
def ready(make_trainer):
    """A method whose networks all answer to their input, and a batch."""

    def make(name, **settings):
        trainer = make_trainer(name, settings, steps=1, batch=3)
        method, batch = trainer.method, trainer.batch()
        for discriminator in (method.prediction_discriminator, method.image_discriminator):
            for weight in discriminator.parameters():
                torch.nn.init.normal_(weight, std=0.15)
        method.segmenter.logit_offset -= method.segmenter(batch.source.image).logits.median().item()
        return method, batch

    return make


def array(tensor):
    return tensor.detach().double().numpy()


def terms_of(method, batch):
    return {name: value for terms in method.step(batch) for name, value in terms.items()}


def dice(p, y):  # Eq. 1, with the +1 of the authors' code
    return 1 - (2 * (y * p).sum() + 1) / (y.sum() + p.sum() + 1)


def entropy(p):  # Eq. 2
    return -(p * np.log(p)).mean()


def shrink(p, factor):
    """Bilinear shrinking by an even factor samples the four pixels around each block's centre."""
    middle = (factor // 2 - 1, factor // 2)
    return sum(p[..., y::factor, x::factor] for y in middle for x in middle) / 4


def clustering(predictions):  # Eq. 12 and 13
    features, classes = [], []
    for prediction in predictions:
        maps, p = array(prediction.bottleneck), expit(array(prediction.logits))
        small = shrink(p, p.shape[2] // maps.shape[2])
        for n, y, x in np.ndindex(len(maps), *maps.shape[2:]):
            features.append(maps[n, :, y, x])
            classes.append(int(small[n, 0, y, x] > 0.5))
    features, classes = np.array(features), np.array(classes)
    centroids = [features[classes == j].mean(0) for j in (0, 1)]
    spread = np.mean([abs(f - centroids[j]).mean() for f, j in zip(features, classes, strict=True)])
    pairs = [abs(centroids[j] - centroids[k]).mean() for j in (0, 1) for k in (0, 1) if j != k]
    return spread - sum(pairs) / 2


def equations(method, batch, unlabelled, target_tiles):
    """Every term of Eq. 10, 11 and 14, Eq. 4-6 being over the target images `unlabelled`."""
    segment, reconstruct = method.segmenter, method.reconstructor
    source, target = segment(batch.source.image), segment(batch.target.image)
    rebuilt = reconstruct(target.probability)
    p_s, y_s = expit(array(source.logits)), array(batch.source.mask)
    pixels = np.array([tile.image for tile in target_tiles]) / 255
    x_t = (batch.target.rgb - pixels.mean()) / pixels.std()
    x_st = method.standardise_target(reconstruct(source.probability) * pixels.std() + pixels.mean())
    p_st = expit(array(segment(x_st).logits))
    d_s, d_t = (
        expit(array(method.prediction_discriminator(p.probability))) for p in (source, target)
    )
    d_real, d_rebuilt = (expit(array(method.image_discriminator(x))) for x in (x_t, rebuilt))
    error = (array(x_t) - array(rebuilt)) ** 2
    return {
        "seg": dice(p_s, y_s) + entropy(p_s),  # Eq. 3
        "adv_prediction": 0.001 * -np.log(d_t[unlabelled]).mean(),  # Eq. 4
        "reconstruction": 0.01 * error[unlabelled].mean(),  # Eq. 5
        "adv_image": 0.001 * -np.log(d_rebuilt[unlabelled]).mean(),  # Eq. 6
        "translated": 0.001 * (dice(p_st, y_s) + entropy(p_st)),  # Eq. 7-9
        "dis_prediction": -np.log(d_s).mean() - np.log(1 - d_t).mean(),  # Eq. 10
        "dis_image": -np.log(d_real).mean() - np.log(1 - d_rebuilt).mean(),  # Eq. 11
        "cluster": 0.002 * clustering([source, target]),
    }


def losses_of(method, batch):
    terms = terms_of(method, batch)
    return {name: value.item() for name, value in terms.items() if not name.startswith("watch_")}


def test_equations_1_to_14(ready, tissue):
    method, batch = ready("nuseg_uda")
    assert losses_of(method, batch) == pytest.approx(
        equations(method, batch, [0, 1, 2], tissue[1]), rel=1e-4
    )


@pytest.mark.parametrize("oversample", [False, True])
def test_equation_15_splits_the_target_by_its_labels(ready, tissue, oversample):
    method, batch = ready("nuseg_ssda", oversample_labels=oversample)
    labelled = torch.tensor([0.0, 1.0, 0.0])
    mask = batch.target.mask * labelled[:, None, None, None]
    batch = replace(batch, target_crops=replace(batch.target, labelled=labelled, mask=mask))
    crops, chosen = (batch.labelled_target, [0, 1, 2]) if oversample else (batch.target, [1])
    p = expit(array(method.segmenter(crops.image).logits))[chosen]
    supervised = {"seg_target": dice(p, array(crops.mask)[chosen]) + entropy(p)}
    expected = equations(method, batch, [0, 2], tissue[1]) | supervised
    assert losses_of(method, batch) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("labelled", "absent"),
    [(0.0, {"seg_target"}), (1.0, {"adv_prediction", "reconstruction", "adv_image"})],
)
def test_equation_15_drops_terms_that_have_no_image(ready, labelled, absent):
    method, batch = ready("nuseg_ssda", oversample_labels=False)
    target = replace(batch.target, labelled=torch.full((3,), labelled))
    losses = losses_of(method, replace(batch, target_crops=target))
    assert {name for name, value in losses.items() if value == 0} == absent


def test_which_networks_each_term_trains(ready):
    method, batch = ready("nuseg_uda")
    found = {}
    for name, value in terms_of(method, batch).items():
        if value.requires_grad:
            method.zero_grad()
            value.backward(retain_graph=True)
            weights = method.named_parameters()
            found[name] = {
                k.split(".")[0] for k, w in weights if w.grad is not None and w.grad.any()
            }
    assert found == {
        "dis_prediction": {"prediction_discriminator"},
        "dis_image": {"image_discriminator"},
        "seg": {"segmenter"},
        "adv_prediction": {"segmenter"},
        "reconstruction": {"segmenter", "reconstructor"},
        "adv_image": {"segmenter", "reconstructor"},
        "translated": {"segmenter"},
        "cluster": {"segmenter"},
    }


def test_without_its_new_terms_it_is_cellseg_uda(make_trainer):
    trainers = [make_trainer("nuseg_uda", NEW_TERMS_OFF), make_trainer("cellseg_uda")]
    gradients = []
    for trainer in trainers:
        sum(terms_of(trainer.method, trainer.batch()).values()).backward()
        own = (
            [w.grad.flatten() for w in net.parameters() if w.grad is not None]
            for net in trainer.method.children()
        )
        gradients.append([torch.cat(parts) for parts in own if parts])
        trainer.method.zero_grad()
    # By network, since a bias before BatchNorm has nothing but rounding for a gradient.
    for ours, theirs in zip(*gradients, strict=True):
        assert (ours - theirs).norm() < 1e-4 * theirs.norm()
    for _ in range(5):
        torch.testing.assert_close(*(trainer.step() for trainer in trainers))


def test_dice_by_hand():
    probability = torch.tensor([0.5, 1.0, 0.0, 0.5]).view(1, 1, 2, 2)
    mask = torch.tensor([1.0, 1.0, 1.0, 0.0]).view(1, 1, 2, 2)
    assert dice_loss(probability, mask).item() == pytest.approx(1 - 4 / 6)
    assert dice_loss(probability, 0 * mask).item() == pytest.approx(1 - 1 / 3)


def test_entropy_survives_certainty():
    logits = torch.tensor([-1e4, 1e4]).view(1, 1, 1, 2).requires_grad_()
    loss = entropy_loss(Prediction(logits, logits, (logits, logits)))
    loss.backward()
    assert loss == 0
    assert logits.grad.isfinite().all()


@pytest.mark.parametrize("logit", [-3.0, 3.0])
def test_clustering_is_skipped_when_one_class_is_predicted(logit):
    features = torch.rand(2, 5, 4, 4, requires_grad=True)
    loss = cluster_loss(Prediction(torch.full((2, 1, 8, 8), logit), features, (features, features)))
    loss.backward()
    assert loss == 0
    assert not features.grad.any()


def test_neither_entropy_nor_clustering_runs_away(make_trainer, tissue):
    """Eq. 2 can turn every pixel into nucleus, and Eq. 12 can grow the features without limit."""
    trainer = make_trainer("nuseg_uda")
    norms = [trainer.step()["watch_feature_norm"] for _ in range(trainer.recipe.steps)]
    method, tile = trainer.method.eval(), tissue[0][0]
    found = Model(method, method.standardise_source, "").maps(tile.image[None])[0, 0] > 0
    assert max(norms) < 5
    assert (found & (tile.labels > 0)).sum() / (found | (tile.labels > 0)).sum() > 0.6
