"""Keeps the hooks of each live agent, and fires events for them."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

import trio

from dsh_core.tasks import Signal
from dsh_core.wording import describe
from dsh_hookspecs import Json
from dsh_hookspecs.setups import Setups
from dsh_plugins.bridges.hooks import inspection, payloads
from dsh_plugins.bridges.hooks.commands import scripts_of
from dsh_plugins.bridges.hooks.config import Hook
from dsh_plugins.bridges.hooks.matching import Matcher
from dsh_plugins.bridges.hooks.payloads import HookEvent
from dsh_plugins.bridges.hooks.runner import PendingVerdict, Runner, select
from dsh_plugins.bridges.hooks.sources import Source, find_sources
from dsh_plugins.bridges.hooks.verdicts import AddedContext, Verdict
from dsh_plugins.kit import Agent, ConfigError, Context, Message

NOTIFY_AFTER_SECONDS = {"permission_prompt": 1, "idle_prompt": 60}


class SessionHooks:
    """The trusted hooks of one session, by event."""

    def __init__(self, sources: Sequence[Source], paths: Sequence[Path] = ()) -> None:
        self.paths = paths or [source.origin.path for source in sources]
        """The files that had hooks at the start. One may be missing or empty for a while."""
        self.stamp = _stamp(self.paths)
        self.hooks: dict[str, list[Hook]] = {}
        for source in sources:
            for hook in source.hooks if source.state == "trusted" else ():
                if hook.can_run:
                    hook = _for_its_agent(hook)
                    self.hooks.setdefault(hook.event, []).append(hook)


def _stamp(paths: Sequence[Path]) -> list[int]:
    """Return a value that changes when any of the files does."""
    return [path.stat().st_ctime_ns if path.exists() else 0 for path in paths]


def _for_its_agent(hook: Hook) -> Hook:
    """Turn the `Stop` hook of an agent definition into a `SubagentStop` hook for that agent."""
    kind, _, name = hook.origin.only_for.partition(":")
    if kind != "agent" or hook.event not in ("Stop", "SubagentStop"):
        return hook
    matcher = Matcher(f"^{re.escape(name)}$", hook.dialect)
    origin = hook.origin._replace(only_for="")
    return hook._replace(event="SubagentStop", matcher=matcher, origin=origin)


class AgentState:
    """What the events of one agent need to remember."""

    def __init__(self) -> None:
        self.contexts: list[AddedContext] = []
        """The texts that hooks have added for the model's next step."""
        self.halt: str | None = None
        self.end_reason = "other"
        self.stop_hook_active = False
        self.blocks_in_a_row = 0
        self.background = 0
        """How many of its hooks run in the background."""
        self.calls: dict[str, Json] = {}
        """Notes on each open call, such as its duration."""
        self.batch: list[Json] = []
        self.command: Json | None = None
        """The slash command that is running."""
        self.expansions: dict[str, Json] = {}
        """The slash command behind each queued prompt, by the prompt's id."""
        self.skills: set[str] = set()
        """`skill:NAME` for each skill that the session has used, whose hooks apply from then on."""
        self.spent: set[object] = set()
        """The identities of the skills' hooks that say `once` and have run."""
        self.stop_waiting: Callable[[], object] = lambda: None

    def end_turn(self) -> None:
        self.halt, self.stop_hook_active, self.blocks_in_a_row = None, False, 0
        self.calls, self.batch = {}, []


