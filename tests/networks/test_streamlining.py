import copy

import pytest
import timm
import torch

from nuseg.networks.streamlining import QuickBlock, streamline


# Blocks of 1x1 convolutions, of linear layers, with response norms, with RMS norms, and none.
@pytest.mark.parametrize(
    ("encoder", "quick"),
    [
        ("convnext_atto", True),
        ("convnext_tiny", True),
        ("convnextv2_atto", False),
        ("convnext_atto_rms", False),
        ("resnet18", False),
    ],
)
def test_a_streamlined_encoder_has_timms_maps_gradients_and_names(encoder, quick):
    torch.manual_seed(0)
    plain = timm.create_model(encoder, features_only=True, out_indices=[1]).eval()
    with torch.no_grad():
        for weight in plain.parameters():
            weight += 0.1 * torch.randn_like(weight)
    changed = copy.deepcopy(plain)
    streamline(changed)
    assert any(isinstance(layer, QuickBlock) for layer in changed.modules()) == quick

    image = torch.randn(2, 3, 40, 56)
    results = []
    for network in plain, changed:
        [maps] = network(image)
        maps.sin().mean().backward()
        results.append({name: w.grad for name, w in network.named_parameters()} | {"maps": maps})
    assert results[0]["maps"].std() > 0.1
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


def test_predicting_in_bands_gives_the_maps_of_training(monkeypatch):
    monkeypatch.setattr("nuseg.networks.streamlining.BAND_VALUES", 500)
    torch.manual_seed(0)
    block, maps = QuickBlock(8, ls_init_value=0.5), torch.randn(2, 8, 13, 9)
    whole = block(maps)
    with torch.no_grad():
        torch.testing.assert_close(block(maps), whole)
