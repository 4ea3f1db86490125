"""model.json: what a model is and where it came from, in this format and the earlier one."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, ValidationError

from nuseg.data.pixels.appearance import Appearance
from nuseg.data.pixels.images import BELIEVABLE_MPP
from nuseg.errors import NusegError
from nuseg.models.staining import StainRange, Triple

FORMAT_VERSION = 2
DESCRIPTION_FILE = "model.json"
COPY_AGAIN = "Copy the whole model folder again."


class Normalisation(BaseModel):
    """Of red, green and blue from 0 to 1."""

    model_config = ConfigDict(allow_inf_nan=False)

    mean: Triple
    deviation: tuple[PositiveFloat, PositiveFloat, PositiveFloat]


class Description(BaseModel):
    format_version: Literal[2] = 2
    network: dict[str, Any]
    head: str
    normalisation: Normalisation
    mpp: Annotated[float, Field(ge=BELIEVABLE_MPP[0], le=BELIEVABLE_MPP[1])] | None
    appearances: tuple[Appearance, ...]
    stains: StainRange | None = None
    method: str
    settings: dict[str, Any]
    # Otherwise the model is the segmenter alone, and opens without the method's file.
    method_predicts: bool
    auxiliary_width: int
    steps: int
    seed: int
    data: dict[str, Any]  # what it was trained on, and under which licences
    weights_sha256: str | None  # None only for format 1


def parse_description(content: bytes, file: Path) -> Description:
    try:
        fields = json.loads(content)
        if fields["format_version"] > FORMAT_VERSION:
            raise NusegError(f"{file} was written by a newer nuseg. Upgrade nuseg to open it.")
        if fields["format_version"] == 1:
            fields = _from_format_1(fields)
        return Description.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg'].lower()}"
        raise NusegError(f"{file} is damaged ({cause}). {COPY_AGAIN}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise NusegError(f"{file} is damaged ({error!r}). {COPY_AGAIN}") from error


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    settings = {name: value for name, value in fields["settings"].items() if name != "learns_cores"}
    return fields | {
        "format_version": FORMAT_VERSION,
        "head": "cores" if "core" in fields["outputs"] else "binary",
        "settings": settings,
        "appearances": _likely_appearances(fields),
        "weights_sha256": None,
    }


def _likely_appearances(fields: dict[str, Any]) -> list[Appearance]:
    """Format 1 did not record them, so whatever it may have learned has to be allowed."""
    if sum(fields["normalisation"]["mean"]) < 1:
        return [Appearance.FLUORESCENCE]
    source = fields["data"].get("source", {}).get("name")
    if source in ("tnbc", "monuseg", "kirc", "demo_a", "demo_b"):
        return [Appearance.H_AND_E]
    return [Appearance.H_AND_E, Appearance.DAB, Appearance.GREY]
