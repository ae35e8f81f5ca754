"""Tools on demand: a request lists them briefly, and leaves their definitions out.

The model gets definitions from `tool_search` and makes its calls through `tool_call`. The list of
tools in a request therefore stays the same, and so does the provider's cache.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from dsh_hookspecs import Json
from dsh_hookspecs.models import ToolSchema
from dsh_plugins.kit import json

SEARCH, CALL = "tool_search", "tool_call"
_TEXT = {"type": "string"}


def _schema(name: str, description: str, /, **properties: Json) -> ToolSchema:
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return ToolSchema(name, description, json.dumps(parameters).decode(), "tools")


ACCESS_TOOLS = (
    _schema(
        CALL,
        "Call one of the further tools that a message lists.",
        name=_TEXT,
        arguments={"type": "object", "additionalProperties": True},
    ),
    _schema(SEARCH, "Get the definitions of further tools, by names or keywords.", query=_TEXT),
)
_HEADING = f"Further tools, to call through {CALL}. {SEARCH} gives their full definitions."
_MAX_LISTING_CHARS = 5000
_MAX_SUMMARY_CHARS = 90
_MAX_SHOWN_PARAMETERS = 6
_MAX_DEFINITIONS = 8
_MAX_DEFINITION_CHARS = 24_000
_MAX_OTHER_NAMES = 40


def saves_room(schemas: Sequence[ToolSchema]) -> bool:
    """Say whether these definitions are longer than those of the tools that give access."""
    return len(schemas) > len(ACCESS_TOOLS) or _size(schemas) > _size(ACCESS_TOOLS)


def _size(schemas: Sequence[ToolSchema]) -> int:
    return sum(len(schema.description) + len(schema.parameters) for schema in schemas)


@lru_cache(maxsize=8)
def listing(schemas: tuple[ToolSchema, ...], heading: str = _HEADING) -> str:
    """List tools in a line each. The largest groups shrink to names until the list is short."""
    groups = defaultdict[str, list[ToolSchema]](list)
    for schema in schemas:
        server = re.match(r"mcp__.+?__", schema.name)
        groups[server[0] if server else ""].append(schema)
    texts = {prefix: "\n".join(map(_line, group)) for prefix, group in groups.items()}
    for prefix in sorted(groups, key=lambda prefix: (not prefix, -len(texts[prefix]))):
        others = sum(map(len, texts.values())) - len(texts[prefix])
        if others + len(texts[prefix]) > _MAX_LISTING_CHARS:
            room = max(_MAX_LISTING_CHARS - others, _MAX_LISTING_CHARS // (2 * len(groups)))
            texts[prefix] = min(texts[prefix], _names(prefix, groups[prefix], room), key=len)
    return "\n".join([heading, *(texts[prefix] for prefix in sorted(texts))]) if schemas else ""


def _line(schema: ToolSchema) -> str:
    parameters = json.loads(schema.parameters)
    required = parameters.get("required") or ()
    names = [name if name in required else f"{name}?" for name in parameters.get("properties", ())]
    if len(names) > _MAX_SHOWN_PARAMETERS:
        names = [*sorted(names, key=lambda name: name[-1:] == "?")[:_MAX_SHOWN_PARAMETERS], "..."]
    summary = re.split(r"(?<=\.) ", " ".join(schema.description.split()), maxsplit=1)[0]
    if len(summary) > _MAX_SUMMARY_CHARS:
        summary = summary[:_MAX_SUMMARY_CHARS].rpartition(" ")[0] + "..."
    return f"- {schema.name}({', '.join(names)}) {summary}".rstrip()


def _names(prefix: str, group: Sequence[ToolSchema], room: int) -> str:
    names = ", ".join(schema.name.removeprefix(prefix) for schema in group)
    line = f"- {len(group)} tools" + (f" named {prefix}NAME: " if prefix else ": ")
    if len(line + names) <= room:
        return line + names
    end = " and more; search for them"
    return line + names[: max(0, room - len(line + end))].rpartition(", ")[0] + end


def definition(schema: ToolSchema) -> str:
    """Describe a tool in full."""
    return f"{schema.name}: {schema.description}\nParameters: {schema.parameters}"


def search(schemas: Sequence[ToolSchema], query: str, heading: str = _HEADING) -> str:
    """Give the definitions of the tools that a query names, or else of those that fit it best."""
    given = set(re.findall(r"[\w-]+", query.lower()))
    found = [schema for schema in schemas if schema.name.lower() in given]
    found = found or _ranked(schemas, query)
    if not found:
        return f"No tool fits {query!r}.\n{listing(tuple(schemas), heading)}".strip()
    shown: list[str] = []
    for schema in found[:_MAX_DEFINITIONS]:
        if sum(map(len, shown)) < _MAX_DEFINITION_CHARS:
            shown.append(definition(schema))
    if rest := [schema.name for schema in found[len(shown) :]]:
        shown.append(f"{len(rest)} more fit, such as: {', '.join(rest[:_MAX_OTHER_NAMES])}")
    return "\n\n".join(shown)


def _ranked(schemas: Sequence[ToolSchema], query: str) -> list[ToolSchema]:
    """Rank tools by the query's words. Rare words and words of the name count most."""
    words = [(set(_words(schema.name)), set(_words(schema.description))) for schema in schemas]
    scores = defaultdict[int, float](float)
    for word in set(_words(query)):
        hits = {
            index: 3 if word in name else 1
            for index, (name, description) in enumerate(words)
            if word in name or word in description
        }
        for index, weight in hits.items():
            scores[index] += weight / len(hits) ** 0.5
    return [schemas[index] for index in sorted(scores, key=lambda index: (-scores[index], index))]


def _words(text: str) -> Iterator[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    return (word.removesuffix("s") for word in re.findall(r"[^\W_]+", spaced))
