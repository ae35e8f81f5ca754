"""Rewrites a tool's JSON Schema in the subset that Gemini accepts.

Only the model sees the result. Arguments are still checked against the original.
"""

from typing import Any

from dsh_hookspecs import Json

_KEPT = frozenset(
    {"type", "description", "nullable", "pattern", "default", "minimum", "maximum"}
    | {"minItems", "maxItems", "minLength", "maxLength"}
)
_MAX_REFERENCES = 200
"""Bounds the size of the result, since each reference is replaced with a copy of its target."""


def plain_schema(root: Json) -> Json:
    budget = _MAX_REFERENCES

    def plain(schema: Any, open_references: tuple[str, ...]) -> Json:
        nonlocal budget
        if not isinstance(schema, dict):
            return {}
        if isinstance(reference := schema.get("$ref"), str):
            budget -= 1
            is_followed = budget >= 0 and reference not in open_references
            target = _target(root, reference) if is_followed else {"type": "object"}
            own = {key: value for key, value in schema.items() if key != "$ref"}
            return plain(target | own, (*open_references, reference))
        result = {key: value for key, value in schema.items() if key in _KEPT}
        for part in schema.get("allOf", ()):
            result = _merged(plain(part, open_references), result)
        if isinstance(properties := schema.get("properties"), dict):
            own = {name: plain(each, open_references) for name, each in properties.items()}
            result = _merged(result, {"properties": own})
        if isinstance(required := schema.get("required"), list):
            names = [name for name in required if name in result.get("properties", ())]
            result = _merged(result, {"required": names})
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            result = _with_choices(result, [plain(each, open_references) for each in choices])
        elif isinstance(kinds := result.get("type"), list):
            each_kind = [plain(schema | {"type": kind}, open_references) for kind in kinds]
            return _with_choices({}, each_kind)
        if result.get("type") == "array":
            result.setdefault("items", plain(schema.get("items"), open_references))
        values = [schema["const"]] if "const" in schema else schema.get("enum", ())
        if values and all(isinstance(value, str) and value for value in values):
            result |= {"type": "string", "enum": values}
        return result

    return plain(root, ())


def _with_choices(schema: Json, choices: list[Json]) -> Json:
    real = [choice for choice in choices if choice.get("type") != "null"]
    nullable = {"nullable": True} if len(real) < len(choices) else {}
    if len(real) < 2:
        return _merged(real[0] if real else {}, schema) | nullable
    if "properties" in schema:  # the choices only add conditions to this object
        return schema
    return {"anyOf": [schema | choice for choice in real]}  # nothing may stand beside `anyOf`


def _merged(first: Json, second: Json) -> Json:
    merged = first | second
    if "properties" in merged:
        merged["properties"] = first.get("properties", {}) | second.get("properties", {})
    if "required" in merged:
        names = first.get("required", []) + second.get("required", [])
        merged["required"] = list(dict.fromkeys(names))
    return merged


def _target(root: Json, reference: str) -> Json:
    found: Any = root
    for key in reference.split("/")[1:]:
        key = key.replace("~1", "/").replace("~0", "~")
        found = found.get(key) if isinstance(found, dict) else None
    return found if isinstance(found, dict) and reference.startswith("#") else {}
