"""Rewrites the input schemas of MCP tools into a form that providers and validators accept."""

from typing import Any

from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError, DshError
from dsh_plugins.bridges.documents import objects
from dsh_plugins.kit.json_files import MAX_DEPTH, is_too_deep
from dsh_plugins.kit.schemas import Schema

_BRANCHES = ("allOf", "anyOf", "oneOf")
_REFUSED_AT_THE_TOP = (*_BRANCHES, "not", "enum", "const")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "definitions", "$defs", "dependencies")
_SCHEMAS = ("items", "additionalItems", "additionalProperties", "contains", "propertyNames")
_OTHER_SCHEMAS = (*_BRANCHES, "not", "if", "then", "else", "prefixItems")


def offered_schema(given: Json, origin: str) -> Json:
    """Merge top-level branches, since providers accept only a plain object schema."""
    if is_too_deep(given):
        raise DshError(f"{origin} nests over {MAX_DEPTH} levels deep.")
    whole = {"type": "object", "properties": {}, **given}
    try:
        schema = Schema(whole, origin).json
    except ConfigError:
        schema = Schema(_modernized(whole), origin).json
    if schema["type"] != "object":
        raise DshError(f"{origin} is not an object.")
    choices: dict[str, list[Any]] = {}
    for branch in objects([item for key in _BRANCHES for item in schema.get(key, ())]):
        for name, choice in branch.get("properties", {}).items():
            choices.setdefault(name, []).append(choice)
    joined = {name: {"anyOf": each} if each[1:] else each[0] for name, each in choices.items()}
    plain = {key: value for key, value in schema.items() if key not in _REFUSED_AT_THE_TOP}
    return plain | {"properties": joined | schema["properties"]}


def _modernized(schema: Any) -> Any:
    """Return a schema of the drafts 3 to 7 in the words of the draft 2020-12."""
    if isinstance(schema, list):
        return [_modernized(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    new: Json = {key: value for key, value in schema.items() if key not in ("id", "$id", "$schema")}
    _move_required(new)
    for key in new.keys() & {*_SCHEMAS, *_OTHER_SCHEMAS}:
        new[key] = _modernized(new[key])
    for key in new.keys() & _SCHEMAS_BY_NAME:
        if isinstance(new[key], dict):
            new[key] = {name: _modernized(item) for name, item in new[key].items()}
    if isinstance(new.get("items"), list):
        new["prefixItems"], new["items"] = new["items"], new.pop("additionalItems", {})
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(new.get(exclusive), bool) and new.pop(exclusive) and bound in new:
            new[exclusive] = new.pop(bound)
    return new


def _move_required(schema: Json) -> None:
    """Turn `"required": true` in a property into an entry of its object's list."""
    if not isinstance(properties := schema.get("properties"), dict):
        return
    schema["properties"] = dict(properties)
    for name, item in properties.items():
        if isinstance(item, dict) and isinstance(item.get("required"), bool):
            schema["properties"][name] = {k: v for k, v in item.items() if k != "required"}
            listed = schema.get("required", [])
            if item["required"] and isinstance(listed, list) and name not in listed:
                schema["required"] = [*listed, name]
