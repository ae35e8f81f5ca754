"""Rewrites the keywords of older JSON Schema drafts, which providers and validators refuse."""

from typing import Any

from dsh_hookspecs import Json

_SCHEMAS_BY_NAME = ("properties", "patternProperties", "definitions", "$defs", "dependencies")
_SCHEMAS = ("items", "additionalItems", "additionalProperties", "contains", "propertyNames")
_SCHEMAS_TOO = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "prefixItems")


def modernized(schema: Any) -> Any:
    """Return a schema of the drafts 3 to 7 in the words of the draft 2020-12."""
    if isinstance(schema, list):
        return [modernized(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    new: Json = {key: value for key, value in schema.items() if key not in ("id", "$id", "$schema")}
    _move_required(new)
    for key in new.keys() & {*_SCHEMAS, *_SCHEMAS_TOO}:
        new[key] = modernized(new[key])
    for key in new.keys() & _SCHEMAS_BY_NAME:
        if isinstance(new[key], dict):
            new[key] = {name: modernized(item) for name, item in new[key].items()}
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
