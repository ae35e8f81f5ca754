"""Converts calls to the form that Claude Code and Codex hooks expect, and back."""

import posixpath
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dsh_hookspecs import Json
from dsh_plugins.bridges.hooks import patches
from dsh_plugins.bridges.hooks.dialects import Dialect
from dsh_plugins.kit import ToolCall, ToolError

GENERAL_AGENT = "general-purpose"


class Shape(NamedTuple):
    """What Claude Code calls one of dsh's tools."""

    name: str
    keys: Mapping[str, str] = {}
    """The name there of each of dsh's parameters. Any others are shown as they are."""


def _same(*keys: str) -> dict[str, str]:
    return {key: key for key in keys}


_SHELL = _same("command", "description", "run_in_background") | {"timeout_ms": "timeout"}
_TASK = _same("prompt", "description", "run_in_background")
SHAPES = {
    "bash": Shape("Bash", _SHELL),
    "terminal_send": Shape("Bash", {"text": "command"}),
    "pwsh": Shape("PowerShell", _SHELL),
    "read": Shape("Read", _same("file_path", "offset", "limit")),
    "read_image": Shape("Read", _same("file_path")),
    "write": Shape("Write", _same("file_path", "content")),
    "edit": Shape("Edit", _same("file_path", "old_string", "new_string", "replace_all")),
    "glob": Shape("Glob", _same("pattern", "path")),
    "grep": Shape(
        "Grep", _same("pattern", "path") | {"include": "glob", "ignore_case": "-i", "context": "-C"}
    ),
    "web_fetch": Shape("WebFetch", _same("url")),
    "web_search": Shape("WebSearch", {"queries": "query"}),
    "subagent": Shape("Agent", _TASK | _same("model", "subagent_type")),
    "subagent_fork": Shape("Agent", _TASK),
    "todo_write": Shape("TodoWrite", _same("todos")),
    "skill": Shape("Skill", {"name": "skill", "args": "args"}),
    "ask_user_question": Shape("AskUserQuestion"),
    "exit_plan_mode": Shape("ExitPlanMode"),
    "lsp": Shape("LSP", {"file_path": "filePath"}),
    "job_output": Shape("TaskOutput", {"job_id": "task_id"}),
    "job_kill": Shape("TaskStop", {"job_id": "task_id"}),
}
_FILE = {"path": "file_path"}
EDITOR = "str_replace_editor"
EDITOR_SHAPES = {
    "view": Shape("Read", _FILE),
    "create": Shape("Write", _FILE | {"file_text": "content"}),
    "str_replace": Shape("Edit", _FILE | {"old_str": "old_string", "new_str": "new_string"}),
    "insert": Shape("Edit", _FILE | {"new_str": "new_string"}),
}
_DEFAULTS: dict[str, Json] = {
    "Edit": {"old_string": "", "new_string": "", "replace_all": False},
    "Grep": {"output_mode": "content"},
    "WebFetch": {"prompt": ""},
    "Agent": {"subagent_type": GENERAL_AGENT},
}
"""The fields that scripts expect, even if the call leaves them out."""

_PATCH = ("apply_patch", "Edit", "Write")
_CODEX_NAMES = {"Bash": ("Bash",), "Edit": _PATCH, "Write": _PATCH}
_CODEX_NAMES["Agent"] = ("spawn_agent", "Agent")


def shape_of(tool: str, arguments: Json) -> Shape:
    if tool == EDITOR:
        return EDITOR_SHAPES.get(str(arguments.get("command")), EDITOR_SHAPES["view"])
    return SHAPES.get(tool) or Shape(tool)


def names(tool: str, arguments: Json, dialect: Dialect) -> Sequence[str]:
    """Return a tool's name in the payload, and then others that a matcher may use."""
    name = shape_of(tool, arguments).name
    if dialect.patches:
        return _CODEX_NAMES.get(name, (tool,))
    return (name, "Task") if name == "Agent" else (name,)


def claude_input(call: ToolCall) -> Json:
    shape = shape_of(call.name, call.arguments)
    shown = _DEFAULTS.get(shape.name, {}) | {
        shape.keys.get(key, key): value for key, value in call.arguments.items()
    }
    if "file_path" in shape.keys.values() and "file_path" in shown:
        shown["file_path"] = absolute(str(shown["file_path"]), call)
    if shape.name == "WebSearch" and isinstance(shown.get("query"), list):
        shown["query"] = "\n".join(map(str, shown["query"]))
    if call.name == EDITOR:
        shown.pop("command", None)
    return shown


def tool_input(call: ToolCall, dialect: Dialect) -> Json:
    name = names(call.name, call.arguments, dialect)[0]
    if call.name == "apply_patch" and dialect.patches:
        return {"command": call.arguments.get("patch", "")}
    if name == "apply_patch" and call.name != name:
        return {"command": patches.as_patch(claude_input(call), call.agent.cwd)}
    return call.arguments if name == call.name else claude_input(call)


def with_input(call: ToolCall, updated: Json, dialect: Dialect) -> ToolCall:
    """Return the call that a hook's `updatedInput` stands for."""
    shape, name = shape_of(call.name, call.arguments), names(call.name, call.arguments, dialect)[0]
    if name == call.name or not shape.keys:
        return call._replace(arguments=updated)
    if updated == tool_input(call, dialect):
        return call
    if name == "apply_patch":
        rewritten = patches.from_patch(str(updated.get("command")))
        if rewritten is None or ("content" in rewritten) != (shape.name == "Write"):
            problem = "a hook's patch must make one change, of the same kind as the call."
            raise ToolError(problem, "TOOL_DENIED")
        updated = claude_input(call) | rewritten
    defaults = _DEFAULTS.get(shape.name, {})
    # A hook that knows nothing of `workdir` must not move a command by leaving that out.
    arguments: dict[str, Any] = {
        key: updated.get(key, value) if call.name != EDITOR else value
        for key, value in call.arguments.items()
        if key not in shape.keys
    }
    for ours, theirs in shape.keys.items():
        is_default = ours not in call.arguments and updated.get(theirs) == defaults.get(theirs)
        if theirs in updated and not is_default:
            arguments[ours] = updated[theirs]
    if shape.name == "WebSearch" and isinstance(arguments.get("queries"), str):
        arguments["queries"] = arguments["queries"].split("\n")
    return call._replace(arguments=arguments)


def absolute(path: str, call: ToolCall) -> str:
    if path == "~" or path.startswith("~/"):
        path = call.agent.ctx.launch.env.get("HOME", "~") + path[1:]
    return posixpath.normpath(posixpath.join(call.agent.cwd, path))
