"""Builds what a hook is given: the JSON on its input, and its environment."""

import contextlib
import uuid
from collections.abc import Mapping
from typing import Any, NamedTuple

from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.execution import SandboxPolicy
from dsh_hookspecs.models import Llm, ModelConfig, Models
from dsh_hookspecs.orchestration import Plan
from dsh_hookspecs.setups import Setups
from dsh_hookspecs.subagents import Subagent, Subagents
from dsh_plugins.bridges.hooks import responses, tool_shapes
from dsh_plugins.bridges.hooks.config import Hook
from dsh_plugins.bridges.hooks.dialects import CLAUDE, EVENTS, Dialect
from dsh_plugins.bridges.hooks.matching import Condition
from dsh_plugins.bridges.hooks.transcript import beside_log
from dsh_plugins.kit import Agent, ToolCall, ToolResult
from dsh_plugins.kit.lineage import ancestry

ENV_FILE_EVENTS = ("SessionStart", "CwdChanged")
_PERMISSION_MODES = {"workspace-write": "acceptEdits", "danger-full-access": "bypassPermissions"}


class HookEvent(NamedTuple):
    """An event for hooks, before it is written in Claude Code's or Codex's format."""

    event: str
    agent: Agent
    fields: Mapping[str, Any] = {}
    call: ToolCall | None = None
    result: ToolResult | None = None
    original: str | None = None
    """What a file held before the call changed it."""
    dialect: Dialect | None = None
    """Set if the event is only for the hooks of one product."""


def applies(hook: Hook, fired: HookEvent) -> bool:
    if hook.event != fired.event or fired.dialect not in (None, hook.dialect):
        return False
    if (call := fired.call) is None:
        subject = fired.fields.get(EVENTS[hook.event].subject or "", "")
        return hook.condition is None and hook.matcher.matches([str(subject)])
    names = tool_shapes.names(call.name, call.arguments, hook.dialect)
    if not hook.matcher.matches(names, call.name):
        return False
    return hook.condition is None or _meets(call, hook.condition)


def _meets(call: ToolCall, condition: Condition) -> bool:
    agent, input = call.agent, tool_shapes.claude_input(call)
    names = [*tool_shapes.names(call.name, call.arguments, CLAUDE), call.name]
    if path := input.get("file_path") or input.get("path"):
        input["file_path"] = tool_shapes.absolute(str(path), call)
    # A rule about the project's files also holds for their copies in a subagent's worktree.
    folders = {agent.session.info.cwd, agent.ctx.require(SandboxPolicy).for_agent(agent).workspace}
    home = agent.ctx.launch.env.get("HOME", "")
    return any(condition.holds(names, input, folder, home) for folder in folders)


def payload(fired: HookEvent, dialect: Dialect, transcript: str) -> Json:
    agent, root = fired.agent, root_of(fired.agent)
    model = model_of(agent)
    turn = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{root.id}/{root.session.turn}"))
    fields: Json = {
        "session_id": root.id,
        "transcript_path": transcript,
        "cwd": agent.cwd,
        "hook_event_name": fired.event,
        "permission_mode": _permission_mode(agent),
        "model": model.model,
    }
    if root.session.turn:
        fields |= {"prompt_id": turn, "turn_id": turn}
    if model.reasoning_effort:
        fields["effort"] = {"level": model.reasoning_effort}
    with contextlib.suppress(DshError):  # the request will report an unknown model
        size = agent.ctx.require(Llm).route(model).model.context_window
        fields["context_window"] = {"context_window_size": size}
    fields |= child_identity(agent)
    if fired.call:
        fields |= tool_fields(fired, fired.call, dialect)
    fields |= fired.fields
    return {key: item for key, item in fields.items() if key not in dialect.omits}


def tool_fields(fired: HookEvent, call: ToolCall, dialect: Dialect) -> Json:
    fields: Json = {
        "tool_name": tool_shapes.names(call.name, call.arguments, dialect)[0],
        "tool_input": tool_shapes.tool_input(call, dialect),
    }
    if fired.event != "PermissionRequest":
        fields["tool_use_id"] = call.id
    if fired.result:
        facts = {**fired.fields, "original": fired.original}
        fields["tool_response"] = responses.tool_response(call, fired.result, dialect, facts)
    return fields


def environment(hook: Hook, agent: Agent) -> dict[str, str]:
    root = root_of(agent)
    # When dsh runs inside one of those products, their variables are not meant for these hooks.
    inherited = ("CLAUDE_PLUGIN_", "CLAUDE_ENV_FILE", "CLAUDE_EFFORT")
    env = {key: item for key, item in agent.ctx.launch.env.items() if not key.startswith(inherited)}
    if setups := agent.ctx.get(Setups):
        env |= setups.at(root.session.info.cwd).variables
    env |= {"CLAUDE_PROJECT_DIR": root.session.info.cwd, **hook.origin.env}
    if hook.event in ENV_FILE_EVENTS:
        env["CLAUDE_ENV_FILE"] = str(beside_log(root, "env.sh"))
    if effort := model_of(agent).reasoning_effort:
        env["CLAUDE_EFFORT"] = effort
    return env


def child_identity(agent: Agent) -> Json:
    """Return the id and the type of an agent that is a subagent, and nothing for any other."""
    if (parent := agent.options.parent) is None:
        return {}
    children = subagents.children(parent) if (subagents := agent.ctx.get(Subagents)) else ()
    plain = {"agent_id": agent.id, "agent_type": tool_shapes.GENERAL_AGENT}
    return next((identity(child) for child in children if child.agent is agent), plain)


def identity(child: Subagent) -> Json:
    is_plain = child.role.name in ("spawn", "fork")
    kind = tool_shapes.GENERAL_AGENT if is_plain else child.role.name
    return {"agent_id": child.id, "agent_type": kind}


def root_of(agent: Agent) -> Agent:
    return ancestry(agent)[-1]


def model_of(agent: Agent) -> ModelConfig:
    models, header = agent.ctx.get(Models), agent.session.header
    return models.current(agent) if models else header.config if header else ModelConfig("", "")


def _permission_mode(agent: Agent) -> str:
    if (plan := agent.ctx.get(Plan)) and plan.active(agent):
        return "plan"
    return _PERMISSION_MODES.get(agent.ctx.require(SandboxPolicy).for_agent(agent).mode, "default")
