"""The events that only tell hooks what has happened."""

import trio

from dsh_hookspecs import Json, Next, events
from dsh_hookspecs.agents import Agents, TurnEnd
from dsh_hookspecs.errors import ModelError
from dsh_hookspecs.events import Event
from dsh_hookspecs.models import Reply, Request, Usage
from dsh_hookspecs.sessions import Session
from dsh_plugins.bridges.hooks.bridge import Bridge
from dsh_plugins.bridges.hooks.payloads import HookEvent
from dsh_plugins.kit import Agent

_INSTRUCTIONS = "fact:instructions:"
_FAILURES = {
    "RATE_LIMIT": "rate_limit",
    "AUTH": "authentication_failed",
    "MISSING_CREDENTIAL": "authentication_failed",
    "QUOTA": "billing_error",
    "INVALID_REQUEST": "invalid_request",
    "CONTEXT_WINDOW_EXCEEDED": "invalid_request",
    "SERVER": "server_error",
    "MAX_TOKENS": "max_output_tokens",
}
_USAGE_KEYS = (
    "input_tokens",
    "output_tokens",
    "cached_input_tokens",
    "cache_write_input_tokens",
    "reasoning_output_tokens",
)


class ObserverEvents:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        bridge.ctx.on("session/event", self._on_event)
        bridge.ctx.on("llm/stream", self._around_request)

    def _agent(self, session: Session) -> Agent | None:
        agents = self._bridge.ctx.get(Agents)
        return agents.live.get(session.id) if agents else None

    async def _around_request(self, request: Request, call_next: Next[Reply]) -> Reply | None:
        if request.purpose != "step" or (agent := self._agent(request.session)) is None:
            return None
        await self._bridge.fire(HookEvent("PreModelRequest", agent))
        fields: Json = {"status": "failed", "error": None, "token_usage": None}
        try:
            reply = await call_next()
            fields |= {"status": "completed", "token_usage": reply.usage and _tokens(reply.usage)}
            return reply
        except ModelError as error:
            fields["error"] = str(error)
            raise
        except trio.Cancelled:
            fields["status"] = "interrupted"
            raise
        finally:
            self._bridge.announce(HookEvent("PostModelRequest", agent, fields))

    def _on_event(self, event: Event, session: Session) -> None:
        if event.type == events.ReplyChunk.type or not (agent := self._agent(session)):
            return
        state = self._bridge.state(agent)

        def announce(name: str, **fields: object) -> None:
            self._bridge.announce(HookEvent(name, agent, fields))

        match payload := event.payload:
            case events.TurnStarted() | events.ApprovalDecided():
                state.stop_waiting()
            case events.TurnEnded():
                state.end_turn()
                if not agent.options.parent:
                    self._turn_ended(agent, payload.reason)
            case events.CwdChanged() if self._bridge.hooks(agent, "CwdChanged"):
                earlier = (
                    e.read(events.CwdChanged) for e in reversed(session.events) if e.seq < event.seq
                )
                old = next((move.cwd for move in earlier if move), session.info.cwd)
                announce("CwdChanged", old_cwd=old, new_cwd=payload.cwd)
            case events.ModelSelected():
                old = session.header.config.model if session.header else ""
                announce("PostModelSwitch", from_model=old, to_model=payload.model)
            case events.UserMessage(message=message) if message.source.startswith(_INSTRUCTIONS):
                path = message.source.removeprefix(_INSTRUCTIONS)
                reason = "session_start" if session.step == 1 else "nested_traversal"
                announce("InstructionsLoaded", file_path=path, load_reason=reason)
            case events.CommandStarted(name=name, arguments=arguments):
                line = f"/{name} {arguments}".strip()
                state.command = {"command_name": name, "command_args": arguments, "prompt": line}
            case events.CommandEnded():
                state.command = None
            case events.InboxChanged() if state.command:
                state.expansions |= {message.id: state.command for message in payload.inserted}

    def _turn_ended(self, agent: Agent, end: TurnEnd) -> None:
        if end.kind == "aborted":
            self._bridge.announce(HookEvent("Interrupt", agent))
        elif end.kind in ("error", "max-tokens"):
            fields = {
                "error": _FAILURES.get(end.code, "unknown"),
                "error_details": end.message,
                "last_assistant_message": agent.answer,
            }
            self._bridge.announce(HookEvent("StopFailure", agent, fields))
        self._bridge.notify(agent, "idle_prompt", "dsh is waiting for your input")


def _tokens(usage: Usage) -> Json:
    total = usage.input_tokens + usage.output_tokens
    return dict(zip(_USAGE_KEYS, usage, strict=True)) | {"total_tokens": total}
