"""YAML as people write it, and its check against a JSON schema in words they can act on."""

import re
from pathlib import Path
from typing import Any

import yaml
from jsonschema import Draft202012Validator, ValidationError

from nuseg.errors import NusegError, unknown_name

Schema = dict[str, Any]

_TYPE_WORDS = {
    "array": "a list such as [a, b]",
    "boolean": "true or false",
    "integer": "a whole number",
    "null": "null",
    "number": "a number such as 0.001",
    "object": "a mapping of `key: value` lines",
    "string": "text",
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


def typed(value: Any, schema: Schema, root: Schema) -> Any:
    """`value` in the types that `schema` asks for, where only its spelling differs.

    Snakemake's --config gives every nested value as text, and people write one item for a list.
    """
    schema = _resolved(schema, root)
    types = _types(schema)
    if isinstance(value, dict):
        children = {str(key): _resolved(_property(schema, key), root) for key in value}
        return {
            str(key): typed(item, children[str(key)], root)
            for key, item in value.items()
            # A heading with nothing under it changes nothing.
            if item is not None or _types(children[str(key)]) != ["object"]
        }
    if isinstance(value, list):
        return [typed(item, schema.get("items", {}), root) for item in value]
    if isinstance(value, str):
        scalar = _scalar(value)
        if "string" not in types or (scalar is None and "null" in types):
            value = scalar
    if "array" in types and "string" not in types and value is not None:
        items = value.replace(",", " ").split() if isinstance(value, str) else [value]
        return typed(items, schema, root)
    if "integer" in types and isinstance(value, float) and value.is_integer():
        return int(value)
    return str(value) if "string" in types and type(value) is int else value


def require_valid(document: dict[str, Any], schema: Schema, origin: str) -> None:
    """Raise an error that names every problem of `document`, which came from `origin`."""
    errors = sorted(Draft202012Validator(schema).iter_errors(document), key=lambda e: e.json_path)
    problems = dict.fromkeys(f"{origin}: {text}" for error in errors for text in _explained(error))
    if problems:
        raise NusegError("\n".join(problems))


def _explained(error: ValidationError) -> list[str]:
    place = error.json_path.removeprefix("$").removeprefix(".")
    under = f" (under {place})" if place else ""
    schema: Any = error.schema
    value: Any = error.instance
    match error.validator:
        case "additionalProperties":
            unknown = [key for key in value if key not in schema["properties"]]
            return [str(unknown_name(f"key{under}", key, schema["properties"])) for key in unknown]
        case "required":
            missing = ", ".join(key for key in schema["required"] if key not in value)
            return [f"{place or 'The file'} lacks {missing}. Add each."]
        case "enum":
            return [str(unknown_name(place, value, schema["enum"]))]
        case "type" if "description" not in schema:
            wanted = " or ".join(_TYPE_WORDS[kind] for kind in _types(schema))
            return [f"{place} is {'empty' if value is None else repr(value)}. Give {wanted}."]
    if "description" in schema:
        return [f"{value!r}{under} is not allowed. {schema['description']}"]
    return [f"{place}: {error.message}."]


def _scalar(text: str) -> Any:
    if text.strip().lower() in ("", "null"):
        return None
    try:
        value = yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError):
        return text
    return value if isinstance(value, bool | int | float) else text


def _resolved(schema: Schema, root: Schema) -> Schema:
    return root["$defs"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def _property(schema: Schema, key: str) -> Schema:
    return schema.get("properties", {}).get(key) or schema.get("additionalProperties") or {}


def _types(schema: Schema) -> list[str]:
    kinds = schema.get("type", [])
    return [kinds] if isinstance(kinds, str) else kinds
