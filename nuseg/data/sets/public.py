"""TNBC and MoNuSeg: their files, patients and licences."""

import csv
from pathlib import Path

from nuseg.data.samples import DataSet, Sample
from nuseg.data.sets.downloads import Download, RemoteFile, obtain

MPP = 0.25
_MANIFEST = Path(__file__).with_name("manifest.tsv")
_TNBC_ARCHIVE = RemoteFile(
    "tnbc/TNBC_NucleiSegmentation.zip",
    "da708c3a988f4ad4b9bbb9283b387faf703f0bc0e5e689927306bd27ea13a57f",
    ("https://zenodo.org/records/1175282/files/TNBC_NucleiSegmentation.zip",),
)
_TNBC_SECOND_MIRROR = (
    "https://raw.githubusercontent.com/antifen/Nuclei-Segmentation/"
    "fae0405c724ca4621fbfb5d88d324b48eb58d640/dataset/TNBC/"
)


def tnbc() -> DataSet:
    """Naylor, Laé, Reyal and Walter, IEEE TMI 38(2), 2019."""
    paths = _obtained(download_of("tnbc"))
    masks = {path.stem: path for path in paths if path.parent.name.startswith("GT_")}
    samples = (
        Sample(path.stem, path, masks[path.stem], patient=path.stem.split("_")[0], mpp=MPP)
        for path in paths
        if path.parent.name.startswith("Slide_")
    )
    return DataSet("tnbc", tuple(samples), "CC BY 4.0")


def monuseg() -> DataSet:
    """Kumar et al., IEEE TMI 36(7), 2017, and 39(5), 2020. Each image is another patient's."""
    paths = _obtained(download_of("monuseg"))
    masks = {path.stem: path for path in paths if path.suffix == ".xml"}
    masks |= {path.stem.split("_")[1]: path for path in paths if path.suffix == ".png"}
    samples = (
        Sample(path.stem, path, masks[path.stem], patient=path.stem[:12], mpp=MPP)
        for path in paths
        if path.suffix == ".tif"
    )
    return DataSet("monuseg", tuple(samples), "CC BY-NC-SA 4.0")


def download_of(name: str) -> Download:
    with _MANIFEST.open(newline="") as manifest:
        rows = list(csv.DictReader(manifest, delimiter="\t"))
    files = []
    for row in rows:
        folder, _, *inner = row["path"].split("/")
        if folder == name:
            second = [_TNBC_SECOND_MIRROR + "/".join(inner)] if name == "tnbc" else []
            files.append(RemoteFile(row["path"], row["sha256"], (row["url"], *second)))
    return Download(name, tuple(files), _TNBC_ARCHIVE if name == "tnbc" else None)


def _obtained(download: Download) -> list[Path]:
    cache = obtain(download)
    return sorted((cache / file.path for file in download.files), key=lambda path: path.stem)
