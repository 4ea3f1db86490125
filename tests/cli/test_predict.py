import subprocess
import sys

import numpy as np
from PIL import Image

import nuseg
from nuseg.data.labels.reading import read_labels
from nuseg.data.pixels.images import read_image
from nuseg.data.sets.opening import open_dataset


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
    labels = nuseg.segment(model, image)
    assert labels.max() > 0
    assert np.array_equal(read_labels(tmp_path / "out/masks/good.tif"), labels)
