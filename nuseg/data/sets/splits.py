"""Which images train, validate and test in each repeat."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import zip_longest

from nuseg.data.samples import DataSet, Role, Sample
from nuseg.errors import NusegError

FOLDS = 3
VALIDATION_SHARE = 0.15
RANDOM_HELD_OUT_SHARE = 0.1
# Every snapshot of every run is validated, so more would cost as much as the training.
MOST_VALIDATION_IMAGES = 25


@dataclass(frozen=True)
class Split:
    """Image names by role. The start of `train`, or of `validation`, is spread over patients."""

    train: tuple[str, ...]
    validation: tuple[str, ...]
    test: tuple[str, ...]

    def labelled(self, percent: int) -> tuple[str, ...]:
        count = max(1, _nearest(len(self.train) * percent / 100)) if percent else 0
        return self.train[:count]

    @property
    def scored_validation(self) -> tuple[str, ...]:
        return self.validation[:MOST_VALIDATION_IMAGES]


def split(dataset: DataSet, repeat: int, scheme: str = "patient") -> Split:
    """A target's split in one repeat, by `patient` or `random`. A sheet's own split wins."""
    if _has_own_split(dataset):
        roles = _by_sheet(dataset)
    elif scheme == "random":
        roles = _by_image(dataset, repeat)
    else:
        roles = _by_patient(dataset, repeat)

    members: dict[str, list[Sample]] = {"train": [], "validation": [], "test": []}
    for sample in dataset.samples:
        members[roles[sample.name]].append(sample)
    for role, samples in members.items():
        if not samples:
            raise NusegError(
                f"Data set '{dataset.name}' has no {role} image. Add images, "
                "or give each role at least one in the sample sheet's split column."
            )
    return Split(
        train=_patients_in_turn(members["train"], f"labels {repeat}"),
        validation=_patients_in_turn(members["validation"], "validation"),
        test=tuple(sample.name for sample in members["test"]),
    )


def source_split(dataset: DataSet, scheme: str = "patient") -> Split:
    """A source's split in every repeat: all but validation trains, unless a sheet calls it test."""
    first = split(dataset, 0, scheme)
    train = first.train if _has_own_split(dataset) else first.train + first.test
    return replace(first, train=train, test=())


def patient_of(sample: Sample) -> str:
    """Where the patient is unknown, the image counts as one."""
    return sample.patient or sample.name


def _has_own_split(dataset: DataSet) -> bool:
    return any(sample.split for sample in dataset.samples)


def _by_sheet(dataset: DataSet) -> dict[str, Role]:
    roles = {sample.name: sample.split for sample in dataset.samples if sample.split}
    if missing := [sample.name for sample in dataset.samples if not sample.split]:
        raise NusegError(
            f"Data set '{dataset.name}' gives a split for some images but not for "
            f"{', '.join(missing)}. Fill in the sheet's split column, or remove it."
        )
    training = [sample for sample in dataset.samples if sample.split == "train"]
    patients = {patient_of(sample) for sample in training}
    if "validation" not in roles.values() and len(patients) > 1:
        held_out = _validation_patients(patients)
        roles |= {s.name: "validation" for s in training if patient_of(s) in held_out}
    return roles


def _by_image(dataset: DataSet, repeat: int) -> dict[str, Role]:
    names = _shuffled((sample.name for sample in dataset.samples), "random 0")
    held_out = max(1, _nearest(len(names) * RANDOM_HELD_OUT_SHARE))
    roles: dict[str, Role] = dict.fromkeys(names, "train")
    roles.update(dict.fromkeys(names[:held_out], "validation"))
    roles.update(dict.fromkeys(_shuffled(names[held_out:], f"random {repeat}")[:held_out], "test"))
    return roles


def _by_patient(dataset: DataSet, repeat: int) -> dict[str, Role]:
    patients = {patient_of(sample) for sample in dataset.samples}
    if len(patients) <= FOLDS:
        raise NusegError(
            f"Data set '{dataset.name}' has {len(patients)} patients, and a split by patient needs "
            f"{FOLDS + 1}. Add patients, give the sheet a split column, or set 'split: random'."
        )
    held_out = _validation_patients(patients)
    partition, fold = divmod(repeat, FOLDS)
    order = _shuffled(patients - held_out, f"partition {partition}" if partition else "patients")
    roles: dict[str, Role] = dict.fromkeys(patients, "train")
    roles.update(dict.fromkeys(held_out, "validation"))
    roles.update(dict.fromkeys(order[fold::FOLDS], "test"))
    return {sample.name: roles[patient_of(sample)] for sample in dataset.samples}


def _validation_patients(patients: set[str]) -> set[str]:
    count = max(1, _nearest(len(patients) * VALIDATION_SHARE))
    return set(_shuffled(patients, "patients")[:count])


def _patients_in_turn(samples: list[Sample], salt: str) -> tuple[str, ...]:
    """One image of each patient in turn, as a lab with little time would label."""
    names: dict[str, list[str]] = {}
    for sample in samples:
        names.setdefault(patient_of(sample), []).append(sample.name)
    turns = zip_longest(*(_shuffled(names[patient], salt) for patient in _shuffled(names, salt)))
    return tuple(name for turn in turns for name in turn if name is not None)


def _shuffled(names: Iterable[str], salt: str) -> list[str]:
    """Ordered by hash, which no release of a random number library can change."""
    return sorted(names, key=lambda name: hashlib.sha256(f"{salt}/{name}".encode()).digest())


def _nearest(value: float) -> int:
    return math.floor(value + 0.5)
