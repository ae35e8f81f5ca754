"""Tells the model and the user what a script or a Ralph loop had finished when it was cut off.

The result of such a call holds only its own output, and a crash leaves it none. The calls and the
rounds inside it are in the log, however, so the account is made from there.
"""

from collections.abc import Iterator, Sequence

from dsh_hookspecs import events
from dsh_plugins.kit import Agent, Message, json

RALPH_LABEL = "Ralph, round "
_SOURCE = "interrupted-work"
_MAX_ITEMS, _MAX_CHARS, _MAX_ARGUMENT_CHARS = 100, 20_000, 200


def tell_after_crash(agent: Agent, tools: Sequence[str]) -> None:
    """Give an account of each call of these tools that was running when the process died."""
    step = _last_step(agent)
    queued = (m for each in step if isinstance(each, events.InboxChanged) for m in each.inserted)
    if any(message.source == _SOURCE for message in queued):  # at an earlier resume
        return
    lost = {p.result.call_id for p in step if isinstance(p, events.ToolMessage) and _is_unknown(p)}
    for call in step:
        if isinstance(call, events.ToolStarted) and call.name in tools and call.call_id in lost:
            done = finished_work(agent, call.call_id) or "It had finished nothing."
            agent.inject(Message.user(f"Your {call.name} call was cut off. {done}", _SOURCE))
            agent.ctx.notice(
                f"the {call.name} call was cut off, and does not restart by itself. Its changes"
                " are in your files, and the model is told how far it got. Ask it to go on."
            )


def finished_work(agent: Agent, call_id: str) -> str:
    """List the last calls and rounds that a call of the present step has finished."""
    items = [*_items(_last_step(agent), call_id)]
    if not items:
        return ""
    shown = items[-_MAX_ITEMS:]
    lines = [f"- {item[: _MAX_CHARS // len(shown)]}\n" for item in shown]
    earlier = f" {len(items) - len(shown)} earlier steps, then" if items != shown else ""
    return f"Do not repeat what it had finished:{earlier}\n{''.join(lines)}"


def _items(step: Sequence[object], call_id: str) -> Iterator[str]:
    names: dict[str, str] = {}
    is_ours = False
    for payload in step:
        match payload:
            case events.ToolStarted():
                is_ours = payload.call_id == call_id
            case events.ScriptCallStarted() if payload.parent_call_id == call_id:
                arguments = json.dumps(payload.arguments).decode()[:_MAX_ARGUMENT_CHARS]
                names[payload.call_id] = f"{payload.name} {arguments}"
            case events.ScriptCallEnded() if payload.call_id in names:
                if not _is_unknown(payload):
                    yield f"{names[payload.call_id]}: {payload.text}"
            case events.SubagentStarted() if is_ours and payload.label.startswith(RALPH_LABEL):
                names[payload.id] = payload.label
            case events.SubagentEnded() if payload.id in names:
                if payload.reason.kind == "completed":
                    yield f"{names[payload.id]}: {payload.text}"


def _is_unknown(result: events.ToolMessage | events.ScriptCallEnded) -> bool:
    return bool(result.error and result.error.code == "TOOL_OUTCOME_UNKNOWN")


def _last_step(agent: Agent) -> list[object]:
    """Return the payloads of the events since the last step began."""
    log = agent.session.events
    starts = (n for n in reversed(range(len(log))) if log[n].type == events.StepStarted.type)
    return [event.payload for event in log[next(starts, 0) :]]
