"""The `permission` service: presets, rules, and leaving the sandbox for one call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from dsh_hookspecs import events
from dsh_hookspecs.execution import Mode, Policy, SandboxPolicy
from dsh_hookspecs.setups import Setups
from dsh_plugins.governance.project_records import ProjectRecords
from dsh_plugins.governance.sandbox_policy import PRESETS, checked_preset
from dsh_plugins.kit import (
    Agent,
    Allow,
    Ask,
    ConfigError,
    Context,
    Deny,
    Service,
    ToolCall,
    hookimpl,
    inject,
    plugin,
)
from dsh_plugins.kit.lineage import ancestry

if TYPE_CHECKING:
    from dsh_hookspecs.approval import Rule, Verdict

VERDICTS: tuple[Verdict, ...] = ("allow", "ask", "deny")


@plugin
class Permissions(Service):
    name = "permission"
    ctx: Context = inject()
    sandbox_policy: SandboxPolicy = inject()
    allow: Sequence[str] = ()
    """Calls that need no question, such as `danger-full-access:bash(git push)`."""
    ask: Sequence[str] = ()
    """Calls that the user is asked about, such as `edit(migrations/**)`."""
    deny: Sequence[str] = ()
    """Calls that never run, such as `bash(git push *)`."""

    def apply(self, ctx: Context) -> None:
        async def command(agent: Agent, line: str) -> str:
            from dsh_plugins.governance.permission_command import run

            return run(self, agent, line)

        def offer(ctx: Context) -> None:
            hint = "[PRESET | allow|ask|deny|forget RULE]"
            ctx.commands.register(
                "permission", command, "Show or change what the agent may do", hint
            )

        self._remembered = ProjectRecords(ctx.launch.home / "permissions.json")
        self._configured = [_rule(v, text) for v in VERDICTS for text in getattr(self, v)]
        self.sandbox_policy.adjust(self._close_denied_paths)
        ctx.inject(["commands"], offer)

    @property
    def default(self) -> Mode:
        return self.sandbox_policy.mode

    def preset(self, agent: Agent) -> Mode:
        return self.sandbox_policy.preset(agent)

    def choose(self, agent: Agent, preset: Mode) -> None:
        before = self.preset(agent)
        agent.session.log(events.PresetChosen(preset=checked_preset(preset)))
        if PRESETS.index(preset) < PRESETS.index(before):
            agent.ctx.hooks.permission_narrowed(session=ancestry(agent)[-1].id, mode=preset)

    def rules(self, folder: str) -> Sequence[Rule]:
        others = setups.at(folder).rules if (setups := self.ctx.get(Setups)) else ()
        return [*self._own_rules(folder), *others]

    async def unreadable(self, call: ToolCall) -> Callable[[str], bool] | None:
        if not (rules := self._rules_of(call.agent)):
            return None
        from dsh_plugins.governance.file_rules import unreadable

        return await unreadable(call, rules)

    def _own_rules(self, folder: str) -> Sequence[Rule]:
        try:
            stored = self._remembered.get(folder).items()
            return [*self._configured, *(_rule(v, text, remembered=True) for text, v in stored)]
        except ConfigError as error:
            path = str(self._remembered.path)
            raise error if path in str(error) else ConfigError(f"{path}: {error}") from None

    def remember(self, folder: str, verdict: Verdict, text: str) -> None:
        rule = _rule(verdict, text)
        self._remembered.update(folder, lambda rules: rules | {rule.text: verdict})

    def forget(self, folder: str, text: str) -> None:
        if text not in self._remembered.get(folder):
            raise ConfigError(f"no rule {text!r} is remembered here. /permission lists them.")
        self._remembered.update(folder, lambda rules: {t: v for t, v in rules.items() if t != text})

    @hookimpl
    async def agent_session_start(self, agent: Agent) -> None:
        self._own_rules(agent.session.info.cwd)  # a damaged file stops the start, not each call
        if self._configured and not agent.options.parent:
            from dsh_plugins.governance.rules import unmatchable

            for text in unmatchable(self._configured, agent.ctx.tools.available(agent)):
                agent.ctx.notice(text)

    @hookimpl
    async def tools_guard(self, call: ToolCall) -> Deny | None:
        if not (rules := self._rules_of(call.agent)):
            return None
        from dsh_plugins.governance.consent import find_denial

        return await find_denial(call, rules)

    @hookimpl(trylast=True)
    async def tools_authorize(self, call: ToolCall, decision: Allow | Ask) -> Allow | Deny | None:
        rules, wanted = self._rules_of(call.agent), self._escalation(call)
        if not (rules or wanted or isinstance(decision, Ask) or is_unconfined_change(call)):
            return None
        from dsh_plugins.governance.consent import authorize

        return await authorize(call._replace(granted=wanted), decision, rules)

    def _close_denied_paths(self, agent: Agent, policy: Policy) -> Policy:
        if not (denials := tuple(r for r in self._rules_of(agent) if r.verdict == "deny")):
            return policy
        from dsh_plugins.governance.file_rules import denied_globs

        reads, edits = denied_globs(denials, ancestry(agent)[-1].session.info.cwd)
        return policy._replace(denied_reads=reads, denied_edits=edits)

    def _rules_of(self, agent: Agent) -> Sequence[Rule]:
        return self.rules(ancestry(agent)[-1].session.info.cwd)

    def _escalation(self, call: ToolCall) -> str | None:
        """Return the wider access that a call asks for. Some models fill in every parameter."""
        wanted = call.arguments.get("sandbox_permissions")
        if wanted in ("secrets", "readable", "writable"):
            policy = self.sandbox_policy.for_agent(call.agent)
            has_it = policy.mode == PRESETS[-1] or (wanted == "secrets" and policy.reveals_secrets)
            return None if has_it else str(wanted)
        if wanted not in PRESETS:
            return None
        present = self.sandbox_policy.for_agent(call.agent).mode
        return checked_preset(wanted) if PRESETS.index(wanted) > PRESETS.index(present) else None


def is_unconfined_change(call: ToolCall) -> bool:
    """Say whether a call could break `read-only`, because an MCP server runs unsandboxed."""
    if not call.name.startswith("mcp__"):
        return False
    ctx = call.agent.ctx
    tool = ctx.tools.available(call.agent)[call.name]
    return not tool.read_only and ctx.require(SandboxPolicy).for_call(call).mode == "read-only"


@lru_cache(maxsize=10_000)
def _rule(verdict: str, text: str, *, remembered: bool = False) -> Rule:
    from dsh_hookspecs.approval import Rule
    from dsh_plugins.governance.rules import parse

    parse(text)
    if verdict not in VERDICTS:
        raise ConfigError(f"the rule {text!r} must be allow, ask or deny, not {verdict!r}.")
    return Rule(verdict, text.strip(), remembered)
