"""Rewrites a call that has only one meaning into the form that its tool declares.

This happens once, before anything judges the call. Rules, guards, hooks and the log therefore see
the tool's own name and parameters, whatever the model wrote.
"""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from dsh_hookspecs import Json
from dsh_hookspecs.tools import Tool
from dsh_plugins.agent import synonyms
from dsh_plugins.kit.calls import parse_arguments, parse_value, text_of
from dsh_plugins.kit.on_demand import CALL, SEARCH

_NAMESPACE = re.compile(r"\A(?:functions?|tools?|default_api)[.:/]")
_NUMBER = re.compile(r"[-+]?\d{1,18}(\.\d{1,18})?", re.ASCII)
_BOOLEANS = {"true": True, "false": False, "yes": True, "no": False, "1": True, "0": False}


def normalize(name: str, arguments: Json, tools: Mapping[str, Tool]) -> tuple[str, Json]:
    """Return the name and the arguments that a call stands for. What is unclear stays as it is."""
    name = _tool_name(name, tools)
    if name == CALL and CALL not in tools and (inner := _unwrapped(arguments)):
        name, arguments = _tool_name(inner[0], tools), inner[1]
    if name not in tools and (simple := _editor_command(name, arguments, tools)):
        name, arguments = simple
    if name not in tools:
        return name, arguments
    arguments = normalize_arguments(arguments, tools[name])
    if name == "bash" and "apply_patch" in tools and (patch := _only_patch(arguments, tools[name])):
        return "apply_patch", patch
    return name, arguments


def _editor_command(name: str, arguments: Json, tools: Collection[str]) -> tuple[str, Json] | None:
    """Return the call of `read`, `write` or `edit` that one of `str_replace_editor` stands for."""
    simple = synonyms.EDITOR_COMMANDS.get(text_of(arguments, "command"), "")
    if simple not in tools or _tool_name(name, [synonyms.EDITOR]) != synonyms.EDITOR:
        return None
    return simple, {key: value for key, value in arguments.items() if key != "command"}


def _only_patch(arguments: Json, shell: Tool) -> Json | None:
    """Return the arguments for `apply_patch`, if a command is nothing but a call of it."""
    if "*** Begin Patch" not in (command := text_of(arguments, "command")):
        return None
    from dsh_plugins.kit.typed_patches import as_tool_arguments, keeps_state, typed_patch

    typed = typed_patch(command)
    if typed is None or typed.has_effects or typed.rest or keeps_state(shell):
        return None
    return as_tool_arguments(typed, arguments)


def normalize_arguments(arguments: Json, tool: Tool) -> Json:
    """Return arguments under the names, and with the types, that a tool declares."""
    arguments = dict(_fitted(arguments, tool.parameters))
    if translate := getattr(tool, "normalize", None):
        # A plugin's function may not expect the model's wrong arguments. The check names them.
        with suppress(LookupError, TypeError, ValueError, AttributeError):
            arguments = dict(_fitted(translate(arguments), tool.parameters))
    remarks = (arguments.keys() & synonyms.REMARKS) - tool.parameters.get("properties", {}).keys()
    if remarks and not tool.name.startswith("mcp__") and _kind(tool, arguments) != "other":
        return {key: value for key, value in arguments.items() if key not in remarks}
    return arguments


def _kind(tool: Tool, arguments: Json) -> str:
    with suppress(LookupError, TypeError, ValueError, AttributeError):
        return tool.describe(arguments).kind
    return "other"


def _plain(name: str) -> str:
    """Reduce a name to what stays the same in every spelling: `filePath` is `file_path`."""
    return re.sub(r"[\W_]", "", name).lower()


def _tool_name(name: str, tools: Collection[str]) -> str:
    if name in tools:
        return name
    known = {*tools, CALL, SEARCH}
    plain = _plain(_NAMESPACE.sub("", name.strip()))
    same = [other for other in known if _plain(other) == plain]
    same = same or [other for other in known if other == synonyms.TOOLS.get(plain)]
    # It may be an MCP tool without its prefix, unless it names a tool that the agent was denied.
    if not same and plain not in map(_plain, synonyms.TOOLS.values()):
        same = [
            other
            for other in known
            if other.startswith("mcp__")
            and plain in (_plain(other.split("__", 1)[-1]), _plain(other.split("__", 2)[-1]))
        ]
    return same[0] if len(same) == 1 else name


