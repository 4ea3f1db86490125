"""Steps that only the workflow's rules run, as `python -m nuseg.cli.steps`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from nuseg.cli.main import main
from nuseg.specs.layout import Layout
from nuseg.specs.runs import Run
from nuseg.support.atomic import write_text

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def download_encoder(name: str, receipt: Path) -> None:
    """Put an encoder's weights in the Hugging Face cache, and their path in `receipt`."""
    from nuseg.networks.encoders import encoder_weights

    write_text(receipt, f"{encoder_weights(name)}\n")


@app.command()
def hand_over(spec: str, root: Path, task: Path) -> None:
    """Write the folder that an outside program works from."""
    from nuseg.runs import outside

    outside.hand_over(Run.from_json(spec), Layout(root), task)


@app.command()
def collect(spec: str, root: Path, masks: Path) -> None:
    """File an outside program's masks as its run's predictions."""
    from nuseg.runs import outside

    outside.collect(Run.from_json(spec), Layout(root), masks)


@app.command()
def choose_settings(config_json: str) -> None:
    """Tabulate the finished trials, and choose each method's settings."""
    from nuseg.plan.config import load_config
    from nuseg.plan.grid import Grid
    from nuseg.runs.choices import write_choices

    write_choices(Grid(load_config(json.loads(config_json))))


@app.command()
def train_general(out: Path, steps: int | None = None) -> None:
    """Train the ready-made model anew."""
    from nuseg.commands import ready_made

    ready_made.train_general(out, steps)


@app.command()
def list_slides(
    listing: Path,
    inputs: list[Path],
    out: Annotated[Path, typer.Option()],
    mpp: float | None = None,
) -> None:
    """List the images and slides that `nuseg predict` would find in `inputs`."""
    from nuseg.inference.inputs import find_inputs
    from nuseg.plan.slide_jobs import write_listing

    write_listing((sample.image for sample in find_inputs(inputs, out, mpp)), listing)


if __name__ == "__main__":
    main(app)
