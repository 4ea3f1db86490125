"""Every key of config.yaml. `python -m nuseg.plan.fields` prints them as a JSON schema."""

import re
from dataclasses import MISSING, fields
from typing import Annotated, Any, Literal

import yaml
from pydantic import AfterValidator, BeforeValidator, Field, create_model

from nuseg.plan.documents import (
    OptionalText,
    Section,
    Text,
    Typed,
    as_list,
    as_mapping,
    as_values,
)
from nuseg.plan.machine import Request
from nuseg.specs.runs import DEFAULT_BACKBONE, Recipe


def _matching(pattern: str, remedy: str) -> Any:
    def check(text: str | None) -> str | None:
        if text is not None and not re.search(pattern.replace("$", r"\Z"), text):
            raise ValueError(remedy)
        return text

    return AfterValidator(check)


def _two_data_sets(pair: Any) -> Any:
    if not isinstance(pair, list | tuple) or len(pair) != 2 or pair[0] == pair[1]:
        raise ValueError("Write pairs of two different data sets, as in [[monuseg, tnbc]].")
    return list(pair)


def _some_method(methods: list[str] | None) -> list[str] | None:
    if methods == []:
        raise ValueError("Name at least one method, or give null for all of them.")
    return methods


def _with_the_default(backbones: dict[str, Any]) -> dict[str, Any]:
    if DEFAULT_BACKBONE not in backbones:
        raise ValueError(f"Name one of them '{DEFAULT_BACKBONE}', which every row uses by default.")
    return backbones


NO_BRACES = _matching(r"^[^{}]+$", "Name a folder, without braces.")
Name = Annotated[
    Text,
    _matching(r"^[A-Za-z0-9][A-Za-z0-9_]*$", "It names a folder, so use letters, digits and '_'."),
]
RecipeName = Annotated[
    Text,
    _matching(
        r"^(?!(data|encoders|logs|published|slides)$)[A-Za-z0-9][A-Za-z0-9_-]*$",
        "Name a recipe in letters, digits, '_' and '-', and not data, encoders, logs, published or "
        "slides, which are other folders of the results.",
    ),
]
TableName = Annotated[
    Text, _matching(r"^(leaderboard|table[0-9]+)$", "Name a table 'table' and a number.")
]
Count = Annotated[int, Field(ge=1), Typed]
UpToHundred = Annotated[int, Field(ge=1, le=100), Typed]
Pair = Annotated[list[Text], Field(min_length=2, max_length=2), BeforeValidator(_two_data_sets)]
Pairs = Annotated[list[Pair], Field(min_length=1)]
Values = Annotated[dict[Text, Any], BeforeValidator(as_values), BeforeValidator(as_mapping)]
Settings = Annotated[dict[Text, Values], BeforeValidator(as_mapping)]


class Resources(Section):
    threads: Count = Request.threads
    mem_mb: Count = Request.mem_mb
    runtime: Count = Request.runtime
    gpu: Annotated[int, Field(ge=0, le=1), Typed] = Request.gpu


class Slides(Section):
    model: OptionalText
    inputs: Annotated[list[Text], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]
    out: Annotated[OptionalText, NO_BRACES]
    mpp: Annotated[Annotated[float, Field(gt=0)] | None, Typed]
    resources: Resources


class Tuning(Section):
    trials: UpToHundred = Field(
        description="How many settings each method may try, its published ones included"
    )
    labelled_pct: UpToHundred = Field(
        description="The share of labelled target images in the trials of methods that need some"
    )


class Backbone(Section, extra="allow"):
    architecture: Text


class RowEntry(Section):
    method: Text = Field(description="Required")
    variant: Name = Field(
        "",
        description="The row's name in `scores.csv`; required with `settings`, `refine` or "
        "`trained_as`",
    )
    settings: Values = Field({}, description="Changes to the method for this row: an ablation")
    backbone: Text = Field("", description="One of the recipe's `backbones`")
    labelled_pct: Annotated[int, Field(ge=0, le=100), Typed] = Field(
        0, description="The share of labelled target images, for a method that uses them"
    )
    refine: Annotated[bool, Typed] = Field(
        True,
        description="`false` leaves out the method's test-time step, and shares the method's runs",
    )
    trained_as: Text = Field(
        "", description="A method to train on the labelled target in this one's place"
    )
    label: Text = Field("", description="The row's name in tables")


class _RecipePlan(Section):
    pairs: Pairs = Field(description="The directions of the tables, as `[[source, target], ...]`")
    leaderboard_pairs: Annotated[Pairs | None, Typed] = Field(
        None, description="The directions of the leaderboard; by default, `pairs`"
    )
    tuning_pairs: Annotated[Pairs | None, Typed] = Field(
        None, description="The directions of the trials; by default, `pairs`"
    )
    repeats: UpToHundred = Field(description="How many repeats each row has in each direction")
    backbones: Annotated[
        dict[Name, Annotated[Backbone, BeforeValidator(as_values)]],
        AfterValidator(_with_the_default),
    ] = Field(description="Networks by name. `unet` is every row's default")
    settings: Settings = Field({}, description="As the top-level key, for this recipe only")


# What a job is told of its recipe is described where jobs read it.
_SHARED: dict[str, Any] = {
    field.name: (
        Annotated[field.type, Field(**field.metadata), Typed],
        ... if field.default is MISSING else field.default,
    )
    for field in fields(Recipe)
    if field.name != "backbone"
}
RecipeEntry: Any = create_model("RecipeEntry", __base__=_RecipePlan, **_SHARED)


class ConfigFile(Section, title="nuseg's config.yaml"):
    recipe: Text = Field(description="`demo`, `fast`, `paper`, or one that you add under `recipes`")
    methods: Annotated[
        list[Text] | None, BeforeValidator(as_list), AfterValidator(_some_method)
    ] = Field(description="Run and tabulate only these; `null` is every method found")
    repeats: Annotated[UpToHundred | None, Typed] = Field(
        description="In place of the recipe's number of repeats"
    )
    steps: Annotated[Count | None, Typed] = Field(
        description="In place of the recipe's number of steps"
    )
    split: Literal["patient", "random"] = Field(
        description="`patient`, or `random` for the paper's 80/10/10 by image"
    )
    results: Annotated[Text, NO_BRACES] = Field(description="The folder for all outputs")
    datasets: dict[Name, OptionalText] = Field(description="Your own data sets, as `name: folder`")
    settings: Settings = Field(
        description="Changes to a method's settings, as `method: {setting: value}`"
    )
    labelled_pcts: Annotated[list[UpToHundred], BeforeValidator(as_list)] = Field(
        description="The shares of labelled target images in Table 2"
    )
    tuning: Tuning = Field(description="The budget of the target `tune`")
    resources: dict[Text, Annotated[Resources, BeforeValidator(as_mapping)]] = Field(
        description="What a training asks for, by recipe"
    )
    slides: Slides = Field(description="The model, inputs and output folder of the target `slides`")
    recipes: dict[RecipeName, RecipeEntry] = Field(description="The recipes, by name")
    tables: dict[TableName, list[RowEntry]] = Field(description="The rows of each table")


def schema_text() -> str:
    """For editors. It gives types and limits; `load_config` also checks names."""
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    text = yaml.safe_dump(schema | ConfigFile.model_json_schema(), sort_keys=False, width=100)
    return f"# Written by `python -m nuseg.plan.fields`.\n{text}"


if __name__ == "__main__":
    print(schema_text(), end="")
