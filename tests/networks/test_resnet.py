import math
from functools import partial

import pytest
import torch
from timm.layers import GroupNormAct, StdConv2d
from timm.models.resnetv2 import ResNetV2

from nuseg.networks.resnet import HybridResNet


def group_norm(channels, **options):
    return GroupNormAct(channels, math.gcd(32, channels // 2), eps=1e-6, **options)


def timms(width, blocks):
    return ResNetV2(
        blocks,
        channels=[4 * width, 8 * width, 16 * width],
        stem_chs=width,
        preact=False,
        num_classes=0,
        conv_layer=partial(StdConv2d, eps=1e-5),
        norm_layer=group_norm,
    )


def weights(network, shortcut):
    """In one order for both: each block's branch, and after all those the shortcuts."""
    named = sorted(network.named_parameters(), key=lambda item: shortcut in item[0])
    return [weight for _, weight in named]


@pytest.mark.parametrize("width", [8, 64])
@torch.no_grad()
def test_the_maps_are_those_of_timms_resnet_v2(width):
    torch.manual_seed(0)
    ours, theirs = HybridResNet(width, (2, 1, 2)).double(), timms(width, (2, 1, 2)).double()
    for own, other in zip(weights(ours, "shortcut"), weights(theirs, "downsample"), strict=True):
        other.copy_(own.normal_())
    image = torch.randn(1, 3, 32, 48, dtype=torch.float64)
    expected = theirs.forward_intermediates(image, [0, 1, 2, 3], intermediates_only=True)
    torch.testing.assert_close(ours(image), expected)
