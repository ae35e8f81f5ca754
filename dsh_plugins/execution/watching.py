"""Connects a `subprocess` service to the agents' calls, turns and presets."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Protocol

from dsh_hookspecs.execution import SandboxPolicy
from dsh_hookspecs.tools import Tools

if TYPE_CHECKING:
    from dsh_core import Context
    from dsh_hookspecs import Next
    from dsh_hookspecs.agents import Agent
    from dsh_hookspecs.execution import Mode, Policy
    from dsh_hookspecs.tools import ToolCall, ToolResult

_WORDS_OF_FAILURE = (
    *("not ", "no such", "denied", "read-only", "busy", "fail", "err", "unable", "unreach"),
    *("unauthorized", "invalid", "login", "masked_by_dsh"),
)
Inspection = Literal["quick", "full", "accept"]
"""`quick` follows a call. `full` also searches for new repositories, after a turn or before an
unconfined call. `accept` follows an unconfined call, whose changes the user has allowed."""


class Watched(Protocol):
    """The methods of a `subprocess` service that `watch_agents` calls."""

    def has_run(self) -> bool: ...

    async def inspect(self, kind: Inspection) -> Sequence[str]:
        """Undo changes to protected files and name them, or with `accept` keep them."""

    async def explain(self, output: str, cwd: str, policy: Policy) -> Sequence[str]:
        """Say what the sandbox refused, going by the output of a command."""

    async def narrow(self, session: str, mode: Mode) -> None:
        """End what runs for a session with more rights than these."""


def watch_agents(ctx: Context, service: Watched) -> None:
    """Have a service inspect protected files after calls and turns, and follow the presets."""

    async def around(call: ToolCall, call_next: Next[ToolResult]) -> ToolResult:
        """A shell that lasts over many calls never exits, so look after each."""
        policies = call.agent.ctx.get(SandboxPolicy) if service.has_run() else None
        unconfined = policies is not None and _is_unconfined(call, policies)
        notices = [*await service.inspect("full")] if unconfined else []
        result = await call_next()
        notices += await service.inspect("accept" if unconfined else "quick")
        policies = call.agent.ctx.get(SandboxPolicy) if service.has_run() else None
        if policies and _may_show_a_refusal(call, result.text):
            policy = policies.for_call(call)
            notices += await service.explain(result.text, _last_folder(call), policy)
        return _with_notices(result, notices)

    def after_turn(agent: Agent) -> None:
        if agent.status == "idle" and service.has_run() and ctx.loaded:
            ctx.spawn(service.inspect, "full")

    def narrowed(session: str, mode: Mode) -> None:
        ctx.spawn(service.narrow, session, mode)

    ctx.on("tools/execute", around, trylast=True)
    ctx.on("agent/status", after_turn)
    ctx.on("permission/narrowed", narrowed)


def _with_notices(result: ToolResult, notices: Sequence[str]) -> ToolResult:
    notes = [f"[sandbox: {notice}]" for notice in notices]
    return result._replace(text="\n".join([result.text, *notes])) if notes else result


def _is_command(call: ToolCall) -> bool:
    action = call.agent.ctx.require(Tools).describe(call.name, call.arguments, call.agent)
    return action.kind == "execute"


def _may_show_a_refusal(call: ToolCall, text: str) -> bool:
    """Pick out a command's output with words of failure, so that all else costs no further look."""
    lowered = text.lower()
    if not any(word in lowered for word in _WORDS_OF_FAILURE):
        return False
    return _is_command(call) or "job_id" in call.arguments


def _is_unconfined(call: ToolCall, policies: SandboxPolicy) -> bool:
    """Say whether a call has no sandbox. The first test is cheap; plan mode can overrule it."""
    may_be = (call.granted or policies.preset(call.agent)) == "danger-full-access"
    return may_be and policies.for_call(call).mode == "danger-full-access"


def _last_folder(call: ToolCall) -> str:
    """Guess where a command ran, since its errors name files relative to that."""
    workdir, command = call.arguments.get("workdir"), str(call.arguments.get("command", ""))
    start = folder = os.path.join(call.agent.cwd, workdir if isinstance(workdir, str) else "")
    for name in re.findall(r"""(?:^|[;&\n] *)cd +["']?([^"';&|\n]*[^"';&| \n])""", command):
        folder = start if name == "-" else name if name[0] == "~" else os.path.join(folder, name)
    return folder
