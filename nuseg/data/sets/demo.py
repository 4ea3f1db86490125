"""How a file in `builtin/` declares a data set that is drawn from a seed."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

import numpy as np
from PIL import Image

from nuseg.data.labels.reading import write_labels
from nuseg.data.samples import DataSet, Sample
from nuseg.data.sets import generated_tissue
from nuseg.data.sets.cache import cache_folder, filling_cache
from nuseg.data.sets.generated_tissue import Lab, draw_tissue
from nuseg.support.atomic import atomic_path

PATIENTS = 12
IMAGES_PER_PATIENT = 2
SIZE = 192
MPP = 0.25


@dataclass(frozen=True)
class GeneratedSet:
    """One lab's tissue. `number` gives each set its own random draws."""

    number: int
    lab: Lab

    def draw(self, seed: int = 0) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each image and its ids, patient by patient. Patients vary in stain and nucleus size."""
        lab = self.lab
        for patient in range(PATIENTS):
            rng = np.random.default_rng([seed, self.number, patient])
            haematoxylin = rng.uniform(0.88, 1.12) * rng.normal(1, 0.03, 3) * lab.haematoxylin
            own = replace(
                lab,
                haematoxylin=tuple(haematoxylin),
                eosin=tuple(rng.uniform(0.8, 1.2) * rng.normal(1, 0.05, 3) * lab.eosin),
                nucleus_radius=lab.nucleus_radius * rng.uniform(0.92, 1.08),
            )
            for _ in range(IMAGES_PER_PATIENT):
                yield draw_tissue(own, SIZE, rng)

    def open(self, name: str) -> DataSet:
        """The files in the cache, drawn on first use and whenever the lab or the code changes."""
        code = b"".join(Path(file).read_bytes() for file in (__file__, generated_tissue.__file__))
        version = hashlib.sha256(code + repr(self).encode()).hexdigest()[:8]
        folder = cache_folder() / f"{name}-{version}"
        patients = [f"{name[-1]}{number:02}" for number in range(1, PATIENTS + 1)]
        samples = tuple(
            Sample(stem, folder / f"{stem}.png", folder / f"{stem}_mask.tif", patient, mpp=MPP)
            for patient in patients
            for stem in (f"{patient}_{number + 1}" for number in range(IMAGES_PER_PATIENT))
        )
        files = [(sample.image, sample.mask) for sample in samples if sample.mask]
        if not _all_exist(files):
            with filling_cache(name):
                if not _all_exist(files):
                    self._write(files)
        return DataSet(name, samples, "CC0 1.0", generated=True)

    def _write(self, files: list[tuple[Path, Path]]) -> None:
        for (image_path, mask_path), (image, ids) in zip(files, self.draw(), strict=True):
            with atomic_path(image_path) as draft:
                Image.fromarray(image).save(draft, compress_level=1)
            write_labels(mask_path, ids)


def generate(name: str, seed: int = 0) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The images and ids of the generated set `name`, drawn in memory."""
    return import_module(f"nuseg.data.sets.builtin.{name}").DATA_SET.draw(seed)


def _all_exist(files: list[tuple[Path, Path]]) -> bool:
    return all(image.exists() and mask.exists() for image, mask in files)
