"""The `bash` tool."""

from weakref import WeakSet

from dsh_hookspecs import events
from dsh_hookspecs.agents import Agents
from dsh_hookspecs.events import Event
from dsh_hookspecs.execution import Policy
from dsh_hookspecs.sessions import Session
from dsh_plugins.kit import Context, hookimpl
from dsh_plugins.tools.shell import Shell, shell_tool


class Bash(Shell):
    bash = shell_tool("bash", "bash", "bash")

    def apply(self, ctx: Context) -> None:
        self._announced = WeakSet[Session]()

    @hookimpl
    def session_event(self, event: Event, session: Session) -> None:
        """Start a session's sandbox while its first command is synced, judged and checkpointed."""
        started = event.read(events.ToolStarted)
        if started and started.name == "bash" and session not in self._announced:
            self._announced.add(session)
            if agent := self.ctx.require(Agents).live.get(session.id):
                agent.ctx.hooks.subprocess_expected(policy=self.sandbox_policy.for_agent(agent))

    def argv(self, command: str, policy: Policy) -> list[str]:
        return ["bash", "-c", command]
