import json
import os
import re
import shutil
import zipfile
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from PIL import Image

import nuseg
from nuseg.commands import exporting, onnx_graph
from nuseg.commands.bioimageio_package import write_package
from nuseg.data.sets.demo import generate
from nuseg.errors import NusegError
from nuseg.methods.base import Method
from nuseg.models.folder import describe
from nuseg.models.model import Model
from nuseg.networks.backbones import build_segmenter
from nuseg.networks.standardiser import Standardiser
from nuseg.plan.config import load_config

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
onnxruntime = pytest.importorskip("onnxruntime")

CHECKOUT = Path(__file__).parents[2]
MODEL = CHECKOUT / "tests/training/stored/format1_unet"


@pytest.fixture(autouse=True)
def _float32(monkeypatch):
    monkeypatch.setenv("NUSEG_PRECISION", "float32")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Written over an older file, and at this machine's own precision."""
    file = tmp_path_factory.mktemp("exported") / "nuclei.onnx"
    file.write_text("older")
    return nuseg.export(MODEL, file, overwrite=True)


@pytest.fixture
def graph(exported):
    return onnx_graph.Graph(exported.read_bytes(), nuseg.load_model(MODEL, "cpu"), describe(MODEL))


def assert_same_outputs(content, model):
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    random = np.random.default_rng(1)
    for shape in [(1, 1, 1), (1, 96, 32), (2, 97, 50), *random.integers(1, (3, 150, 150), (3, 3))]:
        images = random.integers(256, size=(*shape, 3), dtype=np.uint8)
        (found,) = session.run(None, {"image": images.transpose(0, 3, 1, 2).astype(np.float32)})
        np.testing.assert_allclose(found, model.logits(images), atol=1e-3, rtol=1e-4)


@pytest.mark.slow
def test_onnx_runtime_gives_torchs_outputs_at_any_size(graph):
    assert_same_outputs(graph.content, graph.model)
    assert str(CHECKOUT).encode() not in graph.content


@pytest.mark.slow
def test_so_it_does_for_the_default_backbone_and_head():
    torch.manual_seed(0)
    backbone = load_config({})["recipes"]["fast"]["backbones"]["unet"]
    segmenter = build_segmenter(backbone, 3, True, 1)
    for name, weight in segmenter.named_parameters():
        # Both start at or near zero, which would hide all that lies before them.
        if name.endswith("gamma") or name.startswith("head"):
            torch.nn.init.normal_(weight, std=0.2)
    model = Model(Method(segmenter, 4, head_name="offsets").eval(), Standardiser(), "source_only")
    assert_same_outputs(onnx_graph.to_onnx(model, describe(MODEL), "model").content, model)


@pytest.mark.slow
def test_a_graph_that_differs_from_torch_is_noticed(graph):
    graph.model.networks.segmenter.logit_offset += 0.05
    assert onnx_graph._disagreement(graph)


@pytest.mark.slow
def test_the_manuals_example_finds_the_nuclei_of_segment(exported, monkeypatch):
    monkeypatch.chdir(exported.parent)
    tissue, _ = next(generate("demo_a"))
    Image.fromarray(tissue).save("tile.png")
    example = {}
    exec(
        re.search(r"```python\n(.*?)```", (CHECKOUT / "docs/export.md").read_text(), re.S)[1],
        example,
    )
    wanted = nuseg.segment(MODEL, tissue, mpp=0.25)
    assert example["nuclei"].max() == wanted.max() > 1
    assert np.mean((example["nuclei"] > 0) != (wanted > 0)) < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize(("mpp", "licence"), [(0.25, "CC0 1.0"), (None, "not stated")])
def test_the_package_passes_bioimageios_own_test(graph, tmp_path, monkeypatch, mpp, licence):
    monkeypatch.setenv("BIOIMAGEIO_CACHE_PATH", str(tmp_path / "cache"))
    core = pytest.importorskip("bioimageio.core")
    if version("bioimageio.spec") == "0.5.12.0" and version("pydantic").startswith("2.14."):
        pytest.skip("this bioimageio.spec opens no package under pydantic 2.14")
    graph.description.data["source"]["licence"] = licence
    graph = replace(graph, model=replace(graph.model, mpp=mpp))
    write_package(graph, "Zoë's: model", tmp_path / "model.zip")
    summary = core.test_model(tmp_path / "model.zip", devices=["CPUExecutionProvider"])
    assert summary.status == "passed", summary.format()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("earlier", "stated"),
    [("CC BY-NC-SA 4.0", "CC-BY-NC-SA-4.0"), ("CC BY 4.0", "CC-BY-4.0"), ("not stated", None)],
)
def test_the_package_has_the_strictest_licence_of_all_that_was_learned(
    graph, tmp_path, earlier, stated
):
    graph.description.data["started_from"] = {"data": {"sources": [{"licence": earlier}]}}
    write_package(graph, "model", tmp_path / "model.zip")
    with zipfile.ZipFile(tmp_path / "model.zip") as package:
        assert yaml.safe_load(package.read("rdf.yaml"))["license"] == stated


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        ("mine.onnx", "--overwrite"),
        ("link.zip", "--overwrite"),
        ("a.pt", r"\.onnx"),
        (".", "folder"),
    ],
)
def test_nothing_of_the_users_is_replaced(tmp_path, out, cause):
    (tmp_path / "mine.onnx").write_text("mine")
    (tmp_path / "link.zip").symlink_to("elsewhere")
    with pytest.raises(NusegError, match=cause):
        nuseg.export(MODEL, tmp_path / out)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["link.zip", "mine.onnx"]
    assert (tmp_path / "mine.onnx").read_text() == "mine"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"method": "macenko", "method_predicts": True}, "macenko, predicts with code of its own"),
        ({"network": {"architecture": "transunet"}}, "attention windows"),
    ],
)
def test_a_model_that_no_graph_reproduces_is_refused(tmp_path, change, cause):
    file = shutil.copytree(MODEL, tmp_path / "model") / "model.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(NusegError, match=cause):
        nuseg.export(file.parent, tmp_path / "out.onnx")


def test_absent_libraries_are_named_with_the_extra(tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "find_spec", lambda name: name != "onnxscript")
    with pytest.raises(NusegError, match=r"not installed: onnxscript\..*\[export\]"):
        nuseg.export(MODEL, tmp_path / "out.onnx")
