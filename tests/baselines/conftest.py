from importlib import import_module

import pytest
import torch

from nuseg.methods.base import Batch, Crops
from nuseg.methods.loading import BASELINES, build_method, method_class
from nuseg.networks.discriminator import Discriminator


@pytest.fixture(autouse=True)
def exact_and_seeded(monkeypatch):
    monkeypatch.setenv("NUSEG_PRECISION", "float32")
    torch.manual_seed(0)


@pytest.fixture
def batch():
    """Two crops a domain, of different shapes. Only the target's second is labelled."""

    def crops(height, width, labelled):
        rgb, labelled = torch.rand(2, 3, height, width), torch.tensor(labelled)
        mask = (torch.rand(2, 1, height, width) > 0.7) * labelled[:, None, None, None]
        return Crops(
            rgb, (rgb - 0.5) / 0.25, mask, labelled, torch.arange(2), mask[:, 0].short(), None
        )

    return Batch(
        source_crops=crops(32, 48, [1.0, 1.0]),
        target_crops=crops(48, 64, [0.0, 1.0]),
        labelled_target=crops(48, 64, [1.0, 1.0]),
        progress=torch.tensor(0.03),
        warming_up=False,
    )


@pytest.fixture
def build(batch):
    """An untrained method that predicts both classes, and whose discriminators are not flat."""

    def make(name, norm="none", **settings):
        backbone = {"architecture": "unet", "width": 4, "depth": 2, "norm": norm}
        method = build_method(name, backbone, 4, settings)
        for standardiser in (method.standardise_source, method.standardise_target):
            standardiser.mean.fill_(0.5)
            standardiser.deviation.fill_(0.25)
        method.segmenter.logit_offset -= method.segmenter(batch.target.image).logits.median().item()
        for network in method.children():
            if isinstance(network, Discriminator):
                for weight in network.parameters():
                    torch.nn.init.normal_(weight, std=0.15)
        return method

    return make


@pytest.fixture
def losses(batch):
    """The value of each term of a method's step."""
    return lambda method, batch=batch: {
        name: value.item() for terms in method.step(batch) for name, value in terms.items()
    }


@pytest.fixture
def module():
    """A file of baselines/, by its stem."""
    method_class("source_only")
    return lambda stem: import_module(f"{BASELINES}.{stem}")
