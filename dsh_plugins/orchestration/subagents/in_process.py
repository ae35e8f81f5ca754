"""The providers `spawn` and `fork`: a child is one more agent of this process."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Sequence
from fnmatch import fnmatchcase

from dsh_hookspecs.agents import AgentOptions, Agents, Choices
from dsh_hookspecs.events import AssistantMessage, Event, OutputGiven, StepEnded
from dsh_hookspecs.execution import SandboxPolicy
from dsh_hookspecs.subagents import Conversation, Outcome, Subagent
from dsh_plugins.kit import Agent, Deny, Message, ToolCall, ToolError, TurnEnd, tool

_ROLE = (
    "Another agent has given you this task, and nobody can answer questions."
    " It sees only your last message, so put all that it needs there."
)
_FORKED = "You are now a copy of the agent above, made for the one task below. Do only that."
_NEEDS_A_USER = ("ask_user_question", "create_goal", "exit_plan_mode", "get_goal", "update_goal")
_ALWAYS = ("recall", "report", "run_code", "structured_output")
"""Ways to remember, to call the other tools and to answer, which a role need not list."""
_NOT_INHERITED = (
    "subagent/",
    "goal/",
    "plan/",
    "cordis/",
    "agent/inbox/",
    "output/",
    "permission/",
)


class InProcess:
    description = ""

    def __init__(self, name: str) -> None:
        self.name = name

    @contextlib.asynccontextmanager
    async def open(self, child: Subagent) -> AsyncIterator[Conversation]:
        is_fork, is_new = self.name == "fork", child.session_id is None
        agent = await child.parent.ctx.require(Agents).start(_options(child, is_fork and is_new))
        try:
            child.agent, child.session_id = agent, agent.id
            _confine(agent, child, is_fork)
            persona = f"{_ROLE}\n\n{child.role.persona}".strip()
            # A fork keeps its parent's prompt and tools, and with them the provider's cache.
            if not is_fork:
                agent.ctx.system_prompt.section("role", lambda agent: persona, order=1)
                if child.in_background:
                    _offer_report(agent, child)
            elif is_new:
                agent.inject(Message.user(f"{_FORKED} {persona}", "parent"))
            yield _Turns(agent)
        finally:
            await agent.close()
            child.agent = None


class _Turns:
    def __init__(self, agent: Agent) -> None:
        self._agent, self._running = agent, False

    async def run(self, prompt: str) -> Outcome:
        agent, self._running = self._agent, True
        try:
            end = await agent.run(Message.user(prompt, "parent"))
        finally:
            self._running = False
        output = agent.session.last(OutputGiven)
        if output and output.turn == agent.session.turn:
            return Outcome(end, agent.answer, output.value)
        if end.kind == "completed" and agent.options.choices.get("output_schema") is not None:
            end = TurnEnd("error", "it gave no structured answer.", "INVALID_OUTPUT")
        return Outcome(end, agent.answer)

    def steer(self, text: str) -> bool:
        if self._running:
            self._agent.steer(Message.user(text, "parent"))
        return self._running


def _options(child: Subagent, seeded: bool) -> AgentOptions:
    parent, role = child.parent, child.role
    if child.session_id and parent.ctx.sessions.find(child.session_id).parent != parent.id:
        problem = "it belongs to the session that this one was forked from. Start a new subagent."
        raise ToolError(problem, "UNKNOWN_AGENT")
    choices = Choices(model=role.model, permission=role.permission, max_steps=role.max_steps)
    choices["reasoning_effort"] = role.reasoning_effort
    return AgentOptions(
        session_id=child.session_id,
        resume=child.session_id is not None,
        parent=parent,
        seed=_finished_part(parent.session.events) if seeded else (),
        choices={**choices, "output_schema": role.output_schema},
    )


def _finished_part(events: Sequence[Event]) -> list[Event]:
    """Return what a fork inherits: the events before the reply whose calls are running."""
    end = len(events)
    for index in reversed(range(end)):
        if events[index].type == AssistantMessage.type:
            end = index
        if events[index].type in (AssistantMessage.type, StepEnded.type):
            break
    return [event for event in events[:end] if not event.type.startswith(_NOT_INHERITED)]


def _confine(agent: Agent, child: Subagent, is_fork: bool) -> None:
    """Limit a child to its own folder, and to the tools that its parent has and its role allows."""
    role, tools = child.role, agent.ctx.tools
    denied = (*role.disallowed_tools, *(() if is_fork else _NEEDS_A_USER))

    def matches(name: str, patterns: Sequence[str]) -> bool:
        return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)

    allowed = {
        name
        for name in tools.available(child.parent)
        if (role.tools is None or matches(name, role.tools)) and not matches(name, denied)
    }.union(_ALWAYS)

    async def guard(call: ToolCall) -> Deny | None:
        if call.name not in allowed:  # no mask hides what a plugin adds to the child's own scope
            return Deny(f"this subagent may not use {call.name}.")
        # Nor does its scope inherit the guards in its parent's.
        return await child.parent.ctx.hooks.tools_guard(call=call)

    tools.restrict(allow=allowed)
    agent.ctx.on("tools/guard", guard)
    if (workspace := child.policy().workspace) != agent.session.info.cwd:
        # Its log stays with the project, and so do the project's hooks and rules.
        agent.cwd = child.cwd
        agent.ctx.require(SandboxPolicy).adjust(lambda _, own: own._replace(workspace=workspace))


def _offer_report(agent: Agent, child: Subagent) -> None:
    async def report(output: str) -> str:
        """Tell your parent something that cannot wait for your answer. You go on working."""
        child.parent.steer(Message.user(f"{child.id} reports:\n{output}", "subagent"))
        return "Reported."

    agent.ctx.tools.register(tool(read_only=True)(report))
