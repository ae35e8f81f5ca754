"""Refuses to replace a file that the session has not seen as it is now.

An edit that names the text it replaces needs no such check: it applies only while that text is
there. Since its result quotes the file, the agent must be allowed to read that, however.
A tool records what it saw in `meta["observed"]`, which survives a resume.
"""

from weakref import WeakKeyDictionary

from dsh_hookspecs import Json, events
from dsh_hookspecs.events import Event
from dsh_hookspecs.execution import Fs, SandboxPolicy
from dsh_hookspecs.tools import Tools
from dsh_plugins.kit import Agent, Context, ToolCall, ToolError, ToolResult
from dsh_plugins.kit.folds import EventFold

_IDENTITIES = ("version", "digest")
_WHOLE = (1, None)


def apply(ctx: Context) -> None:
    def note(states: dict[str, Json], meta: Json | None) -> None:
        if meta and (observed := meta.get("observed")):
            known, earlier = states.get(path := observed["path"], {}), observed.get("earlier")
            if "parts" in observed and _is_same(known, observed):
                parts = [*known.get("parts", [_WHOLE]), *observed["parts"]]
                states[path] = observed | {"parts": [*{*map(tuple, parts)}]}
            elif not earlier or (_is_same(known, earlier) and not _first_unread_line(known)):
                states[path] = observed

    def note_event(states: dict[str, Json], event: Event) -> None:
        if result := event.read(events.ToolMessage) or event.read(events.ScriptCallEnded):
            note(states, result.meta)

    seen = EventFold(dict[str, Json], note_event)
    readable = WeakKeyDictionary[Agent, set[str]]()

    def note_result(call: ToolCall, result: ToolResult) -> None:
        """Record what a call saw at once, since a script's calls have no `tool/result`."""
        note(seen(call.agent.session), result.meta)

    async def check(call: ToolCall, path: str, version: str) -> None:
        known = seen(call.agent.session).get(path)
        is_current = _is_same(known, {"version": version})
        unread = _first_unread_line(known or {})
        if is_current and not unread:
            return
        action = call.agent.ctx.require(Tools).describe(call.name, call.arguments, call.agent)
        if action.old_text is not None:
            if known is None and path not in readable.setdefault(call.agent, set()):
                await _require_read_permission(call, path)
                readable[call.agent].add(path)
            return
        if await _is_content_known(call, path, None if unread else known):
            return
        if is_current:
            problem = f"you have read only a part of {path}, and this would replace all of it."
            advice = f"Read the rest first, from offset={unread}, or use an edit."
            raise ToolError(f"{problem} {advice}", "FS_NOT_OBSERVED")
        if known is None:
            problem = f"{path} exists and you have not read it. Read it first, or use an edit."
            raise ToolError(problem, "FS_NOT_OBSERVED")
        raise ToolError(f"{path} has changed since you read it. Read it again.", "FS_STALE_VERSION")

    ctx.on("tools/result", note_result)
    ctx.on("fs/write-intent", check)


def _is_same(known: Json | None, state: Json) -> bool:
    return any(known and state.get(key) and known.get(key) == state[key] for key in _IDENTITIES)


def _first_unread_line(known: Json) -> int | None:
    """Return None if the parts that were read make up the whole file."""
    unread = 1
    for first, last in sorted(known.get("parts", [_WHOLE]), key=lambda part: part[0]):
        if first <= unread:
            if last is None:
                return None
            unread = max(unread, last + 1)
    return unread


async def _require_read_permission(call: ToolCall, path: str) -> None:
    """Check a read of the file against the rules, guards and hooks, without making it."""
    tools = call.agent.ctx.require(Tools)
    available = tools.available(call.agent)
    if "read" in available and call.name != "str_replace_editor":
        await tools.admit(call._replace(name="read", arguments={"file_path": path}))
    elif "str_replace_editor" in available:
        view = {"command": "view", "path": path}
        await tools.admit(call._replace(name="str_replace_editor", arguments=view))
    else:
        problem = f"{path} exists, and you have no tool to read it, so you cannot edit it."
        raise ToolError(problem, "FS_NOT_OBSERVED")


async def _is_content_known(call: ToolCall, path: str, known: Json | None) -> bool:
    """Say whether the file is empty, was only touched, or was all that a command printed."""
    from dsh_plugins.kit.diffs import comparable_content
    from dsh_plugins.kit.observations import MAX_HASHED_BYTES, digest

    ctx = call.agent.ctx
    policy = ctx.require(SandboxPolicy).for_call(call)
    data = await comparable_content(ctx.require(Fs), path, policy, MAX_HASHED_BYTES)
    if data is None:
        return False
    if not data or _is_same(known, {"digest": digest(data)}):
        return True
    text = data.decode(errors="surrogateescape").replace("\r\n", "\n").removesuffix("\n")
    return any(m.role == "tool" and m.text == text for m in call.agent.session.history)
