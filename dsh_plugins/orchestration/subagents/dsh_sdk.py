"""The provider `dsh-sdk`: a second dsh, with plugins and settings of its own."""

from __future__ import annotations

import contextlib
import re
from collections.abc import AsyncIterator, Sequence
from itertools import pairwise
from typing import Any

import attrs

from dsh_hookspecs import Json
from dsh_hookspecs.events import Event
from dsh_hookspecs.metering import Meter
from dsh_hookspecs.subagents import Conversation, Outcome, Subagent
from dsh_plugins.kit import Context, TurnEnd
from dsh_plugins.kit.jsonrpc import Peer
from dsh_plugins.orchestration.subagents import rpc

inject = rpc.SERVICES


@attrs.define(kw_only=True)
class Config(rpc.Settings):
    name: str = "dsh-sdk"
    description: str = "A separate dsh, with plugins of its own. Use it if the user asks for it."
    command: Sequence[str] = ()
    """Default: this dsh."""
    args: Sequence[str] = ()
    """For `dsh sdk`, such as `--patch FILE`."""
    api_key_env: str = "DEEPSEEK_API_KEY"
    home_variable: str = "DSH_HOME"


def apply(ctx: Context, config: Config) -> None:
    ctx.subagents.register(Runtimes(ctx, config))


class Runtimes:
    def __init__(self, ctx: Context, config: Config) -> None:
        self._ctx, self._config = ctx, config
        self.name, self.description = config.name, config.description

    @contextlib.asynccontextmanager
    async def open(self, child: Subagent) -> AsyncIterator[Conversation]:
        ctx, config, role = self._ctx, self._config, child.role
        # With -P, no module of the workspace can stand in for one of ours.
        program = config.command or [ctx.subprocess.program("python"), "-P", "-m", "dsh_core"]
        config = attrs.evolve(config, command=[*program, "sdk", *config.args])
        options = {
            "permission": "danger-full-access",  # the whole of it runs inside the child's sandbox
            "instructions": role.persona,
            "model": role.model,
            "maxSteps": role.max_steps,
            "outputSchema": role.output_schema,
        }
        conversation = _Conversation(ctx, self.name, child)
        methods = {"session.event": conversation.on_update}
        words = (word for argument in config.args for word in re.split("(?<=^--patch)=", argument))
        patches = [file for flag, file in pairwise(words) if flag == "--patch"]
        async with rpc.connect(ctx, config, child, methods, readable=patches) as peer:
            with rpc.failures(ctx, self.name, starting=True):
                await conversation.begin(peer, options)
            yield conversation


class _Conversation:
    _peer: Peer

    def __init__(self, ctx: Context, name: str, child: Subagent) -> None:
        self._ctx, self._name, self._child = ctx, name, child

    async def begin(self, peer: Peer, options: Json) -> None:
        self._peer, id = peer, self._child.session_id
        method = "session/resume" if id else "session/new"
        opened = await peer.request(method, {"sessionId": id, "options": options})
        self._child.session_id = opened["sessionId"]

    async def run(self, prompt: str) -> Outcome:
        session = {"sessionId": self._child.session_id}
        with rpc.failures(self._ctx, self._name):
            summary = await self._peer.request(
                "session/run",
                {**session, "contentBlocks": [{"type": "text", "text": prompt}]},
                on_cancel=lambda id: self._peer.notify("session/cancel", session),
            )
            error = summary["error"] or {}
            end = TurnEnd(summary["outcome"], error.get("message", ""), error.get("code", ""))
            return Outcome(end, self._ctx.credentials.redact(summary["text"]), summary["value"])

    def steer(self, text: str) -> bool:
        """Refuse, since a message that arrives just as its turn ends would go unanswered."""
        return False

    def on_update(self, params: Any) -> None:
        """Charge each request as it ends, so that an interrupted subagent is counted too."""
        if meter := self._ctx.get(Meter):
            for _, model, spend in meter.charges([Event(**params["event"])]):
                meter.charge(self._child.parent, model, spend.usage, spend.cost)
