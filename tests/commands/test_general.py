"""The ready-made model, and correcting its outlines to get one's own."""

import json
import re
from itertools import islice

import cv2
import numpy as np
import pytest
import shapely
from PIL import Image
from skimage.segmentation import expand_labels

import nuseg
from nuseg.commands.pixel_sizes import with_pixel_sizes
from nuseg.data.labels.labelled_parts import is_labelled_in_part, labelled_parts
from nuseg.data.pixels.images import read_image
from nuseg.data.samples import Sample
from nuseg.data.sets.demo import generate
from nuseg.data.sets.opening import open_dataset
from nuseg.models.folder import describe, model_folder
from nuseg.scoring.metrics import score_instances
from nuseg.training.trainer import Trainer


@pytest.fixture(scope="module")
def general():
    return nuseg.load_model("general", "cpu")


@pytest.fixture(scope="module")
def tissue():
    return [(image, ids.astype(np.int32)) for image, ids in islice(generate("demo_b"), 6)]


@pytest.fixture
def images(tissue, tmp_path):
    (tmp_path / "images").mkdir()
    for number, (image, _) in enumerate(tissue):
        Image.fromarray(image).save(tmp_path / "images" / f"{number}.png", dpi=(101_600, 101_600))
    return tmp_path / "images"


def mean_pq(model, tissue):
    return np.mean([score_instances(nuseg.segment(model, i, 0.25), ids)["pq"] for i, ids in tissue])


def test_it_is_small_and_of_freely_licensed_data():
    folder = model_folder("general")
    assert sum(file.stat().st_size for file in folder.iterdir()) < 10**7
    licences = {source["name"]: source["licence"] for source in describe(folder).data["sources"]}
    assert licences == {"nuinsseg": "CC BY 4.0", "tnbc": "CC BY 4.0", "dsb": "CC0 1.0"}


def test_it_finds_generated_nuclei_that_it_never_saw(general, tissue):
    assert mean_pq(general, tissue) > 0.5


@pytest.mark.parametrize("microns", [3, 6, 12, 20])
def test_small_and_large_nuclei_come_out_whole(general, microns):
    random, truth = np.random.default_rng(microns), np.zeros((384, 384), np.int32)
    for number, (y, x) in enumerate(np.mgrid[64:384:128, 64:384:128].reshape(2, -1).T, start=1):
        axes = round(2.2 * microns), round(1.85 * microns)
        cv2.ellipse(truth, (int(x), int(y)), axes, 20 * number, 0, 360, number, -1)
    grain = cv2.GaussianBlur(random.normal(0, 60, truth.shape), (0, 0), 1.5)[..., None]
    image = np.where(truth[..., None] > 0, (95, 60, 145), (228, 170, 205)) + grain
    image = cv2.GaussianBlur(image, (0, 0), 0.8).clip(0, 255).astype(np.uint8)
    found = nuseg.segment(general, image, 0.25)
    assert score_instances(found, truth)["f1"] == 1


def test_a_folder_named_general_is_preferred_and_said_to_be(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "general").mkdir()
    assert model_folder("general").is_absolute()
    (tmp_path / "general" / "model.json").write_text("{}")
    assert model_folder("general").resolve() == tmp_path / "general"
    assert "not the ready-made one" in caplog.text


def test_suggested_fields_are_a_data_set_of_the_models_own_outlines(general, images, tmp_path):
    fields = nuseg.suggest(general, images, tmp_path / "fields", count=3)
    samples = open_dataset(tmp_path / "fields").samples
    assert len({field.sample.name for field in fields}) == len(samples) == 3
    for field, sample in zip(fields, samples, strict=True):
        ((image, labels),) = labelled_parts(sample, 0.25)
        assert sample.mpp == 0.25
        assert np.array_equal(image, read_image(field.sample.image))
        assert score_instances(labels, nuseg.segment(general, image, 0.25))["pq"] == 1
        assert labels.min() == 0 < labels.max()

        features = json.loads(sample.mask.read_text())["features"]
        assert {feature["properties"]["objectType"] for feature in features} == {"annotation"}
        assert features[0]["properties"]["classification"]["name"] == "Region*"
        assert shapely.is_valid([shapely.geometry.shape(f["geometry"]) for f in features]).all()


