import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def _own_cache(shared_cache, monkeypatch):
    monkeypatch.setenv("NUSEG_CACHE", str(shared_cache))


@pytest.fixture
def mirror():
    if not os.environ.get("NUSEG_DATA_MIRROR"):
        pytest.skip("needs the real data: set NUSEG_DATA_MIRROR")
    return Path(os.environ["NUSEG_DATA_MIRROR"])


@pytest.fixture
def make_folder(tmp_path):
    """Writes the named files: noise under images/, and two square nuclei under masks/."""

    def make(*files, sheet=None):
        root = tmp_path / "lab"
        root.mkdir(exist_ok=True)
        for seed, name in enumerate(files):
            if "mask" in name.lower():
                pixels = np.zeros((40, 48), np.uint8)
                pixels[4:12, 4:12] = pixels[20:28, 30:38] = 255
            else:
                pixels = np.random.default_rng(seed).integers(0, 256, (40, 48, 3), np.uint8)
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(root / name)
        if sheet is not None:
            (root / "samples.csv").write_text(sheet, encoding="utf-8", newline="")
        return root

    return make
