"""The `bash` tool."""

from typing import Annotated
from weakref import WeakSet

from dsh_hookspecs.agents import Agents
from dsh_hookspecs.events import Event
from dsh_hookspecs.sessions import Session
from dsh_plugins.kit import Context, ToolCall, hookimpl, tool
from dsh_plugins.tools import WiderMode
from dsh_plugins.tools.shell import Shell, ShellResult


class Bash(Shell):
    def apply(self, ctx: Context) -> None:
        self._announced = WeakSet[Session]()

    @hookimpl
    def session_event(self, event: Event, session: Session) -> None:
        """A session's sandbox starts while its first command is synced, judged and checkpointed."""
        is_command = event.type == "tool/call" and event.data["name"] == "bash"
        if is_command and session not in self._announced:
            self._announced.add(session)
            if agent := self.ctx.require(Agents).live.get(session.id):
                agent.ctx.hooks.subprocess_expected(policy=self.sandbox_policy.for_agent(agent))

    @tool(kind="execute", sandboxed=True)
    async def bash(
        self,
        call: ToolCall,
        command: str,
        description: str = "",
        timeoutMs: Annotated[float | None, {"minimum": 0}] = None,
        workdir: str = "",
        run_in_background: bool = False,
        sandbox_permissions: WiderMode = None,
        justification: str = "",
    ) -> ShellResult:
        """Run a command in a new bash, with no input. Long output is cut, and saved to a file.
        Set sandbox_permissions only after the sandbox refused: it asks the user."""
        return await self.run(call, ["bash", "-c", command], workdir, timeoutMs, run_in_background)