def test_only_drafts_that_were_corrected_are_learnt(general, images, tmp_path, caplog):
    nuseg.suggest(general, images, tmp_path / "fields")
    corrected = tmp_path / "fields/masks/field1.geojson"
    collection = json.loads(corrected.read_text())
    del collection["features"][-1]
    corrected.write_text(json.dumps(collection, separators=(",", ":")))
    nuseg.train(target=tmp_path / "fields", out=tmp_path / "model", from_model="general", steps=1)
    assert describe(tmp_path / "model").data["target_masks"] == 1
    assert re.search(r"nobody has corrected: \S*field2\.geojson\.", caplog.text)
    assert not is_labelled_in_part(open_dataset(tmp_path / "fields").samples[0])


def test_suggest_and_train_refuse_a_pixel_size_that_the_nuclei_contradict(images, tmp_path):
    rows = "".join(f"{file.name},0.05\n" for file in images.iterdir())
    (images / "samples.csv").write_text(f"image,mpp\n{rows}")
    with pytest.raises(nuseg.NusegError, match="wrong pixel size"):
        nuseg.suggest("general", images, tmp_path / "fields")
    with pytest.raises(nuseg.NusegError, match="wrong pixel size"):
        nuseg.train(target=images, out=tmp_path / "model", from_model="general")


def test_each_image_is_learnt_at_its_estimated_size_unless_the_model_cannot_judge(
    general, tissue, tmp_path
):
    scan = np.vstack([np.hstack([image for image, _ in tissue[row::2]]) for row in range(2)])
    glowing = (np.hstack([ids for _, ids in tissue]) > 0)[..., None] * np.uint8([0, 0, 200])
    pictures = {"40x": scan, "20x": scan[::2, ::2], "glowing": glowing}
    samples = [Sample(name, tmp_path / f"{name}.png") for name in pictures]
    for sample in samples:
        Image.fromarray(pictures[sample.name]).save(sample.image)
    assert [sample.mpp for sample in with_pixel_sizes(general, samples)] == [0.25, 0.5, None]


def test_suggest_refuses_the_working_folder(general, images, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    with pytest.raises(nuseg.NusegError, match="working folder"):
        nuseg.suggest(general, images, ".")


def test_suggest_never_replaces_corrections(general, images, tmp_path):
    (tmp_path / "fields").mkdir()
    (tmp_path / "fields" / "field1.geojson").write_text("corrected")
    with pytest.raises(nuseg.NusegError, match="may hold your corrections"):
        nuseg.suggest(general, images, tmp_path / "fields")
    assert (tmp_path / "fields" / "field1.geojson").read_text() == "corrected"


@pytest.mark.slow
def test_two_labelled_images_improve_it_offline_with_one_training(
    general, tissue, images, tmp_path, monkeypatch
):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "empty"))
    # This lab draws its outlines two pixels further out than the model does.
    tissue = [(image, expand_labels(ids, 2)) for image, ids in tissue]
    (tmp_path / "masks").mkdir()
    for number, (_, ids) in enumerate(tissue):
        if number < 2:
            Image.fromarray(ids.astype(np.uint16)).save(tmp_path / "masks" / f"{number}.png")
        else:
            (images / f"{number}.png").unlink()
    steps, step = [], Trainer.step
    monkeypatch.setattr(Trainer, "step", lambda self: steps.append(1) or step(self))
    out = tmp_path.with_name(f"{tmp_path.name} model")
    model = nuseg.train(target=tmp_path, out=out, from_model="general", steps=40)
    assert len(steps) == 40
    assert mean_pq(model, tissue[2:]) > mean_pq(general, tissue[2:]) + 0.05
    assert describe(out).data["started_from"]["data"] == describe(model_folder("general")).data
    assert "source_instances" in (out / "adaptation.html").read_text()


@pytest.mark.slow
def test_without_labels_it_trains_on_its_own(images, tmp_path):
    nuseg.train(target=images, out=tmp_path / "model", from_model="general", steps=3)
    assert (tmp_path / "model" / "history.csv").read_text().startswith("step,pseudo\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--source, or start --from general"),
        ({"from_model": "general", "method": "fda"}, "cannot go on from this model"),
        ({"from_model": "generall"}, "'general' for the ready-made model"),
    ],
)
def test_what_cannot_start_is_refused(images, tmp_path, options, message):
    with pytest.raises(nuseg.NusegError, match=message):
        nuseg.train(target=images, out=tmp_path / "model", **options)
