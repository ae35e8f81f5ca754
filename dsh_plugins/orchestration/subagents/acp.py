"""The provider `acp`: any agent that speaks the Agent Client Protocol."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import attrs

from dsh_hookspecs import Json
from dsh_hookspecs.metering import Meter
from dsh_hookspecs.models import Usage
from dsh_hookspecs.subagents import Conversation, Outcome, Subagent
from dsh_plugins.kit import ConfigError, Context, ToolError, TurnEnd
from dsh_plugins.kit.jsonrpc import Peer
from dsh_plugins.orchestration.subagents import rpc

inject = rpc.SERVICES
_PROTOCOL_VERSION = 1
_ENDS = {
    "end_turn": TurnEnd("completed"),
    "max_tokens": TurnEnd("max-tokens", "it ran out of tokens.", "MAX_TOKENS"),
    "max_turn_requests": TurnEnd("limit", "it reached its limit on steps.", "MAX_STEPS"),
    "refusal": TurnEnd("blocked", "it refused.", "REFUSED"),
    "cancelled": TurnEnd("aborted", "it was cancelled.", "CANCELLED"),
}


@attrs.define(kw_only=True)
class Config(rpc.Settings):
    name: str = "acp"
    description: str = "Another agent, with tools of its own. Use it if the user asks for it."
    approve: bool = True
    """Answer its requests for permission with yes. The sandbox around it holds either way."""


def apply(ctx: Context, config: Config) -> None:
    if not config.command:
        raise ConfigError("config.command is empty. Name the agent's program and its arguments.")
    ctx.subagents.register(AcpAgents(ctx, config))


class AcpAgents:
    def __init__(self, ctx: Context, config: Config) -> None:
        self._ctx, self._config = ctx, config
        self.name, self.description = config.name, config.description

    @contextlib.asynccontextmanager
    async def open(self, child: Subagent) -> AsyncIterator[Conversation]:
        role = child.role
        if role.model or role.max_steps or role.output_schema is not None:
            problem = f"{self.name} takes no model, limit on steps or schema."
            raise ToolError(problem, "INVALID_ARGS")
        conversation = _Conversation(self._ctx, self._config, child)
        methods = {
            "session/update": conversation.on_update,
            "session/request_permission": conversation.permit,
        }
        async with rpc.connect(self._ctx, self._config, child, methods) as peer:
            with rpc.failures(self._ctx, self.name, starting=True):
                await conversation.begin(peer)
            yield conversation


class _Conversation:
    _peer: Peer

    def __init__(self, ctx: Context, config: Config, child: Subagent) -> None:
        self._ctx, self._config, self._child = ctx, config, child
        self._persona = "" if child.session_id else child.role.persona
        self._chunks: list[str] = []
        self._replying = False
        self._dollars: float | None = None
        """For the whole session, as it last reported."""

    async def begin(self, peer: Peer) -> None:
        self._peer, child = peer, self._child
        hello = await peer.request("initialize", {"protocolVersion": _PROTOCOL_VERSION})
        if hello["protocolVersion"] != _PROTOCOL_VERSION:
            raise ConfigError(f"it speaks version {hello['protocolVersion']} of the protocol.")
        place, able = {"cwd": child.cwd, "mcpServers": []}, hello.get("agentCapabilities") or {}
        if child.session_id is None:
            child.session_id = str((await peer.request("session/new", place))["sessionId"])
        elif able.get("loadSession"):
            await peer.request("session/load", {"sessionId": child.session_id, **place})
        else:
            raise ConfigError("it cannot resume a conversation. Start a new subagent.")

    async def run(self, prompt: str) -> Outcome:
        text, self._persona = f"{self._persona}\n\n{prompt}".strip(), ""
        session, before = {"sessionId": self._child.session_id}, self._dollars or 0
        self._chunks = []
        try:
            with rpc.failures(self._ctx, self._config.name):
                reply = await self._peer.request(
                    "session/prompt",
                    {**session, "prompt": [{"type": "text", "text": text}]},
                    on_cancel=lambda id: self._peer.notify("session/cancel", session),
                )
                end = _ENDS[reply["stopReason"]]
        except ToolError as error:
            end = TurnEnd("error", str(error), error.code)
        finally:
            if meter := self._ctx.get(Meter):
                cost = None if self._dollars is None else max(0.0, self._dollars - before)
                meter.charge(self._child.parent, f"{self._config.name}/default", Usage(), cost)
        return Outcome(end, self._ctx.credentials.redact("".join(self._chunks)))

    def steer(self, text: str) -> bool:
        return False

    def on_update(self, params: Any) -> None:
        """Collect its answer, which is what it says after its last tool call."""
        match params["update"]:
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(text)}}:
                self._chunks = self._chunks if self._replying else []
                self._chunks.append(text)
                self._replying = True
            case {"sessionUpdate": "tool_call"}:
                self._replying = False
            case {"cost": {"amount": int(dollars) | float(dollars), "currency": "USD"}}:
                self._dollars = dollars

    def permit(self, params: Any) -> Json:
        wanted = "allow_once" if self._config.approve else "reject_once"
        for option in params["options"]:
            if option["kind"] == wanted:
                return {"outcome": {"outcome": "selected", "optionId": option["optionId"]}}
        return {"outcome": {"outcome": "cancelled"}}
