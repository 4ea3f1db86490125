"""YAML as people write it, and its check against a model in words that they can act on."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BaseModel, BeforeValidator, ValidationError, model_validator

from nuseg.errors import NusegError, unknown_name

_MAPPING = "a mapping of `key: value` lines"
_WANTED = {
    "bool_type": "true or false",
    "dict_type": _MAPPING,
    "finite_number": "a number such as 0.001",
    "float_type": "a number such as 0.001",
    "int_type": "a whole number",
    "list_type": "a list such as [a, b]",
    "model_type": _MAPPING,
    "string_type": "text",
    "too_short": "at least one item",
}
_LIMITS = {
    "greater_than": "is not above",
    "greater_than_equal": "is less than the minimum of",
    "less_than_equal": "is greater than the maximum of",
}


class _Loader(yaml.SafeLoader):
    """Refuses a key given twice, where PyYAML would silently keep the second."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        lines: dict[str, int] = {}
        for key, _ in node.value:
            if str(key.value) in lines:
                problem = f"'{key.value}' is already given on line {lines[str(key.value)]}"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            lines[str(key.value)] = key.start_mark.line + 1
        return node


# YAML 1.1 takes 1e-4 for text, since it has no decimal point.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), "-+.0123456789"
)


def read_yaml(file: Path) -> dict[str, Any]:
    try:
        document = yaml.load(file.read_bytes(), _Loader)
    except OSError as error:
        raise NusegError(f"Cannot read {file}: {error.strerror}.") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise NusegError(
            f"{file}, line {line}: {error.problem}. Give each key once, use plain spaces only, "
            "and put text that holds ':' or '\\' in single quotes."
        ) from error
    except yaml.YAMLError as error:
        raise NusegError(f"{file} is not UTF-8 text. Save it as UTF-8.") from error
    if not isinstance(document, dict | None):
        raise NusegError(f"{file} must hold `key: value` lines, with a space after each colon.")
    return document or {}


def read_value(text: str) -> Any:
    """What `text` would be after a colon in a file, or the text itself if that is nothing."""
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError, ValueError:
        return text


def as_values(value: Any) -> Any:
    """With numbers, true, false and null in place of text that spells them.

    Snakemake's --config gives every nested value as text, and people quote numbers.
    """
    if isinstance(value, dict):
        return {key: as_values(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(as_values, value))
    if not isinstance(value, str) or _is_null(value):
        return None if _is_null(value) else value
    read = read_value(value)
    return read if isinstance(read, bool | int | float) else value


def as_list(value: Any) -> Any:
    """People write one item, or several with commas, for a list."""
    if _is_null(value) or isinstance(value, list | dict):
        return None if _is_null(value) else value
    return value.replace(",", " ").split() if isinstance(value, str) else [value]


def as_mapping(value: Any) -> Any:
    return {} if value is None else value


def _is_null(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in ("", "null"))


def _typed(value: Any) -> Any:
    value = value if isinstance(value, list) else as_values(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


Typed = BeforeValidator(_typed)
Text = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
OptionalText = Annotated[Text | None, BeforeValidator(lambda v: None if _is_null(v) else v)]


class _UnknownKeys(ValueError):
    """Its arguments are the unknown keys and the known ones."""


class Section(BaseModel, extra="forbid", strict=True, allow_inf_nan=False):
    """A mapping with fixed keys. Strict, since pydantic would otherwise take `true` for 1."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        closed = isinstance(given, dict) and cls.model_config["extra"] == "forbid"
        if closed and (unknown := [key for key in given if key not in cls.model_fields]):
            raise _UnknownKeys(unknown, list(cls.model_fields))
        return given


def validated(model: type[Section], document: dict[str, Any], origin: str) -> dict[str, Any]:
    """`document` in the model's types, or an error that names its problems and their `origin`."""
    try:
        return model.model_validate(document).model_dump(exclude_unset=True)
    except ValidationError as invalid:
        errors = invalid.errors()
    problems = [text for error in errors for text in _explained(error, errors)]
    raise NusegError("\n".join(f"{origin}: {text}" for text in dict.fromkeys(problems)))


def _explained(error: Mapping[str, Any], errors: list[Any]) -> Iterator[str]:
    kind, path, value, facts = error["type"], error["loc"], error["input"], error.get("ctx", {})
    place = _place(path[:-2] if path[-1:] == ("[key]",) else path)
    under = f" (under {place})" if place else ""
    if isinstance(cause := facts.get("error"), _UnknownKeys):
        yield from (str(unknown_name(f"key{under}", key, cause.args[1])) for key in cause.args[0])
    elif cause:
        yield f"{value!r}{under} is not allowed. {cause}"
    elif kind == "missing":
        keys = [e["loc"][-1] for e in errors if e["type"] == kind and e["loc"][:-1] == path[:-1]]
        yield f"{_place(path[:-1]) or 'The file'} lacks {', '.join(keys)}. Add each."
    elif kind == "literal_error":
        yield str(unknown_name(place, value, re.findall("'(.*?)'", facts["expected"])))
    elif kind in _LIMITS:
        yield f"{place}: {value} {_LIMITS[kind]} {next(iter(facts.values())):g}."
    elif kind in _WANTED:
        yield f"{place} is {'empty' if value is None else repr(value)}. Give {_WANTED[kind]}."
    else:
        yield f"{place}: {error['msg']}."


def _place(path: tuple[int | str, ...]) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    return "".join(parts).removeprefix(".")
