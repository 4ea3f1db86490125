import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from nuseg.errors import NusegError
from nuseg.models.folder import load_model, save_model
from nuseg.models.model import Model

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
        ({"format_version": 3}, "newer nuseg"),
        ({"outputs": ["nucleus"]}, "does not describe"),
        ({"normalisation": {}}, "damaged"),
        *(({"mpp": bad}, "mpp") for bad in (0, -1, float("nan"), 25)),
        *(
            ({"normalisation": {"mean": [0.7] * 3, "deviation": [0.1, bad, 0.1]}}, "deviation")
            for bad in (0, -1, float("nan"))
        ),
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


@pytest.mark.parametrize("format_version", [1, 2])
def test_weights_with_a_zeroed_tail_are_refused(folder, make_trainer, format_version):
    if format_version == 2:
        trainer = make_trainer("source_only")
        model = Model(trainer.method, trainer.method.standardise_source, "source_only")
        save_model(folder, model, trainer.training, {})
    load_model(folder)
    weights, zeros = folder / "weights.safetensors", 2000 if format_version == 1 else 1
    weights.write_bytes(weights.read_bytes()[:-zeros] + bytes(zeros))
    with pytest.raises(NusegError, match=r"weights\.safetensors is damaged"):
        load_model(folder)


def test_a_model_of_format_1_keeps_its_foreground_and_its_way_of_splitting(folder, monkeypatch):
    monkeypatch.setenv("NUSEG_PRECISION", "float32")
    model, stored = load_model(folder, "cpu"), np.load(STORED / "format1_unet.npy")
    assert np.array_equal(model.maps(probe()) > 0, stored > 0)
    assert model.head.name == "cores"
