import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from nuseg.errors import NusegError
from nuseg.inference import masks
from nuseg.models.model import load_model

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STORED / "format1_unet", tmp_path / "model")


def probe():
    return np.random.default_rng(0).integers(256, size=(1, 24, 20, 3), dtype=np.uint8)


def test_a_model_stored_in_format_1_still_gives_its_answers(folder, monkeypatch):
    monkeypatch.setenv("NUSEG_PRECISION", "float32")
    logits = load_model(folder, "cpu").logits(probe())
    np.testing.assert_allclose(logits, np.load(STORED / "format1_unet.npy"), atol=1e-4)


def test_the_default_network_keeps_the_weights_names_and_shapes_of_format_1():
    from nuseg.networks.backbones import build_segmenter

    stored = json.loads((STORED / "format1_light_unet.json").read_text())
    state = build_segmenter(stored["network"], outputs=2, blank=True).state_dict()
    assert {name: list(value.shape) for name, value in state.items()} == stored["shapes"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "newer nuseg"),
        ({"outputs": ["nucleus"]}, "does not describe"),
        ({"normalisation": {}}, "damaged"),
        ({"network": {"architecture": "os.system"}}, "Unknown architecture"),
    ],
)
def test_a_description_that_does_not_fit_is_refused(folder, change, message):
    file = folder / "model.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(NusegError, match=message):
        load_model(folder)


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors"])
def test_a_truncated_or_missing_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-30])
    with pytest.raises(NusegError, match=name):
        load_model(folder)
    (folder / name).unlink()
    with pytest.raises(NusegError, match=name):
        load_model(folder)


def test_a_large_image_is_predicted_in_blocks_as_if_whole(folder, monkeypatch):
    monkeypatch.setenv("NUSEG_PRECISION", "float32")
    monkeypatch.setattr(masks, "BLOCK", 64)
    model = load_model(folder, "cpu")
    coarse = np.random.default_rng(0).integers(256, size=(15, 20, 3), dtype=np.uint8)
    image = coarse.repeat(10, axis=0).repeat(10, axis=1)
    whole = model.masks(image[None])[0]
    assert 0.05 < whole[0].mean() < 0.95
    assert np.array_equal(masks.whole_masks(model, image), whole)
