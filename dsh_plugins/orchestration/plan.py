"""Plan mode: the sandbox is read-only until the user approves a plan."""

from argparse import ArgumentParser, BooleanOptionalAction
from collections.abc import Sequence

from dsh_hookspecs import Next, events
from dsh_hookspecs.agents import SystemPrompt
from dsh_hookspecs.approval import Approval
from dsh_hookspecs.commands import Commands
from dsh_hookspecs.execution import Policy, SandboxPolicy
from dsh_hookspecs.tools import Decision, Tools
from dsh_plugins.kit import (
    Agent,
    Context,
    Deny,
    Service,
    ToolCall,
    ToolError,
    ToolResult,
    hookimpl,
    inject,
    plugin,
    tool,
)
from dsh_plugins.kit.calls import with_code
from dsh_plugins.kit.lineage import ancestry

_ON = "Plan mode is on: you can explore, but nothing can be changed."
_CANNOT_ASK = "[Plan mode is on, so sandbox_permissions has no effect.]"
_HOW_TO_LEAVE = " When you know what to do, give your plan to exit_plan_mode."
_ESCALATION = ("sandbox_permissions", "sandbox_path", "justification")


@plugin
class PlanMode(Service):
    name = "plan"
    ctx: Context = inject()
    tools: Tools = inject()
    commands: Commands = inject()
    system_prompt: SystemPrompt = inject()
    sandbox_policy: SandboxPolicy = inject()
    confined_tools: Sequence[str] | None = None
    """The tools allowed besides the read-only ones. Default: those that are marked `sandboxed`."""

    def apply(self, ctx: Context) -> None:
        self.sandbox_policy.adjust(self._narrow)
        self.system_prompt.fact("plan", self._explain)
        about = "Plan first: nothing changes until you approve"
        self.commands.register("plan", self._command, about, "[off | TASK]")

    def active(self, agent: Agent) -> bool:
        return any((m := a.session.last(events.PlanMode)) and m.active for a in ancestry(agent))

    def set(self, agent: Agent, active: bool) -> None:
        if active != self.active(agent):
            agent.session.log(events.PlanMode(active=active))
            if active:
                self._stop_writers(agent)

    @tool(read_only=True, describe=with_code("switch_mode", "plan", "markdown"))
    async def exit_plan_mode(self, call: ToolCall, plan: str) -> str:
        """In plan mode only: show the user your plan, in Markdown. Approval lets you write."""
        if call.agent.options.parent:
            raise ToolError(
                "a subagent cannot leave plan mode. Answer with your plan.", "DELEGATED_CALLER"
            )
        if not self.active(call.agent):
            raise ToolError("plan mode is off, so go ahead.", "NOT_PLANNING")
        if not plan.strip():
            raise ToolError("the plan is empty.", "INVALID_ARGS")
        approval = self.ctx.get(Approval)
        reason = "Carry out this plan?"
        answer = await approval.ask(call, reason, plan, kind="plan") if approval else None
        if answer is None or answer.outcome == "unanswered":
            problem = "nobody is there to approve. Give the whole plan as your final answer."
            raise ToolError(problem, "PLAN_UNANSWERED")
        feedback = f" They say: {answer.feedback}" if answer.feedback else ""
        if not answer.allowed:
            raise ToolError(f"the user wants you to keep planning.{feedback}", "PLAN_REJECTED")
        self.set(call.agent, False)
        return f"The user has approved the plan. Carry it out.{feedback}"

    @hookimpl
    def cli_options(self, parser: ArgumentParser) -> None:
        help = "start in plan mode, in which nothing can be changed; or leave it"
        parser.add_argument("--plan", action=BooleanOptionalAction, help=help)

    @hookimpl
    async def agent_session_start(self, agent: Agent) -> None:
        if (wanted := agent.options.choices.get("plan")) is not None:
            self.set(agent, wanted)

    @hookimpl
    async def tools_pre_execute(self, call: ToolCall, call_next: Next[Decision]) -> None:
        """Drop a request for a wider sandbox, so that the user is not asked in vain."""
        if call.arguments.keys() & _ESCALATION and self.active(call.agent):
            arguments = {k: v for k, v in call.arguments.items() if k not in _ESCALATION}
            await call_next(call=call._replace(arguments=arguments))

    @hookimpl
    async def tools_guard(self, call: ToolCall) -> Deny | None:
        if not self.active(call.agent):
            return None
        called, listed = self.tools.available(call.agent)[call.name], self.confined_tools
        confined = getattr(called, "sandboxed", False) if listed is None else call.name in listed
        if confined or called.read_only:
            return None
        return Deny(f"{call.name} could change something, and plan mode is on.")

    @hookimpl
    async def tools_post_execute(
        self, call: ToolCall, result: ToolResult, call_next: Next[ToolResult]
    ) -> None:
        """The sandbox's refusals say how to ask for more, which would only be refused again."""
        refusal = result.text if result.error else result.text.partition("\n[sandbox: ")[2]
        if "sandbox_permissions" in refusal and self.active(call.agent):
            await call_next(result=result._replace(text=f"{result.text}\n{_CANNOT_ASK}"))

    def _stop_writers(self, agent: Agent) -> None:
        """Stop subagents and commands, since a process keeps the sandbox that it began in."""
        from dsh_hookspecs.subagents import Subagents

        subagents = self.ctx.get(Subagents)
        for child in subagents.children(agent) if subagents else ():
            if child.status == "running":
                child.interrupt()
                agent.ctx.notice(f"Plan mode has stopped {child.id}.")
        agent.ctx.hooks.permission_narrowed(session=ancestry(agent)[-1].id, mode="read-only")

    def _narrow(self, agent: Agent, policy: Policy) -> Policy:
        return policy._replace(mode="read-only") if self.active(agent) else policy

    def _explain(self, agent: Agent) -> str | None:
        if not self.active(agent):
            return "Plan mode is off." if agent.session.last(events.PlanMode) else None
        can_leave = not agent.options.parent and "exit_plan_mode" in self.tools.available(agent)
        return _ON + _HOW_TO_LEAVE if can_leave else _ON

    async def _command(self, agent: Agent, text: str) -> str:
        if text.lower() == "off":
            self.set(agent, False)
            return "Plan mode is off."
        self.set(agent, True)
        if text and text.lower() != "on":
            agent.followup(text)
        return "Plan mode is on. Nothing can be changed until you approve a plan, or /plan off."
