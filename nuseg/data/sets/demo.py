"""Two generated domains that differ as labs do: in stain, contrast, focus and nucleus size."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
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
LABS = {
    # Fresh stain and a sharp scanner: deep violet nuclei in bright pink stroma.
    "demo_a": Lab(
        haematoxylin=(1.05, 1.30, 0.55),
        eosin=(0.10, 0.72, 0.30),
        glass=(246, 244, 247),
        cytoplasm_haematoxylin=0.17,
        nucleus_radius=8.0,
        blur=0.6,
        noise=2.0,
    ),
    # Tired haematoxylin that also tints the cytoplasm, a warm lamp and softer focus.
    "demo_b": Lab(
        haematoxylin=(0.50, 0.63, 0.36),
        eosin=(0.10, 0.40, 0.26),
        glass=(240, 234, 230),
        cytoplasm_haematoxylin=0.23,
        nucleus_radius=9.8,
        blur=1.1,
        noise=3.0,
    ),
}


def generate(name: str, seed: int = 0) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each image and its ids, patient by patient. Patients vary in stain and nucleus size."""
    lab = LABS[name]
    for patient in range(PATIENTS):
        rng = np.random.default_rng([seed, list(LABS).index(name), patient])
        own = replace(
            lab,
            haematoxylin=tuple(rng.uniform(0.88, 1.12) * rng.normal(1, 0.03, 3) * lab.haematoxylin),
            eosin=tuple(rng.uniform(0.8, 1.2) * rng.normal(1, 0.05, 3) * lab.eosin),
            nucleus_radius=lab.nucleus_radius * rng.uniform(0.92, 1.08),
        )
        for _ in range(IMAGES_PER_PATIENT):
            yield draw_tissue(own, SIZE, rng)


def demo(name: str) -> DataSet:
    """The domain's files in the cache, drawn on first use and whenever the drawing code changes."""
    code = b"".join(Path(file).read_bytes() for file in (__file__, generated_tissue.__file__))
    folder = cache_folder() / f"{name}-{hashlib.sha256(code).hexdigest()[:8]}"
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
                for (image_path, mask_path), (image, ids) in zip(
                    files, generate(name), strict=True
                ):
                    with atomic_path(image_path) as draft:
                        Image.fromarray(image).save(draft, compress_level=1)
                    write_labels(mask_path, ids)
    return DataSet(name, samples, "CC0 1.0", generated=True)


def _all_exist(files: list[tuple[Path, Path]]) -> bool:
    return all(image.exists() and mask.exists() for image, mask in files)
