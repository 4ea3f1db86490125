"""TNBC: triple-negative breast cancer, 50 images of 11 patients."""

from collections.abc import Iterator
from pathlib import Path

from nuseg.data.samples import Sample
from nuseg.data.sets.downloads import Source, github
from nuseg.data.sets.public import PublicSet


def samples(files: list[Path]) -> Iterator[Sample]:
    masks = {file.stem: file for file in files if file.parent.name.startswith("GT_")}
    for file in files:
        if file.parent.name.startswith("Slide_"):
            yield Sample(file.stem, file, masks[file.stem], patient=file.stem.split("_")[0])


DATA_SET = PublicSet(
    citation="Naylor, Laé, Reyal and Walter, IEEE TMI 38(2), 2019",
    licence="CC BY 4.0",
    mpp=0.25,
    mask_kind="binary",
    manifest=Path(__file__).with_suffix(".sha256"),
    sources=(
        Source("https://zenodo.org/records/1175282/files/TNBC_NucleiSegmentation.zip"),
        github(
            "ginchu/breast-cancer-image-segmentation", "9ac611d340140439a6b271bd3c6ab57e9f78cc70"
        ),
        github(
            "antifen/Nuclei-Segmentation",
            "fae0405c724ca4621fbfb5d88d324b48eb58d640",
            "dataset/TNBC",
        ),
    ),
    samples=samples,
)
