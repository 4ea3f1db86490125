"""Each network against its published design."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy import ndimage

from nuseg.errors import NusegError
from nuseg.networks.discriminator import Discriminator
from nuseg.networks.edge_vae import EdgeVAE, sobel
from nuseg.networks.fcn import FCN8s
from nuseg.networks.transunet import HEADS, Transformer, TransformerLayer, TransUNet
from nuseg.networks.unet import Reconstructor, UNet
from nuseg.networks.unetpp import UNetPlusPlus


@pytest.fixture(autouse=True)
def on_meta(request):
    """Counting weights needs no memory for them."""
    with torch.device("meta" if "size" in request.node.name else "cpu"):
        yield


def size(network):
    return sum(weight.numel() for weight in network.parameters())


def test_sizes_of_the_papers_networks():
    assert size(UNet()) == 14_788_929
    assert size(Reconstructor(64)) == 14_787_907
    assert size(Discriminator(1, 64)) == 2_762_689
    assert size(Discriminator(3, 64)) == 2_764_737


def test_size_of_fcn_is_vgg16s_with_three_score_layers():
    from torchvision.models import vgg16

    vgg = vgg16()
    assert size(FCN8s()) == size(vgg) - size(vgg.classifier[-1]) + 4097 + 513 + 257


def test_size_of_unetpp_follows_from_its_nodes():
    def block(a, b):
        return 9 * a * b + 9 * b * b + 6 * b

    widths = [64, 128, 256, 512, 1024]
    first = sum(block(a, b) for a, b in pairwise([3, *widths]))
    nested = sum(
        block(j * widths[i] + widths[i + 1], widths[i]) for i in range(4) for j in range(1, 5 - i)
    )
    assert size(UNetPlusPlus()) == first + nested + 65


def test_size_of_transunets_encoder_is_timms_r50_vit():
    import timm

    hybrid, ours = timm.create_model("vit_base_r50_s16_224", num_classes=0), TransUNet(window=14)
    assert size(ours.encoder) == size(hybrid.patch_embed.backbone)
    class_token_and_its_position = 2 * 768
    assert (
        size(ours.encoder) + size(ours.transformer) == size(hybrid) - class_token_and_its_position
    )


def test_transformer_layer_is_torchs():
    ours = TransformerLayer(24).eval()
    theirs = torch.nn.TransformerEncoderLayer(
        24, HEADS, 96, 0.0, "gelu", 1e-6, batch_first=True, norm_first=True
    )
    theirs.self_attn.in_proj_weight, theirs.self_attn.in_proj_bias = ours.to_heads[1].parameters()
    theirs.self_attn.out_proj = ours.from_heads
    theirs.linear1, theirs.linear2 = ours.perceptron[1], ours.perceptron[4]
    tokens = torch.randn(2, 5, 24)
    torch.testing.assert_close(ours(tokens), theirs(tokens))


def test_attention_never_goes_to_cudnn(monkeypatch):
    allowed = []

    def attention(query, key, value):
        allowed.append(torch.backends.cuda.cudnn_sdp_enabled())
        return value

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", attention)
    TransformerLayer(24)(torch.randn(2, 64, 24))
    assert allowed == [False]
    assert torch.backends.cuda.cudnn_sdp_enabled()


def test_each_window_of_a_large_map_is_treated_as_a_training_crop():
    transformer, maps = Transformer(5, 24, layers=1, window=3).eval(), torch.randn(2, 5, 7, 10)
    torch.nn.init.normal_(transformer.positions)
    torch.testing.assert_close(transformer(maps)[..., 3:6, 6:9], transformer(maps[..., 3:6, 6:9]))


def test_sobel_is_scipys():
    image = torch.rand(1, 3, 6, 7)
    expected = [ndimage.sobel(p, axis, mode="nearest") for axis in (0, 1) for p in image[0].numpy()]
    np.testing.assert_allclose(sobel(image)[0], expected, atol=1e-5)


def test_each_latent_comes_from_its_own_tile(monkeypatch):
    monkeypatch.setenv("NUSEG_PRECISION", "float32")
    vae, features = EdgeVAE(5, 2, 16), torch.randn(2, 5, 16, 24)
    of_all, _ = vae.encode(features, 2, 3, learn=False)
    of_one, _ = vae.encode(features[1:, :, :8, 16:], 1, 1, learn=False)
    torch.testing.assert_close(of_all[1:, :, :1, 2:], of_one)


@pytest.mark.parametrize("tile", [0, 4, 100])
def test_an_impossible_tile_is_refused(tile):
    with pytest.raises(NusegError, match="power of two"):
        EdgeVAE(5, 2, tile)