class Bridge:
    def __init__(self, ctx: Context, files: Sequence[str]) -> None:
        self.ctx, self.runner, self._files = ctx, Runner(ctx, self._in_background), files
        self._loaded = WeakKeyDictionary[Agent, SessionHooks]()
        self._states = WeakKeyDictionary[Agent, AgentState]()
        self._protected: set[str] = set()
        self._told: set[str] = set()
        self._quiet = Signal()
        ctx.on("skill/used", self._note_skill)

    def _note_skill(self, agent: Agent, name: str) -> None:
        self.state(payloads.root_of(agent)).skills.add(f"skill:{name}")

    def load(self, agent: Agent, only: Sequence[Path] = ()) -> None:
        found = find_sources(self.ctx, agent, self._files)
        sources = [source for source in found if not only or source.origin.path in only]
        for source in sources:
            for text in inspection.warnings(source):
                if text not in self._told:
                    self._told.add(text)
                    self.ctx.notice(text)
            if source.state == "trusted":
                self._protect(source, agent)
        self._loaded[agent] = SessionHooks(sources, only)

    def follow_edits(self, agent: Agent) -> None:
        """Reload changed files. A new one waits for the next start: an agent may have made it."""
        loaded = self._loaded.get(agent)
        if loaded and loaded.stamp != (now := _stamp(loaded.paths)):
            loaded.stamp = now
            if setups := self.ctx.get(Setups):
                setups.of(agent)  # which reads the hooks in front matter again
            try:
                self.load(agent, loaded.paths)
            except ConfigError as error:
                self.ctx.notice(f"{error} Until then, the hooks stay as they were.")

    def _protect(self, source: Source, agent: Agent) -> None:
        paths = [str(source.origin.path), source.origin.env.get("CLAUDE_PLUGIN_ROOT", "")]
        for hook in source.hooks:
            paths += scripts_of(hook, payloads.environment(hook, agent), agent.session.info.cwd)
        for path in sorted(set(filter(None, paths)) - self._protected):
            self._protected.add(path)
            self.ctx.sandbox_policy.protect(path)

    def state(self, agent: Agent) -> AgentState:
        return self._states.get(agent) or self._states.setdefault(agent, AgentState())

    def hooks(self, agent: Agent, event: str) -> Sequence[Hook]:
        loaded = self._loaded.get(root := payloads.root_of(agent))
        hooks = loaded.hooks.get(event, ()) if loaded else ()
        if not any(hook.origin.only_for for hook in hooks):
            return hooks
        state = self.state(root)
        in_use = {"", f"agent:{payloads.child_identity(agent).get('agent_type')}", *state.skills}
        return [h for h in hooks if h.origin.only_for in in_use and h.identity not in state.spent]

    def matching(self, fired: HookEvent) -> list[Hook]:
        return select(self.hooks(fired.agent, fired.event), fired)

    async def fire(self, fired: HookEvent) -> Verdict:
        """Run the hooks of an event. The caller delivers any context that they add."""
        if not (hooks := self.matching(fired)):
            return Verdict()
        for hook in hooks:
            if hook.origin.only_for.startswith("skill:") and hook.handler.get("once"):
                self.state(payloads.root_of(fired.agent)).spent.add(hook.identity)
            if hook.in_background:
                self._in_background(fired.agent, partial(self.runner.run_all, [hook], fired), hook)
        return await self.runner.run_all([h for h in hooks if not h.in_background], fired)

    async def fire_for_next_step(self, fired: HookEvent) -> Verdict:
        """Fire an event, and keep its contexts and any order to halt for the next step."""
        verdict, state = await self.fire(fired), self.state(fired.agent)
        state.contexts += verdict.contexts
        state.halt = state.halt or verdict.halt
        return verdict

    def announce(self, fired: HookEvent) -> None:
        """Fire an event that decides nothing, without waiting."""
        if self.matching(fired):
            self._in_background(fired.agent, partial(self.fire, fired))

    def notify(self, agent: Agent, kind: str, message: str) -> None:
        """Fire a Notification if the user does not answer soon."""
        fields = {"notification_type": kind, "message": message, "title": "dsh"}

        async def wait() -> None:
            with waiting:
                await trio.sleep(NOTIFY_AFTER_SECONDS[kind])
                self.announce(HookEvent("Notification", agent, fields))

        if self.hooks(agent, "Notification") and agent.ctx.loaded:
            state = self.state(agent)
            state.stop_waiting()
            waiting = trio.CancelScope()
            state.stop_waiting = waiting.cancel
            self.ctx.within(agent.ctx).spawn(wait)

    async def settle(self, agent: Agent, seconds: float) -> None:
        """Give the hooks that run in the background some time to end."""
        with trio.move_on_after(seconds):
            await self._quiet.until(lambda: not self.state(agent).background)

    def _in_background(self, agent: Agent, work: PendingVerdict, hook: Hook | None = None) -> None:
        """Wait for a verdict that can stop nothing. A `hook` with `asyncRewake` wakes the agent."""

        async def run() -> None:
            try:
                verdict = await work()
                self.state(agent).contexts += verdict.contexts
                if verdict.blocks and hook and hook.handler.get("asyncRewake"):
                    agent.steer(Message.user(verdict.reason, "hook"))
            except Exception as error:  # else this row would fail, and every call be denied
                self.ctx.notice(f"a hook failed in the background: {describe(error)}")
            finally:
                self.state(agent).background -= 1
                self._quiet.notify()

        if agent.ctx.loaded:
            self.state(agent).background += 1
            self.ctx.within(agent.ctx).spawn(run)
