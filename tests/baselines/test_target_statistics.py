"""AdaBN, and its counterpart on networks without BatchNorm."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from nuseg.errors import NusegError
from nuseg.methods.loading import build_method

LIGHT = {"architecture": "light_unet", "pretrained": False, "width": 8, "max_stride": 8}
BACKBONES = {
    "LayerNorm": LIGHT | {"encoder": "convnext_atto"},
    "frozen BatchNorm": LIGHT | {"encoder": "resnet10t"},
    "no normalisation": {"architecture": "unet", "width": 4, "depth": 2, "norm": "none"},
}


@pytest.fixture
def domains():
    """Source images of the size of a crop, and a batch of darker, flatter target crops."""
    source = torch.randint(256, (6, 3, 32, 32), dtype=torch.uint8)
    return source, 0.5 * torch.rand(6, 3, 32, 32) * torch.tensor([1, 0.6, 0.9]).view(3, 1, 1)


def calibrated(method, source, target):
    method.prepare(list(source), [])
    method = copy.deepcopy(method)
    with torch.no_grad():
        method.calibrate(iter(target.split(2)))
    return method


def moments(segmenter, layer, images):
    """The mean and variance of each channel that a named layer gives."""
    seen = []
    with segmenter.get_submodule(layer).register_forward_hook(
        lambda _, __, maps: seen.append(maps.detach().double().numpy())
    ):
        segmenter(images)
    return np.array([seen[0].mean((0, 2, 3)), seen[0].var((0, 2, 3))])


@pytest.mark.parametrize(
    ("backbone", "layers"),
    [
        ("LayerNorm", ["encoder.model.stem_1", "lateral.1.1", "merge.0.2"]),
        ("frozen BatchNorm", ["encoder.model.bn1", "encoder.model.layer2.0.bn1", "merge.1.2"]),
        ("no normalisation", ["down.0.0", "down.2.2", "up.1.2"]),
    ],
)
def test_each_layer_gives_the_target_the_moments_that_it_gave_the_source(domains, backbone, layers):
    (source, target), before = domains, build_method("target_statistics", BACKBONES[backbone], 4)
    after = calibrated(before, source, target)
    for layer in layers:
        expected = moments(before.segmenter, layer, source / 255)
        assert abs(moments(before.segmenter, layer, target) - expected).max() > 0.02
        np.testing.assert_allclose(
            moments(after.segmenter, layer, target), expected, atol=2e-3, rtol=0.01
        )


def test_every_layer_norm_is_reached_even_inside_a_streamlined_block(domains):
    before = build_method("target_statistics", BACKBONES["LayerNorm"], 4)
    after = calibrated(before, *domains)
    changed = {
        name
        for name, weight in after.named_parameters()
        if not torch.equal(weight, before.get_parameter(name))
    }
    norms = [name for name, layer in before.named_modules() if isinstance(layer, nn.LayerNorm)]
    assert changed == {f"{norm}.{part}" for norm in norms for part in ("weight", "bias")}


def test_a_share_of_the_target_mixes_the_moments(build, domains):
    (source, target), before = domains, build("target_statistics", target_share=0.25)
    images = before.standardise_source(source / 255)
    (mean, variance), own = (moments(before.segmenter, "down.0.0", x) for x in (images, target))
    mixed_mean, mixed_variance = 0.75 * np.array([mean, variance]) + 0.25 * own
    gain = np.sqrt(variance / mixed_variance)
    expected = [mean + gain * (own[0] - mixed_mean), gain**2 * own[1]]
    found = moments(calibrated(before, source, target).segmenter, "down.0.0", target)
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("share", [1.0, 0.25])
def test_batch_norm_takes_the_targets_statistics(build, domains, share):
    before = build("target_statistics", norm="batch", target_share=share)
    convolution, norm = before.segmenter.down[0][:2]
    outputs = convolution(domains[1]).unflatten(0, (3, 2))
    after = calibrated(before, *domains).segmenter.down[0][1]
    mean, variance = outputs.mean((0, 1, 3, 4)), outputs.var((1, 3, 4)).mean(0)
    torch.testing.assert_close(after.running_mean, share * mean + (1 - share) * norm.running_mean)
    torch.testing.assert_close(after.running_var, share * variance + (1 - share) * norm.running_var)


def test_a_share_above_1_is_refused_before_training(build):
    with pytest.raises(NusegError, match="from 0 to 1"):
        build("target_statistics", target_share=25.0).prepare([], [])
