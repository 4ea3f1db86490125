"""What every backbone must do. Nothing here downloads weights."""

import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import save_file

from nuseg.errors import NusegError
from nuseg.networks.backbones import ARCHITECTURES, build_segmenter
from nuseg.plan.config import load_config

RECIPES = load_config()["recipes"]
ENCODER = "convnext_atto.d2_in1k"
SMALL = {
    f"{recipe}-{name}": backbone
    for recipe in ("demo", "fast")
    for name, backbone in RECIPES[recipe]["backbones"].items()
} | {
    "smp-fpn": {"architecture": "smp", "model": "FPN", "encoder": "resnet18.a1_in1k"},
    "smp-unet": {"architecture": "smp", "model": "Unet", "encoder": ENCODER},
    "unetpp-resnet": {"architecture": "unetpp", "encoder": "resnet18.a1_in1k", "width": 8},
    "transunet-resnet": {"architecture": "transunet", "encoder": "resnet18.a1_in1k", "width": 4},
}


@pytest.fixture(scope="module", params=SMALL)
def segmenter(request):
    torch.manual_seed(0)
    segmenter = build_segmenter(SMALL[request.param], outputs=2, blank=True)
    # A head that starts at zero would hide everything before it.
    for weight in segmenter.parameters():
        if not weight.any():
            torch.nn.init.normal_(weight, std=0.02)
    return segmenter


def test_every_architecture_is_covered():
    assert {backbone["architecture"] for backbone in SMALL.values()} == ARCHITECTURES.keys()


@pytest.mark.parametrize("size", [(1, 1), (37, 150), (64, 64)], ids=str)
def test_gives_what_it_declares_at_any_size(segmenter, size):
    with torch.no_grad():
        prediction = segmenter.eval()(torch.randn(2, 3, *size))
    assert prediction.logits.shape == (2, 2, *size)
    assert prediction.logits.dtype == torch.float32
    assert prediction.logits.isfinite().all()
    assert prediction.bottleneck.shape[1] == segmenter.bottleneck_channels
    assert tuple(maps.shape[1] for maps in prediction.decoded) == segmenter.decoded_channels


@pytest.mark.parametrize("second_side", [32, 48])
def test_each_gives_what_separate_passes_give(segmenter, second_side, monkeypatch):
    monkeypatch.setenv("NUSEG_PRECISION", "float32")
    batches = torch.randn(3, 3, 32, 32), 2 * torch.randn(2, 3, second_side, second_side) + 1
    # Batch statistics stay on, since they are what a shared pass would mix. Dropout is random.
    for layer in segmenter.modules():
        layer.training = isinstance(layer, torch.nn.BatchNorm2d)
    with torch.no_grad():
        for batch, together in zip(batches, segmenter.each(*batches), strict=True):
            torch.testing.assert_close(vars(together), vars(segmenter(batch)), atol=1e-3, rtol=1e-3)


def test_every_weight_gets_gradient(segmenter):
    segmenter.zero_grad()
    logits = segmenter.train()(torch.randn(2, 3, 64, 64), feature_dropout=0.1).logits
    F.mse_loss(logits, torch.randn_like(logits)).backward()
    weights = list(segmenter.named_parameters())
    assert not [name for name, weight in weights if weight.grad is None]
    assert all(weight.grad.isfinite().all() for _, weight in weights)


def test_an_images_prediction_does_not_depend_on_its_batch(segmenter, monkeypatch):
    monkeypatch.setenv("NUSEG_PRECISION", "float32")
    images = torch.randn(2, 3, 64, 160)
    with torch.no_grad():
        together, alone = (segmenter.eval()(x).logits[-1] for x in (images, images[1:]))
    torch.testing.assert_close(together, alone, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("name", RECIPES["fast"]["backbones"])
def test_fast_backbones_keep_no_batch_statistics(name):
    segmenter = build_segmenter(SMALL[f"fast-{name}"], blank=True)
    assert not [key for key in segmenter.state_dict() if "running" in key]


@pytest.mark.parametrize("name", RECIPES["paper"]["backbones"])
def test_full_size_backbones_take_the_papers_image_sizes(name):
    with torch.device("meta"):
        segmenter = build_segmenter(RECIPES["paper"]["backbones"][name])
        for side in (400, 512):
            padded = -(-side // segmenter.stride) * segmenter.stride
            logits, _ = segmenter.decode(segmenter.encode(torch.empty(1, 3, padded, padded)))
            assert logits.shape[2] == (padded // 8 if name == "fcn" else padded)


def test_demo_backbones_load_neither_timm_nor_smp():
    backbones = list(RECIPES["demo"]["backbones"].values())
    program = (
        "import sys; from nuseg.networks.backbones import build_segmenter;"
        f"[build_segmenter(backbone) for backbone in {backbones}];"
        "sys.exit('timm' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize(
    ("backbone", "named"),
    [
        ({"architecture": "unett"}, "unett"),
        ({"architecture": "unet", "widht": 8}, "widht"),
        ({"architecture": "unet", "norm": "group"}, "group"),
        ({"architecture": "fcn8s", "width": 1, "hidden": 1, "norm": "group"}, "group"),
        ({"architecture": "unetpp", "encoder": "resnet19"}, "resnet19"),
        ({"architecture": "smp", "model": "FPM", "encoder": "resnet18"}, "fpm"),
        ({"architecture": "smp", "model": "FPN", "encoder": "resnet19"}, "resnet19"),
    ],
)
def test_a_misspelling_is_named(backbone, named):
    with pytest.raises(NusegError, match=named):
        build_segmenter(backbone, blank=True)


@pytest.fixture
def cached_weights(tmp_path, monkeypatch):
    """The file that stands as the encoder's in the Hugging Face cache."""
    file = tmp_path / "model.safetensors"
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: str(file))
    return file


PRETRAINED = [name for name, backbone in SMALL.items() if backbone.get("encoder") == ENCODER]


@pytest.mark.parametrize("name", PRETRAINED)
def test_pretrained_weights_reach_the_encoder(name, cached_weights):
    import timm

    published = timm.create_model(ENCODER).state_dict()
    save_file(published, cached_weights)
    wanted = published["stages.2.blocks.0.conv_dw.weight"]
    assert any(torch.equal(weight, wanted) for weight in build_segmenter(SMALL[name]).parameters())
