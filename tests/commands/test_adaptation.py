import json
import logging
import re
from itertools import islice

import numpy as np
import pytest
from PIL import Image
from tensorboardX.proto.event_pb2 import Event

import nuseg
from nuseg.data.sets.demo import generate
from nuseg.data.sets.opening import open_dataset
from nuseg.support.locations import PACKAGE
from nuseg.training.tiles import labelled_tiles, unlabelled_tiles
from nuseg.training.trainer import Trainer


def write_set(folder, name, masks, mpp=None):
    for kind in "images", "masks":
        (folder / kind).mkdir(parents=True)
    for number, (image, labels) in enumerate(islice(generate(name), 3)):
        Image.fromarray(image).save(folder / "images" / f"{number}.png")
        if number < masks:
            Image.fromarray(labels.astype(np.uint16)).save(folder / "masks" / f"{number}.png")
    if mpp:
        rows = "".join(f"{number}.png,{mpp}\n" for number in range(3))
        (folder / "samples.csv").write_text(f"image,mpp\n{rows}")
    return folder


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    write_set(root / "source", "demo_a", masks=3, mpp=0.25)
    write_set(root / "partly", "demo_b", masks=1, mpp=0.5)
    write_set(root / "bare", "demo_b", masks=0, mpp=0.5)
    return root


@pytest.fixture
def train(data, tmp_path):
    def run(target="bare", out="model", source="source", **options):
        options = {"recipe": "demo", "steps": 5} | options
        nuseg.train(data / source, data / target, tmp_path / out, **options)
        return (tmp_path / out / "weights.safetensors").read_bytes()

    return run


def test_the_model_folder_says_what_it_is_and_nothing_else_is_written(train, data, tmp_path):
    before = set(data.rglob("*"))
    train(seed=3)
    description = json.loads((tmp_path / "model" / "model.json").read_text())
    expected = {"format_version": 2, "method": "stain_teacher", "seed": 3, "mpp": 0.25, "steps": 5}
    assert description.items() >= expected.items()
    assert description["data"]["source"] == {"name": "source", "licence": "not stated"}
    assert "data:image" in (tmp_path / "model" / "adaptation.html").read_text()
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert set(data.rglob("*")) == before


def test_target_masks_are_counted_and_used_unless_ignored(train, caplog):
    with caplog.at_level(logging.INFO, "nuseg"):
        with_masks = train("partly", "with")
        assert "3 source masks and 1 target masks" in caplog.text
        ignored = train("partly", "ignored", ignore_target_labels=True)
        assert "3 source masks and 0 target masks" in caplog.text
    assert with_masks != ignored == train("bare", "without")


def test_an_unsupervised_method_uses_no_target_mask(train):
    assert train("partly", "one", method="fda") == train("bare", "other", method="fda")


def test_labelled_images_are_brought_to_the_models_pixel_size(data):
    (tile,) = labelled_tiles(open_dataset(data / "partly"), 0.25)
    _, labels = next(generate("demo_b"))
    assert tile.image.shape == (384, 384, 3)
    assert np.array_equal(tile.labels[::2, ::2], labels)


def test_a_stopped_call_resumes(train, monkeypatch, caplog, tmp_path):
    monkeypatch.setenv("NUSEG_CHECKPOINT_SECONDS", "0")
    step = Trainer.step
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", lambda self: step(self) if self.steps_done < 3 else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            train()
    assert not (tmp_path / "model").exists()
    with caplog.at_level(logging.INFO, "nuseg"):
        assert train() == train(out="unbroken")
    assert "Resuming after step 3 of 5" in caplog.text


