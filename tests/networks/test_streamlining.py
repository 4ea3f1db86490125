import pytest
import torch

from nuseg.networks.backbones import build_segmenter


# Blocks of 1x1 convolutions, blocks of linear layers, and an encoder with neither.
@pytest.mark.parametrize("encoder", ["convnext_atto", "convnext_tiny", "resnet18"])
def test_a_streamlined_network_gives_the_same_logits(encoder, monkeypatch):
    monkeypatch.setenv("NUSEG_PRECISION", "float32")
    torch.manual_seed(0)
    backbone = {"architecture": "light_unet", "encoder": encoder, "max_stride": 8}
    network = build_segmenter(backbone, blank=True).eval().requires_grad_(False)
    for weight in network.parameters():
        weight += 0.1 * torch.randn_like(weight)
    image = torch.randn(2, 3, 40, 56)
    expected = network(image).logits
    network.streamline()
    assert expected.std() > 0.1
    torch.testing.assert_close(network(image).logits, expected, atol=1e-3, rtol=1e-3)
