"""A tool's result as `tool_response`, and a hook's `updatedToolOutput` as a result."""

import posixpath
import re
from typing import Any

from dsh_hookspecs import Json
from dsh_plugins.bridges.hooks.dialects import Dialect
from dsh_plugins.bridges.hooks.tool_shapes import claude_input, shape_of
from dsh_plugins.kit import ToolCall, ToolResult, json

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_HUNK_KEYS = ("oldStart", "oldLines", "newStart", "newLines")


def tool_response(call: ToolCall, result: ToolResult, dialect: Dialect, facts: Json) -> Any:
    """Convert a result. `facts` are `duration_ms` and, for a change, the file's `original` text."""
    text, value = result.text, result.value if isinstance(result.value, dict) else {}
    if call.name.startswith("mcp__"):
        blocks = [{"type": "text", "text": text}]
        return {"content": blocks, "isError": bool(result.error)} if dialect.patches else blocks
    if dialect.patches:
        return text
    given, duration = claude_input(call), facts.get("duration_ms", 0)
    match shape_of(call.name, call.arguments).name:
        case "Bash" | "PowerShell":
            streams = {"stdout": value.get("stdout", text), "stderr": value.get("stderr", "")}
            return streams | {"interrupted": bool(value.get("timedOut")), "isImage": False}
        case "Read":
            content, first = value.get("content", text), value.get("offset", 1)
            count = value.get("lines", content.count("\n") + 1)
            lines = {"numLines": count, "startLine": first, "totalLines": first + count - 1}
            file = {"filePath": given["file_path"], "content": content, **lines}
            return {"type": "text", "file": file}
        case "Write":
            kind = "create" if value.get("created", True) else "update"
            written = {"type": kind, "content": given.get("content", "")}
            return written | _change(given, value, facts)
        case "Edit":
            strings = {"oldString": given["old_string"], "newString": given["new_string"]}
            return {**strings, "replaceAll": given["replace_all"], **_change(given, value, facts)}
        case "Glob":
            found = _files(result.value or [], call)
            return found | {"truncated": "\n\n(Showing " in text, "durationMs": duration}
        case "Grep":
            paths = [match["path"] for match in result.value or []]
            return {"mode": "content", **_files(paths, call), "content": text}
        case "WebFetch":
            from http.client import responses

            code = value.get("status", 200)
            status = {"code": code, "codeText": responses.get(code, "")}
            return {"url": given["url"], **status, "bytes": len(text.encode()), "result": text}
        case "WebSearch":
            return {"query": given["query"], "results": [text]}
        case "Agent":
            state = "async_launched" if given.get("run_in_background") else "completed"
            status = {"status": state, "agentId": (result.meta or {}).get("subagent", "")}
            return status | {"content": [{"type": "text", "text": text}]}
    return text if result.value is None else result.value


def _change(given: Json, value: Json, facts: Json) -> Json:
    hunks: list[Json] = []
    for line in value.get("diff", "").split("\n"):
        if header := _HUNK.match(line):
            numbers = (int(number or 1) for number in header.groups())
            hunks.append({**dict(zip(_HUNK_KEYS, numbers, strict=True)), "lines": []})
        elif hunks:
            hunks[-1]["lines"].append(line)
    original = facts.get("original")
    return {"filePath": given["file_path"], "originalFile": original, "structuredPatch": hunks}


def _files(paths: list[str], call: ToolCall) -> Json:
    names = [posixpath.join(call.agent.cwd, path) for path in dict.fromkeys(paths)]
    return {"filenames": names, "numFiles": len(names)}


def with_output(result: ToolResult, output: Any) -> ToolResult:
    """Replace a result's text, and also its value, so that scripts get nothing that was removed."""
    value = text = _text(output)
    if isinstance(output, dict) and isinstance(result.value, dict):
        if "stdout" in output and "stdout" in result.value:
            streams = {name: str(output.get(name) or "") for name in ("stdout", "stderr")}
            return result._replace(text=text, value=result.value | streams)
        if "file" in output and "content" in result.value:
            lines = enumerate(text.split("\n"), result.value.get("offset", 1))
            numbered = "\n".join(f"{number}: {line}" for number, line in lines)
            return result._replace(text=numbered, value=result.value | {"content": text})
    return result._replace(text=text, value=value, images=())


def _text(output: Any) -> str:
    match output:
        case str():
            return output
        case {"stdout": stdout}:
            errors = output.get("stderr") and f"[stderr]\n{output['stderr']}"
            return "\n".join(str(part).removesuffix("\n") for part in (stdout, errors) if part)
        case {"file": {"content": inner}} | {"text": inner} | {"result": inner}:
            return _text(inner)
        case {"content": inner} if "filePath" not in output:
            return _text(inner)
        case [{"type": "text"}, *_]:
            return "\n".join(map(_text, output))
    return json.dumps(output).decode()
