"""Run folders with simulated scores, laid out as the workflow leaves them."""

import json
import shutil
import zlib
from dataclasses import asdict

import numpy as np
import pytest
from PIL import Image

from nuseg.data.preparation import prepare
from nuseg.data.sets.prepared import open_prepared
from nuseg.data.sets.splits import patient_of, split
from nuseg.plan.config import load_config
from nuseg.plan.grid import Grid
from nuseg.reporting.collection import collect
from nuseg.scoring.metrics import METRICS
from nuseg.specs.runs import SELECTIONS

SIDE = 24
IMAGES_PER_PATIENT = (2, 1, 3, 1, 2, 1, 1, 2, 1, 1, 2)
RULE_GAINS = {"last": 0, "source_val": 0.005, "oracle": 0.02}


def draws(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def checksum(grid, dataset):
    return json.loads((grid.layout.dataset(dataset) / "dataset.json").read_text())["checksum"]


def measures(iou):
    overlaps = [iou, 2 * iou / (1 + iou), 90 - 80 * iou, 30 - 25 * iou, iou**1.1, iou**2]
    return [*overlaps, iou + 0.1, iou - 0.1, iou - 0.02, round(150 * iou), 100]


def write_run(grid, run, datasets, truth, noise, seed):
    """`truth` is the IoU of each training by name, with or without its direction."""
    folder = grid.layout.run(run)
    folder.trained.mkdir(parents=True, exist_ok=True)
    rng = draws(seed, run.name)
    direction, name, _ = run.name.split("/")
    level = truth.get(f"{direction}/{name}", truth.get(name, 0.55)) + rng.normal(0, noise)
    roles = {folder.scores: "test", folder.validation_scores: "validation"}
    for path, role in roles.items():
        lines = [",".join(["readout", "selection", "image", "patient", *METRICS])]
        for readout in run.readouts:
            dataset = datasets[readout.dataset]
            scored = getattr(split(dataset, run.repeat, run.split), role)
            for sample in (sample for sample in dataset.samples if sample.name in scored):
                ease = draws(patient_of(sample)).normal(0, 0.04) + rng.normal(0, noise)
                for selection in SELECTIONS if role == "test" else ["last"]:
                    iou = level + ease + RULE_GAINS[selection]
                    names = [readout.name, selection, sample.name, patient_of(sample)]
                    lines.append(",".join([*names, *(f"{m:.6f}" for m in measures(iou))]))
        path.write_text("\n".join(lines) + "\n")
    losses = "".join(f"{step},{1 / step},{-0.001 * step},5\n" for step in range(1, 51))
    folder.history.write_text(f"step,seg,cluster,watch_norm\n{losses}")
    checks = "".join(f"{s},{name},{level - 2 / s}\n" for s in (25, 50) for name in run.datasets)
    folder.validation.write_text(f"step,dataset,iou\n{checks}")
    provenance = {
        "run": asdict(run),
        "commit": "0123abc",
        "packages": {"torch": "2.0", "numpy": "2.1"},
        "data": {name: checksum(grid, name) for name in run.datasets},
        "hardware": {"cpu": "Test CPU", "gpu": None, "threads": 1, "precision": "fp32"},
        "train_seconds": round(rng.uniform(30, 90), 2),
        "total_seconds": 100.0,
        "peak_memory_mb": 500,
        "finished": "2020-01-01T00:00:00+00:00",
    }
    folder.provenance.write_text(json.dumps(provenance))


def write_runs(grid, truth=None, noise=0.004, seed=0, table=None):
    names = {name for pair in grid.directions() for name in pair}
    datasets = {name: open_prepared(grid.layout.dataset(name)) for name in names}
    for run in grid.runs(table).values():
        write_run(grid, run, datasets, truth or {}, noise, seed)


@pytest.fixture(scope="session")
def prepared(tmp_path_factory):
    """Tiny stand-ins under the real names. `kirc` has no patients, and `demo_*` are generated."""
    root = tmp_path_factory.mktemp("prepared")
    for name in ("monuseg", "tnbc", "nuinsseg", "kirc", "demo_a", "demo_b"):
        source = root / "sources" / name
        sheet = ["image,patient"]
        for kind in ("images", "masks"):
            (source / kind).mkdir(parents=True)
        for patient, count in enumerate(IMAGES_PER_PATIENT):
            for index in range(count):
                file = f"{patient:02}_{index}.png"
                mask = np.zeros((SIDE, SIDE), np.uint8)
                mask[4:12, 4 + index : 12 + index] = 255
                pixels = draws(name, file).integers(90, 220, (SIDE, SIDE, 3), dtype=np.uint8)
                Image.fromarray(mask).save(source / "masks" / file)
                Image.fromarray(pixels).save(source / "images" / file)
                sheet.append(f"images/{file},{patient:02}")
        if name != "kirc":
            (source / "samples.csv").write_text("\n".join(sheet) + "\n")
        prepare(str(source), root / "data" / name, name)
        index = root / "data" / name / "dataset.json"
        generated = {"generated": name.startswith("demo")}
        index.write_text(json.dumps(json.loads(index.read_text()) | generated))
    return root / "data"


@pytest.fixture(scope="session")
def simulate(prepared, tmp_path_factory):
    """Gives a grid whose runs, or one table's, are finished. Other keywords change the config."""

    def finished_grid(truth=None, noise=0.004, seed=0, table=None, **config):
        results = tmp_path_factory.mktemp("results")
        shutil.copytree(prepared, results / "data")
        grid = Grid(load_config({"recipe": "fast", "results": str(results), **config}))
        write_runs(grid, truth, noise, seed, table)
        return grid

    return finished_grid


@pytest.fixture(scope="session")
def whole_grid(simulate):
    """Every row, with some plain differences. Shared, so tests must leave it as it is."""
    truth = {"source_only": 0.35, "nuseg_uda": 0.72, "stain_teacher": 0.90, "mani": 0.90}
    truth |= {"nuseg_uda.unetpp": 0.72, "target_trained": 0.80, "target_trained.jitter": 0.85}
    truth |= {f"nuseg_ssda.{percent}pct": 0.62 + percent / 250 for percent in (10, 25, 50, 75)}
    return simulate(truth, noise=0.002)


@pytest.fixture(scope="session")
def whole_study(whole_grid):
    return collect(whole_grid, whole_grid.tables)
