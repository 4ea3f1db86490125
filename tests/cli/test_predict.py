import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import shapely
from PIL import Image
from typer.testing import CliRunner

import nuseg
from nuseg.cli.main import app
from nuseg.data.labels.reading import read_labels
from nuseg.data.pixels.images import read_image
from nuseg.data.sets.opening import open_dataset


@pytest.mark.slow
def test_the_command_goes_on_past_a_bad_file_and_agrees_with_segment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NUSEG_CACHE", str(tmp_path / "cache"))
    model = nuseg.train("demo_a", "demo_a", "model", "source_only", recipe="demo", steps=60)
    image = read_image(open_dataset("demo_a").samples[0].image)
    Image.fromarray(image).save("good.png")
    (tmp_path / "bad.png").write_text("not an image")

    command = [sys.executable, "-m", "nuseg", "predict", "model", "bad.png", "good.png"]
    run = subprocess.run([*command, "--out", "out"], capture_output=True, text=True)
    assert run.returncode == 1
    assert "bad.png is truncated, damaged" in run.stderr
    assert "Traceback" not in run.stderr
    assert run.stderr.splitlines()[-1].startswith("- bad.png")
    labels = nuseg.segment(model, image)
    assert labels.max() > 0
    assert np.array_equal(read_labels(tmp_path / "out/masks/good.tif"), labels)


def test_the_command_takes_regions_and_a_root(tmp_path, monkeypatch):
    model = Path(__file__).parents[1] / "training/stored/format1_unet"
    monkeypatch.chdir(tmp_path)
    Path("cases/A").mkdir(parents=True)
    Image.new("RGB", (200, 100), (230, 170, 205)).save("cases/A/HE.png")
    Path("left.geojson").write_text(shapely.to_geojson(shapely.box(0, 0, 100, 100)))
    options = "cases/A/HE.png --root cases --regions left.geojson --mpp 0.5 --out out"
    run = CliRunner().invoke(app, ["predict", str(model), *options.split()])
    assert "0 nuclei, and warnings for 1 input." in run.stdout
    assert "A/HE,A,Region 1,,0.0025,0,0.0,0.0025," in Path("out/regions.csv").read_text()
