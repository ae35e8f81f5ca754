"""Shift-Tab, which steps through plan mode and the presets, and `/permission`'s completions."""

from typing import Literal
from weakref import WeakSet

from dsh_hookspecs.approval import Permission
from dsh_hookspecs.execution import Mode
from dsh_hookspecs.orchestration import Plan
from dsh_hookspecs.terminal import Option, Terminal
from dsh_plugins.kit import Agent, Context, inject, plugin

_Step = Mode | Literal["plan"]
_STEPS: dict[_Step, str] = {
    "workspace-write": "Change files in the workspace",
    "plan": "Change nothing until you approve a plan",
    "read-only": "Change nothing",
    "danger-full-access": "No sandbox",
}
_VERBS = ("allow", "ask", "deny", "forget")


@plugin
class PresetKey:
    terminal: Terminal = inject()

    def apply(self, ctx: Context) -> None:
        self._had_full_access = WeakSet[Agent]()
        self.terminal.key("s-tab", self._step, "Switch between plan mode and the presets")
        self.terminal.completions("permission", _complete)

    async def _step(self, agent: Agent) -> None:
        permission, plan = agent.ctx.require(Permission), agent.ctx.get(Plan)
        preset = permission.preset(agent)
        if preset == "danger-full-access":
            self._had_full_access.add(agent)
        steps = [step for step in _STEPS if plan or step != "plan"]
        if agent not in self._had_full_access:  # one key too many must not switch the sandbox off
            steps.remove("danger-full-access")
        present = steps.index("plan" if plan and plan.active(agent) else preset)
        choice: int | None = (present + 1) % len(steps)
        if self.terminal.conversation.busy:  # passing through a narrower step would end its work
            question = "Which permission? A narrower one stops running commands and jobs."
            options = [Option(step, _STEPS[step]) for step in steps]
            choice = await self.terminal.choose(question, options, selected=present)
        if choice is None:
            return
        if (step := steps[choice]) != "plan":
            permission.choose(agent, step)
        if plan:
            plan.set(agent, step == "plan")


def _complete(agent: Agent, earlier: str) -> list[Option]:
    if earlier == "forget":
        rules = agent.ctx.require(Permission).rules(agent.session.info.cwd)
        return [Option(rule.text, rule.verdict) for rule in rules if rule.remembered]
    presets = [Option(step, about) for step, about in _STEPS.items() if step != "plan"]
    return [] if earlier else [*presets, *(Option(verb, "a rule") for verb in _VERBS)]