def _unwrapped(arguments: Json) -> tuple[str, Json] | None:
    """Return the call inside a `tool_call`. Its arguments may be text, or stand beside the name."""
    rest = dict(arguments)
    name_key = next((key for key in ("name", "tool", "tool_name") if key in rest), "")
    name = rest.pop(name_key, None)
    inner: Any = rest
    if len(rest) == 1 and rest.keys() <= {"arguments", "args", "parameters", "params", "input"}:
        inner = rest.popitem()[1] or {}
    if isinstance(inner, str) and inner.lstrip().startswith("*** Begin Patch"):
        inner = {"patch": inner}
    if isinstance(inner, str):
        with suppress(ValueError):
            inner = parse_arguments(inner)
    return (name, inner) if isinstance(name, str) and isinstance(inner, dict) else None


def _fitted(value: Any, schema: Any) -> Any:
    """Convert a value to the one type that a schema allows, if nothing is lost."""
    if not isinstance(schema, dict) or value is None:
        return value
    kind = _only_type(schema := _without_null(schema))
    if isinstance(value, str):
        value = _from_text(value, kind, schema)
    elif kind == "string" and type(value) is int:  # such as an id; 1.10 would lose its 0
        value = str(value)
    elif kind == "boolean" and value in (0, 1):
        value = bool(value)
    if kind == "array" and not isinstance(value, list):
        item = _fitted(value, schema.get("items"))
        expected = {"string": str, "object": dict, "integer": int}.get(
            _only_type(schema.get("items"))
        )
        return [item] if expected and isinstance(item, expected) else value
    if isinstance(value, list):
        return [_fitted(item, schema.get("items")) for item in value]
    if isinstance(value, dict) and isinstance(properties := schema.get("properties"), dict):
        names = _parameter_names(value, schema)
        return {
            names[key]: _fitted(item, properties.get(names[key])) for key, item in value.items()
        }
    return value


def _without_null(schema: Json) -> Json:
    """Reduce the schema of an optional value, as pydantic writes it, to that of the value."""
    choices = schema.get("anyOf")
    if isinstance(choices, list):
        others = [choice for choice in choices if choice != {"type": "null"}]
        if len(others) == 1 and isinstance(others[0], dict):
            return others[0]
    return schema


def _only_type(schema: Any) -> str:
    kind = schema.get("type") if isinstance(schema, dict) else None
    kinds = [other for other in (kind if isinstance(kind, list) else [kind]) if other != "null"]
    return kinds[0] if len(kinds) == 1 and isinstance(kinds[0], str) else ""


def _from_text(text: str, kind: str, schema: Json) -> Any:
    bare = text.strip()
    if kind in ("integer", "number") and (number := _NUMBER.fullmatch(bare)):
        return float(bare) if number[1] else int(bare)
    if kind == "boolean":
        return _BOOLEANS.get(bare.lower(), text)
    if (kind, bare[:1]) in (("array", "["), ("object", "{")):
        with suppress(ValueError):
            return parse_value(bare)
    if isinstance(choices := schema.get("enum"), list) and text not in choices:
        same = [c for c in choices if isinstance(c, str) and _plain(c) == _plain(text) != ""]
        return same[0] if len(same) == 1 else text
    return text


def _parameter_names(given: Json, schema: Json) -> dict[str, str]:
    """Map each given name to the parameter that it stands for, or else to itself."""
    names = {key: key for key in given}
    if schema.get("additionalProperties") or schema.get("patternProperties"):
        return names  # any name may be meant as it is
    for key in [key for key in given if key not in schema["properties"]]:
        plain = _plain(key)
        same = [name for name in schema["properties"] if _plain(name) == plain] or [
            name
            for name in schema["properties"]
            if any(plain in group and _plain(name) in group for group in synonyms.PARAMETERS)
        ]
        if len(same) == 1 and same[0] not in names.values():
            names[key] = same[0]
    return names
