"""Turns what an MCP server lists and returns into tools, results and messages."""

import base64
import contextlib
import hashlib
import re
from collections.abc import Awaitable, Callable
from typing import Any

from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.messages import ImageBlock
from dsh_hookspecs.tools import ToolKind
from dsh_plugins.bridges.documents import as_object, objects
from dsh_plugins.bridges.mcp.schemas import offered_schema
from dsh_plugins.kit import Agent, FunctionTool, ToolCall, ToolError, ToolResult, images, json
from dsh_plugins.kit.json_files import MAX_DEPTH, is_too_deep

MAX_NAME_CHARS = 64
MAX_DESCRIPTION_CHARS = 2000


def public_name(server: str, name: str) -> str:
    """Return `mcp__SERVER__NAME`. A name that providers would refuse is altered and hashed."""
    full = f"mcp__{server}__{name}"
    safe = re.sub(r"[^\w-]", "_", full, flags=re.ASCII)
    if safe == full and len(full) <= MAX_NAME_CHARS:
        return full
    digest = hashlib.sha256(json.dumps([server, name])).hexdigest()[:12]
    return f"{safe[: MAX_NAME_CHARS - 13]}_{digest}"


def as_tool(
    server: str, entry: Json, invoke: Callable[[ToolCall, str], Awaitable[ToolResult]]
) -> FunctionTool:
    """Wrap a listed tool. Raises `DshError` for a bad schema, which would fail every request."""
    name, given = entry.get("name"), entry.get("inputSchema") or {}
    if not isinstance(name, str) or not isinstance(given, dict):
        raise DshError("it has no name or no schema.")
    schema = offered_schema(given, f"the input of {name}")

    async def run(call: ToolCall) -> ToolResult:
        return await invoke(call, name)

    hints = as_object(entry.get("annotations"))
    read_only = hints.get("readOnlyHint") is True
    # No hint says that a tool changes only files, so none is of the kind `edit`.
    kind: ToolKind = "fetch" if hints.get("openWorldHint") is True else "read"
    return FunctionTool(
        run,
        schema,
        name=public_name(server, name),
        description=str(entry.get("description") or name)[:MAX_DESCRIPTION_CHARS],
        concurrent=read_only,
        read_only=read_only,
        kind=kind if read_only else "other",
        on_demand=True,
        replayable=False,
    )


async def tool_result(agent: Agent, reply: Json) -> ToolResult:
    text, pictures = await rendered(agent, reply.get("content"))
    value = reply.get("structuredContent")
    if is_too_deep(value):
        raise ToolError(f"the result nests over {MAX_DEPTH} levels deep.", "MCP_FAILED")
    if value is not None and not _repeats(text, value):
        text = f"{text}\n{json.dumps(value).decode()}".lstrip("\n")
    if reply.get("isError"):
        return ToolResult.failure(text, "MCP_TOOL_ERROR")
    return ToolResult(text, text if value is None else value, images=pictures)


def _repeats(text: str, value: Any) -> bool:
    """Say whether the text is only the structured result again, as the specification advises."""
    # The official SDK wraps what is not an object, and gives each item of a list its own block.
    inner = value["result"] if isinstance(value, dict) and [*value] == ["result"] else value
    items = inner if isinstance(inner, list) else [inner]
    if text == "\n".join(map(str, items)):
        return True
    for form in (text, "[" + re.sub(r"(?m)^\}\n\{", "},{", text) + "]"):
        with contextlib.suppress(ValueError):
            if json.loads(form) in (value, inner):
                return True
    return False


async def rendered(agent: Agent, blocks: Any) -> tuple[str, tuple[ImageBlock, ...]]:
    """Convert content blocks, or the contents of a resource, to text and images."""
    texts, pictures = [], []
    for block in objects([outer.get("resource", outer) for outer in objects(blocks)]):
        kind = str(block.get("mimeType") or block.get("type") or "binary")
        if "text" in block:
            texts.append(str(block["text"]))
        elif block.get("type") == "resource_link":
            texts.append(f"[resource {block.get('name', '')}: {block.get('uri')}]")
        elif kind.startswith("image"):
            try:
                images.require_sight(agent)
                data = base64.b64decode(str(block.get("data") or block.get("blob")))
                picture, note = await images.prepare(data, "it")
                pictures.append(picture)
            except (ToolError, ValueError) as error:
                note = f"not shown, since {error}"
            texts.append(f"[image: {note}]")
        else:
            texts.append(f"[{kind} content, which cannot be shown]")
    return "\n".join(texts), tuple(pictures)
