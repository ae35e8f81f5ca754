"""Splits a request into parts, with the source of each and its change since the last request."""

from collections.abc import Iterator
from typing import NamedTuple

from dsh_hookspecs import Json
from dsh_hookspecs.messages import Block, CallBlock, ImageBlock, ReasoningBlock
from dsh_hookspecs.session_query import LoggedRequest
from dsh_plugins.kit import json


class _Part(NamedTuple):
    group: str
    name: str
    source: str
    text: str


def parts_of(request: LoggedRequest) -> list[Json]:
    return [part._asdict() for _, part in _parts(request)]


def difference(before: LoggedRequest, after: LoggedRequest) -> list[Json]:
    """List the parts that were removed, and then those that were added or changed."""
    shared = {m.id for m in before.messages} & {m.id for m in after.messages}
    old, new = (
        dict(_parts(r._replace(messages=[m for m in r.messages if m.id not in shared])))
        for r in (before, after)
    )
    found = [part._asdict() | {"change": "removed"} for key, part in old.items() if key not in new]
    for key, part in new.items():
        if key not in old:
            found.append(part._asdict() | {"change": "added"})
        elif old[key].text != part.text:
            diff = _diff(old[key].text, part.text)
            found.append(part._asdict() | {"change": "changed", "diff": diff})
    return found


def _parts(request: LoggedRequest) -> Iterator[tuple[object, _Part]]:
    header = request.header
    options = [
        f"{key}: {value}" for key, value in header.config._asdict().items() if value is not None
    ]
    yield "options", _Part("options", header.config.name, "", "\n".join(options))
    for name, text, source in header.sections:
        yield ("section", name), _Part("system", name, source, text)
    for name, description, parameters, source in header.tools:
        text = f"{description}\n\n{_indented(parameters)}"
        yield ("tool", name), _Part("tools", name, source, text)
    for message in request.messages:
        text = "\n\n".join(map(_shown, message.content))
        yield message.id, _Part("messages", message.role, message.source, text)


def _shown(block: Block) -> str:
    match block:
        case ImageBlock():
            return f"[{block.media_type}]"
        case CallBlock():
            return f"{block.name}({block.arguments})"
        case ReasoningBlock():
            return f"[reasoning] {block.text}"
    return block.text


def _indented(schema: str) -> str:
    import orjson

    return orjson.dumps(json.loads(schema), option=orjson.OPT_INDENT_2).decode()


def _diff(before: str, after: str) -> str:
    from dsh_plugins.kit.diffs import hunks

    return "\n".join(hunks(before.split("\n"), after.split("\n")))
