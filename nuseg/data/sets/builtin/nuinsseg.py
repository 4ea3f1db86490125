"""NuInsSeg: 665 images of 31 human and mouse organs."""

from collections.abc import Iterator
from pathlib import Path

from nuseg.data.samples import Sample
from nuseg.data.sets.downloads import Source, github
from nuseg.data.sets.public import PublicSet


def samples(files: list[Path]) -> Iterator[Sample]:
    """No patients are known, so an organ counts as one."""
    masks = {file.stem: file for file in files if file.suffix == ".tif"}
    for file in files:
        if file.suffix == ".png":
            yield Sample(file.stem, file, masks[file.stem], patient=file.parents[1].name)


DATA_SET = PublicSet(
    citation="Mahbod et al., Scientific Data 11:295, 2024",
    licence="CC BY 4.0",
    mpp=None,
    mask_kind="instances",
    manifest=Path(__file__).with_suffix(".sha256"),
    sources=(
        Source("https://zenodo.org/records/10518968/files/NuInsSeg.zip"),
        github("chandana-koganti14/NuInseg", "6a78bfca0a2409a6eb1946b2e6011040e71ed4ad", "dataset"),
    ),
    samples=samples,
)
