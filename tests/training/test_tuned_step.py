"""The tuned step against the plain loop of the speed benchmark."""

import pytest
import torch

from benchmarks.plain_loop import PlainLoop

SMALL = {"backbone": {"architecture": "unet", "width": 8}, "auxiliary_width": 8}


def one_step_of_each(trainer):
    """Losses and gradients by name, from the tuned step and from the plain one."""
    plain, batch = PlainLoop(trainer.method), trainer.batch()
    gradients = {}, {}
    for found, networks in zip(gradients, (trainer.method, plain.parts), strict=True):
        for name, weight in networks.named_parameters():
            weight.register_hook(lambda g, found=found, name=name: found.update({name: g.clone()}))
    expected = plain.step(batch.source.image, batch.source.mask, batch.target.image)
    terms = {k: float(v) for k, v in trainer.step().items() if not k.startswith("watch_")}
    return terms, expected, *gradients


def by_network(gradients):
    networks = {}
    for name in sorted(gradients):
        networks.setdefault(name.partition(".")[0], []).append(gradients[name].flatten())
    return {name: torch.cat(parts) for name, parts in networks.items()}


@pytest.mark.parametrize("method", ["cellseg_uda", "nuseg_uda"])
def test_in_float32_losses_and_gradients_are_the_plain_loops(make_trainer, monkeypatch, method):
    monkeypatch.setenv("NUSEG_PRECISION", "float32")
    terms, expected, found, wanted = one_step_of_each(make_trainer(method, recipe="paper", **SMALL))
    assert terms == pytest.approx(expected, rel=1e-3)
    # The tuned step skips the biases that BatchNorm cancels, which is to say their gradient is 0.
    found = {name: torch.zeros_like(gradient) for name, gradient in wanted.items()} | found
    for network, gradient in by_network(wanted).items():
        assert (by_network(found)[network] - gradient).norm() < 0.01 * gradient.norm(), network


@pytest.mark.parametrize("method", ["cellseg_uda", "nuseg_uda"])
def test_in_the_default_precision_losses_stay_close(make_trainer, method):
    terms, expected, _, _ = one_step_of_each(make_trainer(method, recipe="paper", **SMALL))
    assert terms == pytest.approx(expected, rel=0.02, abs=2e-5)
