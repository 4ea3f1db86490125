import pytest
import torch

from nuseg.networks.backbones import build_segmenter

BACKBONE = {"architecture": "unet", "width": 4, "depth": 2, "norm": "none"}


@pytest.fixture
def networks(monkeypatch):
    """One that trains on mosaics, and one with the same weights that does not."""
    monkeypatch.setenv("NUSEG_PRECISION", "float32")
    torch.manual_seed(0)
    mosaic, plain = build_segmenter(BACKBONE | {"mosaic": True}), build_segmenter(BACKBONE)
    plain.load_state_dict(mosaic.state_dict())
    return mosaic, plain


def test_in_training_four_crops_are_the_quarters_of_one_image(networks):
    mosaic, plain = networks
    crops = torch.randn(8, 3, 16, 24)
    found = mosaic(crops)
    for first in 0, 4:
        a, b, c, d = crops[first : first + 4]
        whole = plain(torch.cat([torch.cat([a, b], 2), torch.cat([c, d], 2)], 1)[None])
        torch.testing.assert_close(found.logits[first + 1], whole.logits[0, :, :16, 24:])
        torch.testing.assert_close(found.bottleneck[first + 2], whole.bottleneck[0, :, 4:, :6])
    assert not torch.allclose(found.logits, plain(crops).logits)


@pytest.mark.parametrize(
    ("training", "shape"), [(False, (4, 16)), (True, (3, 16)), (True, (4, 18))]
)
def test_in_prediction_and_where_crops_do_not_fit_each_is_alone(networks, training, shape):
    mosaic, plain = networks
    crops = torch.randn(shape[0], 3, shape[1], shape[1])
    assert torch.equal(mosaic.train(training)(crops).logits, plain(crops).logits)
