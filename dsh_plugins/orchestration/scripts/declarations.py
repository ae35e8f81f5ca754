"""Tools, written as the Python functions that a script sees."""

from typing import Annotated, Any, get_args, get_origin

from dsh_hookspecs.tools import Tool
from dsh_plugins.kit import ConfigError, ToolResult
from dsh_plugins.kit.function_tools import schema_of

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}


def declare(tool: Tool) -> str:
    fields, required = tool.parameters.get("properties", {}), tool.parameters.get("required", ())
    parameters = [
        f"{name}: {type_of(schema)}{'' if name in required else ' = ...'}"
        for name, schema in fields.items()
    ]
    notes = [
        f"{name}: {schema['description']}"
        for name, schema in fields.items()
        if isinstance(schema, dict) and schema.get("description")
    ]
    name = tool.name if tool.name.isidentifier() else f"tools[{tool.name!r}]"
    signature = ", ".join(["*", *parameters]) if parameters else ""
    about = "\n  ".join([tool.description, *notes])
    return f'async def {name}({signature}) -> {_result_type(tool)}:\n  """{about}"""'


def type_of(schema: Any) -> str:
    """Write a JSON Schema as a type. Objects are spelled out, with `?` after an optional key."""
    if not isinstance(schema, dict):
        return "Any"
    kind = schema.get("type")
    if isinstance(values := schema.get("enum"), list):
        return f"Literal[{', '.join(map(repr, values))}]"
    if isinstance(choices := schema.get("anyOf") or schema.get("oneOf"), list):
        return " | ".join(map(type_of, choices))
    if isinstance(kind, list):
        return " | ".join(type_of({**schema, "type": one}) for one in kind)
    if kind == "array":
        return f"list[{type_of(schema.get('items'))}]"
    if fields := schema.get("properties"):
        marks = {name: "" if name in schema.get("required", ()) else "?" for name in fields}
        return "{" + ", ".join(f"{n}{marks[n]}: {type_of(s)}" for n, s in fields.items()) + "}"
    return "dict" if kind == "object" else _SCALARS.get(str(kind), "Any")


def _result_type(tool: Tool) -> str:
    """Return the type of a tool's value, which `Annotated[ToolResult, "..."]` gives in words."""
    returns = getattr(tool, "returns", Any)
    if get_origin(returns) is Annotated and get_args(returns)[0] is ToolResult:
        return str(get_args(returns)[1])
    try:
        return type_of(schema_of(returns))
    except ConfigError:
        return "Any"
