"""What every method in the catalogue must do. A new file in baselines/ is tested here as it is."""

import copy
from functools import cache

import numpy as np
import pytest
import torch

from nuseg.models.folder import load_model, save_model
from nuseg.models.model import Model, load_inference_state
from nuseg.specs.catalogue import catalogue
from nuseg.training.domain import Tile

CARDS = {name: card for name, card in catalogue().items() if not card.trained_as}
BRIEF = {"steps": 4, "batch": 2, "crop": 32}


@pytest.fixture(params=CARDS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def trained(make_trainer, tissue):
    """A trainer far enough on to predict both classes with confidence, and its first weights."""

    @cache
    def train(name):
        target = [*tissue[1][:2], *(Tile(tile.image) for tile in tissue[1][2:])]
        trainer = make_trainer(name, target=target, steps=60, batch=2)
        start = copy.deepcopy(trainer.method.state_dict())
        return finish(trainer), start

    return train


def finish(trainer):
    while trainer.steps_done < trainer.recipe.steps:
        terms = trainer.step()
        assert all(value.shape == () and value.isfinite() for value in terms.values()), terms
    return trainer


def model_of(trainer):
    method = copy.deepcopy(trainer.method).eval()
    load_inference_state(method, trainer.snapshot())
    return Model(method, method.standardise_target, trainer.training.method)


def reaches(loss, network):
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    gradients = torch.autograd.grad(loss, weights, retain_graph=True, allow_unused=True)
    return any(gradient is not None and gradient.any() for gradient in gradients)


def same_weights(first, second):
    first, second = first.method.state_dict(), second.method.state_dict()
    return all(torch.equal(first[key], second[key]) for key in first)


@pytest.mark.parametrize(
    ("colour", "label"), [(255, 0), (0, 0), ((90, 40, 140), 1)], ids=["glass", "black", "nucleus"]
)
def test_losses_and_predictions_are_finite_on_flat_tiles(name, make_trainer, colour, label):
    tile = Tile(np.full((32, 32, 3), colour, np.uint8), np.full((32, 32), label, np.int32))
    trainer = finish(make_trainer(name, source=[tile] * 2, target=[tile] * 2, **BRIEF))
    assert model_of(trainer).logits(tile.image[None]).isfinite().all()


def test_trains_one_image_at_a_time_on_domains_of_different_sizes(name, make_trainer, tissue):
    source, target = (
        [Tile(tile.image[:side, :side], tile.labels[:side, :side]) for tile in tiles]
        for tiles, side in zip(tissue, (38, 48), strict=True)
    )
    backbone = {"architecture": "unet", "width": 4}
    changes = {"steps": 4, "batch": 1, "standardise": "own", "backbone": backbone}
    trainer = finish(make_trainer(name, source=source, target=target, **changes))
    assert model_of(trainer).logits(target[0].image[None]).isfinite().all()


def test_each_network_learns(name, trained):
    trainer, start = trained(name)
    weights = dict(trainer.method.named_parameters())
    networks = {key.partition(".")[0] for key in weights if weights[key].requires_grad}
    moved = {key.partition(".")[0] for key in weights if not torch.equal(weights[key], start[key])}
    assert networks <= moved


def test_each_term_of_the_segmenters_update_changes_its_weights(name, trained):
    trainer, _ = trained(name)
    method = copy.deepcopy(trainer.method)
    expected, found = set(), set()
    # Some terms rest on a batch that holds both classes, or confident pixels.
    for step in range(4):
        trainer._position.fill_(trainer.recipe.steps - 1 - step)
        for terms in method.step(trainer.batch()):
            losses = {key: value for key, value in terms.items() if not key.startswith("watch_")}
            assert all(loss.requires_grad for loss in losses.values())
            if reaching := {key for key in losses if reaches(losses[key], method.segmenter)}:
                expected |= losses.keys()
                found |= reaching
    assert found
    assert found == expected


def test_is_not_source_only_under_another_name(name, trained, tissue):
    image = tissue[1][0].image[None]
    ours, floor = (model_of(trained(n)[0]).logits(image)[:, 0] for n in (name, "source_only"))
    assert torch.equal(ours, floor) == (name == "source_only")


@pytest.mark.parametrize("name", [name for name in CARDS if CARDS[name].uses_target])
def test_the_model_depends_on_the_targets_images(name, trained, make_trainer, tissue):
    """The same masks on other colours, so that only the images can make the difference."""
    target = [*tissue[1][:2], *(Tile(tile.image) for tile in tissue[1][2:])]
    darker = [Tile(tile.image // 4 * 3, tile.labels) for tile in target]
    other = finish(make_trainer(name, target=darker, steps=60, batch=2))
    image = tissue[1][0].image[None]
    assert not torch.equal(model_of(trained(name)[0]).logits(image), model_of(other).logits(image))


def test_target_masks_count_only_if_the_method_declares_so(name, make_trainer, tissue):
    random = np.random.default_rng(0)
    scrambled = [Tile(tile.image, random.permuted(tile.labels)) for tile in tissue[1]]
    plain = finish(make_trainer(name, **BRIEF))
    changed = finish(make_trainer(name, target=scrambled, **BRIEF))
    unsupervised = CARDS[name].target_labels == "never"
    assert same_weights(plain, changed) == unsupervised
    if unsupervised:
        batch = plain.batch()
        assert batch.labelled_target is None
        assert batch.target_crops is None or not batch.target.mask.any()


@pytest.mark.parametrize("name", [n for n in CARDS if CARDS[n].target_labels == "optional"])
def test_optional_target_masks_can_be_left_out(name, make_trainer, tissue):
    target = [Tile(tile.image) for tile in tissue[1]]
    trainer = finish(make_trainer(name, target=target, **BRIEF))
    assert not same_weights(trainer, finish(make_trainer(name, **BRIEF)))


def test_a_saved_model_predicts_the_same(name, trained, tissue, tmp_path):
    trainer, _ = trained(name)
    model, image = model_of(trainer), tissue[1][0].image[None]
    save_model(tmp_path, model, trainer.training, {})
    torch.testing.assert_close(load_model(tmp_path, "cpu").logits(image), model.logits(image))


@pytest.mark.parametrize("size", [(1, 1), (3, 70), (37, 53)], ids=str)
def test_predicts_any_size_and_each_image_of_a_batch_by_itself(
    name, trained, tissue, size, monkeypatch
):
    monkeypatch.setenv("NUSEG_PRECISION", "float32")
    model = model_of(trained(name)[0])
    images = np.stack([tile.image[: size[0], : size[1]] for tile in tissue[1][::2]])
    together = model.logits(images)
    assert together.shape == (2, len(model.head.outputs), *size)
    assert together.dtype == torch.float32
    torch.testing.assert_close(together[1:], model.logits(images[1:]), atol=0.05, rtol=0.01)
