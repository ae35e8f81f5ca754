"""Tool calls, their results and requests for approval, as an editor shows them."""

import os
import re

from dsh_hookspecs import Json
from dsh_hookspecs.approval import Request
from dsh_hookspecs.items import CallItem, Change
from dsh_hookspecs.tools import Action
from dsh_plugins.apps.fences import fenced
from dsh_plugins.kit import Agent

_MAX_TITLE_CHARS = 200
_LANGUAGES = {"command": "sh", "source": "python", "arguments": "json", "diff": "diff"}


def call_id(agent: Agent, id: str) -> Json:
    """Identify a call. A subagent's calls are shown among its parent's, and may share their ids."""
    return {"toolCallId": f"{agent.id}/{id}" if agent.options.parent else id}


def update_of(agent: Agent, call: CallItem, phase: str) -> Json | None:
    """Return what the editor is told when a call begins, prints something or ends."""
    if not call.started or (phase == "changed" and not call.output):
        return None
    if phase == "began":
        about = _described(call.name, call.arguments, call.action, agent.cwd)
        fields = about | {"status": "in_progress"}
    elif phase == "changed":
        fields = {"status": "in_progress", "content": [_code(call.output)]}
    else:
        content = (call.change and _diffs(call.change)) or [_code(call.text)]
        fields = {"status": "failed" if call.failed else "completed", "content": content}
    kind = "tool_call" if phase == "began" else "tool_call_update"
    return {"sessionUpdate": kind, **call_id(agent, call.call_id), **fields}


def _described(name: str, arguments: Json, action: Action, cwd: str) -> Json:
    subject = " ".join(action.subject[:_MAX_TITLE_CHARS].split()).removeprefix(f"{cwd}/")
    title = subject if action.command and subject else f"{name} {subject}".strip()
    kind = "think" if action.kind == "delegate" else action.kind  # ACP has no kind for that
    call: Json = {"title": title, "kind": kind, "rawInput": arguments}
    if action.paths and action.kind in ("read", "edit"):
        offset = arguments.get("offset")
        line = {"line": offset} if type(offset) is int and offset > 0 else {}
        paths = (os.path.join(cwd, os.path.expanduser(path)) for path in action.paths)
        call["locations"] = [{"path": os.path.normpath(path), **line} for path in paths]
    return call


def asked(request: Request) -> Json:
    """Show all that would run or change, as text: a diff would lose the remarks in its header."""
    call, agent = request.call, request.call.agent
    detail = (
        _text(request.detail)
        if request.kind == "plan"
        else _code(request.detail, _LANGUAGES[request.kind])
    )
    action = agent.ctx.tools.describe(call.name, call.arguments, agent)
    about = _described(call.name, call.arguments, action, agent.cwd)
    return about | {"content": [_code(request.reason), detail]}


def _diffs(change: Change) -> list[Json]:
    """Make a diff of each hunk, since the log does not keep whole files."""
    (path, diff, created), content = change, []
    for hunk in re.split(r"(?m)^@@.*\n", diff)[1:]:
        lines = hunk.split("\n")
        old, new = (
            "".join(f"{line[1:]}\n" for line in lines if line.startswith((" ", sign)))
            for sign in "-+"
        )
        content.append(
            {"type": "diff", "path": path, "oldText": None if created else old, "newText": new}
        )
        content += [_text(line[1:].strip()) for line in lines if line.startswith("\\")]
    return content


def _code(text: str, language: str = "") -> Json:
    return _text(fenced(text, language))


def _text(text: str) -> Json:
    return {"type": "content", "content": {"type": "text", "text": text}}
