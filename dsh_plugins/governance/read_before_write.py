"""Refuses to replace a file that the session has not seen as it is now.

An edit that names the text it replaces needs no such check: it applies only while that text is
there. Since its result quotes the file, the agent must be allowed to read that, however.
A tool records what it saw in `meta["observed"]`, which survives a resume.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from dsh_hookspecs import Json, events
from dsh_hookspecs.events import Event
from dsh_hookspecs.execution import Fs, SandboxPolicy
from dsh_hookspecs.tools import Tools
from dsh_plugins.kit import Agent, Context, Message, ToolCall, ToolError, ToolResult
from dsh_plugins.kit.folds import EventFold

_IDENTITIES = ("version", "digest")
_WHOLE = (1, None)


class _Sight(NamedTuple):
    call_id: str
    observed: Json
    is_read: bool


class _Sights:
    """What the calls of a session saw of each file, and which messages told the model of it."""

    def __init__(self) -> None:
        self.by_path = defaultdict[str, list[_Sight]](list)
        self._message_ids: dict[str, str] = {}

    def note(self, call_id: str, meta: Json | None) -> None:
        if meta and (observed := meta.get("observed")):
            self.by_path[observed["path"]].append(_Sight(call_id, observed, "change" not in meta))

    def note_event(self, event: Event) -> None:
        if inner := event.read(events.ScriptCallEnded):
            self.note(inner.call_id, inner.meta)
        elif (logged := event.read(events.ToolMessage)) and not logged.replaces:
            self._message_ids[logged.result.call_id] = logged.message.id
            self.note(logged.result.call_id, logged.meta)

    def among(self, path: str, sent: Sequence[Message], unsent: Sequence[Message]) -> list[_Sight]:
        """Leave out what was rewound or compacted, and the reads that the model has yet to get."""
        # A running script has no message yet, and acts on what it reads at once.
        for_reads = {"", *(message.id for message in sent)}
        for_changes = for_reads | {message.id for message in unsent}
        return [
            sight
            for sight in self.by_path[path]
            if self._message_of(sight.call_id) in (for_reads if sight.is_read else for_changes)
        ]

    def _message_of(self, call_id: str) -> str:
        while call_id and call_id not in self._message_ids:
            call_id = call_id.rpartition(":")[0]  # an inner call's id extends its parent's
        return self._message_ids.get(call_id, "")


def apply(ctx: Context) -> None:
    seen = EventFold(_Sights, _Sights.note_event)
    readable = WeakKeyDictionary[Agent, set[str]]()

    def note_result(call: ToolCall, result: ToolResult) -> None:
        """Record what a call saw at once, since a script's calls have no `tool/result`."""
        seen(call.agent.session).note(call.id, result.meta)

    async def check(call: ToolCall, path: str, version: str) -> None:
        sights = seen(call.agent.session)
        action = call.agent.ctx.require(Tools).describe(call.name, call.arguments, call.agent)
        if action.old_text is None:
            await _require_seen(call, path, version, sights)
        elif path not in readable.setdefault(call.agent, set()):
            if all("earlier" in sight.observed for sight in sights.by_path[path]):
                await _require_read_permission(call, path)
            readable[call.agent].add(path)

    ctx.on("tools/result", note_result)
    ctx.on("fs/write-intent", check)


async def _require_seen(call: ToolCall, path: str, version: str, sights: _Sights) -> None:
    """Refuse unless the model had the whole file before it when it made this call."""
    sent, unsent = list(call.agent.session.history), list[Message]()
    while sent and sent[-1].role == "tool":
        unsent.append(sent.pop())
    known = _known_from(sights.among(path, sent, unsent))
    is_current, unread = _is_same(known, {"version": version}), _first_unread_line(known)
    if is_current and (not unread or call.arguments.get("command") == "insert"):
        return  # an insertion replaces nothing, so only its line number must be up to date
    if await _is_content_known(call, path, known, sent):
        return
    if known != _known_from(sights.among(path, sent + unsent, ())):
        problem = f"you read {path} in the same reply, so this was written before you saw it."
        advice = "Check your content against the file, and then write again or use an edit."
    elif is_current and unread == known.get("cut"):
        problem = f"line {unread} of {path} is too long for read, and this would replace it unseen."
        advice = "Use an edit, or delete the file first if none of it is to stay."
    elif is_current:
        problem = f"you have read only a part of {path}, and this would replace all of it."
        advice = f"Read the rest first, from offset={unread}, or use an edit."
    elif known:
        raise ToolError(f"{path} has changed since you read it. Read it again.", "FS_STALE_VERSION")
    elif _known_from(sights.by_path[path]):
        problem = f"what you saw of {path} is no longer in the conversation."
        advice = "Read it again, or use an edit."
    else:
        problem, advice = (
            f"{path} exists and you have not read it.",
            "Read it first, or use an edit.",
        )
    raise ToolError(f"{problem} {advice}", "FS_NOT_OBSERVED")


def _known_from(sights: Iterable[_Sight]) -> Json:
    """Return the latest state of a file that the model knows, with all the parts that it read."""
    known: Json = {}
    for _, observed, _ in sights:
        earlier = observed.get("earlier")
        if "parts" in observed and _is_same(known, observed):
            parts = [*known.get("parts", [_WHOLE]), *observed["parts"]]
            known = known | observed | {"parts": {*map(tuple, parts)}}
        elif not earlier:
            known = observed
        elif _is_same(known, earlier):  # an edit moves the lines, so earlier parts no longer count
            known = observed | {"parts": []} if _first_unread_line(known) else observed
    return known


def _is_same(known: Json, state: Json) -> bool:
    return any(state.get(key) and known.get(key) == state[key] for key in _IDENTITIES)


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


async def _is_content_known(call: ToolCall, path: str, known: Json, sent: list[Message]) -> bool:
    """Say whether the file is empty, was only touched, or was all that a command printed."""
    from dsh_plugins.kit.diffs import comparable_content
    from dsh_plugins.kit.observations import MAX_HASHED_BYTES, digest

    ctx = call.agent.ctx
    policy = ctx.require(SandboxPolicy).for_call(call)
    data = await comparable_content(ctx.require(Fs), path, policy, MAX_HASHED_BYTES)
    if data is None:
        return False
    if not data or (_is_same(known, {"digest": digest(data)}) and not _first_unread_line(known)):
        return True
    text = data.decode(errors="surrogateescape").replace("\r\n", "\n").removesuffix("\n")
    return any(m.role == "tool" and m.text == text for m in sent)
