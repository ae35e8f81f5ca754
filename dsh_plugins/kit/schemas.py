"""Validates JSON Schemas, and values against them."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import jsonschema_rs

from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError
from dsh_plugins.kit.json import levels

_MAX_PROBLEMS = 5
_MAX_CHECKS = 10_000


class Schema:
    """A valid schema that refers to no other file or URL. Any other raises ConfigError."""

    def __init__(self, schema: Any, origin: str = "the output schema") -> None:
        if not isinstance(schema, dict):
            raise ConfigError(f'{origin} must be a JSON object, such as {{"type": "object"}}.')
        try:
            self._validator = jsonschema_rs.validator_for(schema, retriever=_refuse)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            cause = str(error).partition("\n")[0]
            raise ConfigError(
                f"{origin} is not a valid JSON Schema: {cause}. Correct it."
            ) from error
        if _checks_of_one_value(schema) > _MAX_CHECKS:
            problem = f"{origin} has references that multiply into over {_MAX_CHECKS:,} checks."
            raise ConfigError(f"{problem} Simplify it.")
        self.json: Json = schema

    def problems(self, value: Any) -> str:
        """Describe what is wrong with a value. The result is empty if the value fits."""
        return "; ".join(
            f"{'.'.join(map(str, error.instance_path)) or 'the value'}: {error.message[-200:]}"
            for error in islice(self._validator.iter_errors(value), _MAX_PROBLEMS)
        )


def read_schema(path: str | Path) -> Json:
    """Read and validate a schema file. Raises ConfigError."""
    from dsh_plugins.kit.json_files import read_json

    return Schema(read_json(Path(path)), str(path)).json


def _checks_of_one_value(root: Json) -> int:
    """Return an upper bound. Twenty definitions that each name the next twice make a million."""
    counts: dict[int, int] = {}

    def count(node: Any) -> int:
        if id(node) not in counts:
            counts[id(node)] = 1  # for a reference back to it
            counts[id(node)] += sum(map(count, _applied_with(node, root)))
        return counts[id(node)]

    try:
        return max(count(node) for level in levels(root) for node in level)
    except RecursionError:
        return _MAX_CHECKS + 1


def _applied_with(node: Any, root: Json) -> Iterator[Any]:
    """The schemas that the same value must meet. Of references, only pointers are followed."""
    if not isinstance(node, dict):
        return
    for keyword in node.keys() & {"allOf", "anyOf", "oneOf", "not", "if", "then", "else"}:
        yield from node[keyword] if isinstance(node[keyword], list) else [node[keyword]]
    if str(node.get("$ref")).startswith("#/"):
        target: Any = root
        for name in node["$ref"].split("/")[1:]:
            target = target.get(name) if isinstance(target, dict) else None
        yield target


def _refuse(uri: str) -> Json:
    raise ValueError("a schema must be whole in one file")
