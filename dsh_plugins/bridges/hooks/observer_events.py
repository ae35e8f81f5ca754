"""The events that only tell hooks what has happened."""

import trio

from dsh_hookspecs import Json, Next
from dsh_hookspecs.agents import Agents
from dsh_hookspecs.errors import ModelError
from dsh_hookspecs.events import Event
from dsh_hookspecs.models import Reply, Request, Usage
from dsh_hookspecs.sessions import Session
from dsh_plugins.bridges.hooks.bridge import Bridge
from dsh_plugins.bridges.hooks.payloads import Occasion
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
        agent: Agent | None = agents.live.get(session.id) if agents else None
        return agent

    async def _around_request(self, request: Request, call_next: Next[Reply]) -> Reply | None:
        if request.purpose != "step" or (agent := self._agent(request.session)) is None:
            return None
        await self._bridge.fire(Occasion("PreModelRequest", agent))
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
            self._bridge.announce(Occasion("PostModelRequest", agent, fields))

    def _on_event(self, event: Event, session: Session) -> None:
        if event.type.startswith(("assistant/", "hook/")) or not (agent := self._agent(session)):
            return
        state, data = self._bridge.state(agent), event.data

        def announce(name: str, **fields: object) -> None:
            self._bridge.announce(Occasion(name, agent, fields))

        match event.type:
            case "turn/start" | "approval/decided":
                state.stop_waiting()
            case "turn/end":
                state.end_turn()
                if not agent.options.parent:
                    self._turn_ended(agent, data["reason"])
            case "agent/cwd":
                before = [e.data["cwd"] for e in session.events if e.type == event.type][-2:-1]
                old = before[0] if before else session.info.cwd
                announce("CwdChanged", old_cwd=old, new_cwd=data["cwd"])
            case "model/selected":
                old = session.header.config.model if session.header else ""
                announce("PostModelSwitch", from_model=old, to_model=data["model"])
            case "user/message" if data["message"]["source"].startswith(_INSTRUCTIONS):
                path = data["message"]["source"].removeprefix(_INSTRUCTIONS)
                reason = "session_start" if session.step == 1 else "nested_traversal"
                announce("InstructionsLoaded", file_path=path, load_reason=reason)
            case "command/run":
                line = f"/{data['name']} {data['arguments']}".strip()
                names = {"command_name": data["name"], "command_args": data["arguments"]}
                state.command = {**names, "prompt": line}
            case "command/done":
                state.command = None
            case "agent/inbox/spliced" if state.command:
                state.expansions |= {message["id"]: state.command for message in data["inserted"]}

    def _turn_ended(self, agent: Agent, reason: Json) -> None:
        if reason["kind"] == "aborted":
            self._bridge.announce(Occasion("Interrupt", agent))
        elif reason["kind"] in ("error", "max-tokens"):
            error = reason.get("error", {})
            fields = {
                "error": _FAILURES.get(error.get("code", ""), "unknown"),
                "error_details": error.get("message", ""),
                "last_assistant_message": agent.answer,
            }
            self._bridge.announce(Occasion("StopFailure", agent, fields))
        self._bridge.notify(agent, "idle_prompt", "dsh is waiting for your input")


def _tokens(usage: Usage) -> Json:
    total = usage.input_tokens + usage.output_tokens
    return dict(zip(_USAGE_KEYS, usage, strict=True)) | {"total_tokens": total}
