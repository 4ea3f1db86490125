"""How the ready-made model `general` is trained, from freely licensed data alone."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

from nuseg.commands import model_destination as destination
from nuseg.data.histology import USUAL_MPP
from nuseg.data.sets.opening import open_dataset, with_pixel_size
from nuseg.models.devices import training_device
from nuseg.models.folder import save_model
from nuseg.plan.config import load_config
from nuseg.plan.grid import training_for
from nuseg.specs.catalogue import find_method
from nuseg.support.atomic import write_text
from nuseg.training.trained import train_model

# Each set's weight among the crops, and the pixel size that it is taken to have. NuInsSeg states
# none, and at this one its nuclei are as wide as those of a 40x scan.
SOURCES = {"nuinsseg": (0.58, 0.14), "tnbc": (0.3, 0.25), "dsb": (0.12, 0.25)}
METHOD = "source_instances"
# It must serve any lab, and trains for long enough to see through strong changes.
SETTINGS = {
    "stain_strength": 0.3,
    "zoom_strength": 0.4,
    "light_strength": 0.4,
    "enlarged_share": 0.06,
    "grey_share": 0.05,
    "most_blur": 1.4,
    "miss_weight": 1.0,
}
# In place of those of the recipe `fast`.
RECIPE = {
    "steps": 24_000,
    "learning_rate": 0.006,
    "encoder_share": 0.1,
    "averaged_share": 0.3,
    "exposure": 1.0,
}


def train_general(out: Path, steps: int | None = None, overwrite: bool = False) -> None:
    """Write the model to the folder `out`. A stopped call resumes when it is repeated."""
    out = out.resolve()
    destination.require_free(out, overwrite)
    config = load_config({"recipe": "fast"}, for_training=True)
    training = training_for(config, find_method(METHOD), 0, SETTINGS)
    changes = RECIPE | {"snapshots": 1} | ({"steps": steps} if steps else {})
    training = replace(training, recipe=replace(training.recipe, **changes))  # type: ignore[arg-type]
    sources = [with_pixel_size(open_dataset(name), mpp) for name, (_, mpp) in SOURCES.items()]
    shares, work = [share for share, _ in SOURCES.values()], destination.work_folder(out)

    with training_device() as device:
        trained = train_model(
            training, sources, None, work, device, shares=shares, mpp=USUAL_MPP, title="general"
        )
    draft = work / "model"
    shutil.rmtree(draft, ignore_errors=True)
    data = {"sources": [{"name": source.name, "licence": source.licence} for source in sources]}
    save_model(draft, trained.model(), training, data)
    write_text(
        draft / destination.PROVENANCE_FILE, json.dumps(trained.provenance(), indent=2) + "\n"
    )
    destination.publish(draft, out, overwrite)