def test_nothing_is_overwritten_unasked_and_other_files_never(train, tmp_path):
    first = train()
    with pytest.raises(nuseg.NusegError, match="already holds a model"):
        train(seed=1)
    assert train(seed=1, overwrite=True) != first
    (tmp_path / "model" / "notes.txt").write_text("mine")
    with pytest.raises(nuseg.NusegError, match=r"notes\.txt"):
        train(overwrite=True)
    assert (tmp_path / "model" / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": "bare"}, "'bare' has no masks"),
        ({"method": "target_trained"}, "'bare' has no masks"),
        ({"method": "nuseg_ssda"}, "needs masks for some target images"),
        ({"method": "stain_teecher"}, "Did you mean 'stain_teacher'"),
        ({"target": "partly", "method": "joint", "ignore_target_labels": True}, "Leave out"),
        ({"method": "fda", "settings": {"head_name": "offsets"}}, "are for the binary head"),
        ({"mpp": 352.8}, "352.8|353"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(train, tmp_path, options, message):
    with pytest.raises(nuseg.NusegError, match=message):
        train(**options)
    assert not list(tmp_path.iterdir())


def outlined_image(folder, *boxes):
    """A data set of one image, whose GeoJSON holds squares given as (left, top, side)."""
    image, _ = next(generate("demo_b"))
    for kind in "images", "masks":
        (folder / kind).mkdir()
    Image.fromarray(image).save(folder / "images" / "0.png")
    rings = [[[x, y], [x + s, y], [x + s, y + s], [x, y + s], [x, y]] for x, y, s in boxes]
    shapes = [{"type": "Polygon", "coordinates": [ring]} for ring in rings]
    (folder / "masks" / "0.geojson").write_text(json.dumps(shapes))
    return image, open_dataset(folder)


def test_tissue_outside_an_images_region_is_not_learnt_as_background(tmp_path):
    image, dataset = outlined_image(tmp_path, (20, 30, 80), (30, 40, 10), (60, 70, 10))
    (tile,) = labelled_tiles(dataset, 0.25)
    assert np.bincount(tile.labels[tile.labels >= 0]).tolist() == [6200, 100, 100]
    assert np.array_equal(tile.wholly_labelled().image, image[30:110, 20:100])
    assert np.array_equal(unlabelled_tiles(dataset, 0.25, 48, 0)[0].image, image)


def test_an_image_that_would_grow_past_the_limit_is_not_rescaled(data, monkeypatch):
    monkeypatch.setattr("nuseg.training.tiles.labelled_parts", None)
    with pytest.raises(nuseg.NusegError, match=r"0\.png' has over 1,000,000,000"):
        labelled_tiles(open_dataset(data / "partly"), 0.001)


def test_labelled_images_without_a_pixel_size_are_mentioned(train, tmp_path, caplog):
    unscaled = write_set(tmp_path / "unscaled", "demo_a", masks=3)
    train(source=unscaled)
    assert "'unscaled' has 3 images with no pixel size" in caplog.text
    assert "the model's 0.5 µm" in caplog.text
    assert "'bare' has" not in caplog.text


def test_the_page_names_the_method_and_shows_no_tile_whose_labels_it_learned(train, tmp_path):
    train("partly", method="target_trained")
    page = (tmp_path / "model" / "adaptation.html").read_text()
    assert "target_trained" in page
    assert page.count("Before:") == 2


def test_an_unusable_out_is_refused_before_training(train, tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "step", None)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(nuseg.NusegError, match="Cannot create or replace"):
        train(out="notes.txt/model")


def test_a_blank_tile_among_labelled_images_stops_nothing(train, tmp_path):
    folder = write_set(tmp_path / "labelled", "demo_b", masks=3)
    Image.new("RGB", (200, 200), "white").save(folder / "images" / "blank.png")
    assert train(folder)
    with pytest.raises(nuseg.NusegError, match="one flat colour"):
        train(folder / "images" / "blank.png", "other")


def test_several_sources_and_no_target_make_a_model(data, tmp_path):
    sources, options = [data / "source", data / "partly"], {"recipe": "demo", "steps": 3}
    nuseg.train(sources, None, tmp_path / "model", "source_instances", **options)
    description = json.loads((tmp_path / "model" / "model.json").read_text())
    assert [source["name"] for source in description["data"]["sources"]] == ["source", "partly"]
    with pytest.raises(nuseg.NusegError, match="needs --target"):
        nuseg.train(sources, None, tmp_path / "other", **options)


def test_a_setting_is_used_and_recorded(train, tmp_path):
    assert train(settings={"stain_strength": 0.1}) != train(out="plain")
    record = json.loads((tmp_path / "model" / "provenance.json").read_text())
    assert record["settings"]["stain_strength"] == 0.1


def test_it_runs_beside_another_programs_config(train, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.yaml").write_text("database: {host: localhost}\n")
    assert train()


def test_losses_reach_the_log_and_tensorboard(train, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("nuseg.support.progress.SECONDS_BETWEEN_LINES", 0)
    train(method="source_only")
    assert re.search(r"100%, 0:00:00 left; seg 0\.\d+", capsys.readouterr().err)

    # Each record is a length, a checksum, an event and a checksum.
    (file,) = (tmp_path / "model" / "tensorboard").iterdir()
    content, curve = file.read_bytes(), {}
    while content:
        length = int.from_bytes(content[:8], "little")
        event, content = Event.FromString(content[12 : 12 + length]), content[16 + length :]
        for value in event.summary.value:
            curve[event.step] = value.simple_value
    steps, losses = np.loadtxt(tmp_path / "model/history.csv", delimiter=",", skiprows=1).T
    assert curve == pytest.approx(dict(zip(steps, losses, strict=True)), rel=1e-5)


def test_fluorescence_needs_labels_of_its_own_and_then_is_known(train, tmp_path):
    folder = write_set(tmp_path / "dapi", "demo_b", masks=3, mpp=0.25)
    for mask in (folder / "masks").iterdir():
        glow = np.where(np.array(Image.open(mask)) > 0, 190, 8).astype(np.uint8)
        Image.fromarray(glow).save(folder / "images" / mask.name)
    with pytest.raises(nuseg.NusegError, match="looks like fluorescence"):
        train(folder, ignore_target_labels=True)
    train(folder)
    assert "fluorescence" in nuseg.load_model(tmp_path / "model").appearances


def test_the_library_leaves_the_allocator_alone():
    users = [f for f in PACKAGE.rglob("*.py") if "keep_freed_memory" in f.read_text()]
    assert {file.parent.name for file in users} == {"cli"}
