"""MoNuSeg: the challenge's 30 training and 14 test images, each of another TCGA patient."""

from collections.abc import Iterator
from pathlib import Path

from nuseg.data.samples import Sample
from nuseg.data.sets.downloads import github
from nuseg.data.sets.public import PublicSet


def samples(files: list[Path]) -> Iterator[Sample]:
    masks = {file.stem: file for file in files if file.suffix == ".xml"}
    masks |= {file.stem.split("_")[1]: file for file in files if file.suffix == ".png"}
    for file in files:
        if file.suffix == ".tif":
            yield Sample(file.stem, file, masks[file.stem], patient=file.stem[:12])


DATA_SET = PublicSet(
    citation="Kumar et al., IEEE TMI 36(7), 2017, and 39(5), 2020",
    licence="CC BY-NC-SA 4.0",
    mpp=0.25,
    mask_kind="instances",
    manifest=Path(__file__).with_suffix(".sha256"),
    # The official archive has grown since the challenge, so copies of the first one are pinned.
    sources=(
        github(
            "weizhenFrank/WeakNucleiSeg",
            "d66ef689be7adfa7cc9054bad071ab11bdc45ee0",
            "data/MO/labels_instance",
            into="kumar_labels_instance",
        ),
        github(
            "ykrmm/monuseg", "93a696d5b608b963ff7083a059c93d5addbd985a", "datasets", only="MoNuSeg*"
        ),
    ),
    samples=samples,
)
