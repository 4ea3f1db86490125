"""A data set's splits as a sheet for people. Each job works out the same ones for itself."""

from dataclasses import asdict
from pathlib import Path

from nuseg.data.sets.prepared import open_prepared
from nuseg.data.sets.splits import patient_of, split
from nuseg.errors import NusegError
from nuseg.support.atomic import write_text
from nuseg.support.spreadsheet import as_text, csv_text


def write_split_record(
    data: Path, out: Path, repeats: int, scheme: str = "patient", overwrite: bool = False
) -> None:
    """The first n training images in `labelling_order` are the labelled subset of that size."""
    if out.exists() and not overwrite:
        raise NusegError(f"{out} exists. Choose another file, or add --overwrite to replace it.")
    dataset = open_prepared(data)
    patients = {sample.name: patient_of(sample) for sample in dataset.samples}
    rows: list[list[object]] = [["repeat", "image", "patient", "role", "labelling_order"]]
    for repeat in range(repeats):
        for role, images in asdict(split(dataset, repeat, scheme)).items():
            for place, image in enumerate(images, start=1):
                order = place if role == "train" else ""
                rows.append([repeat, as_text(image), as_text(patients[image]), role, order])
    write_text(out, csv_text(rows))
