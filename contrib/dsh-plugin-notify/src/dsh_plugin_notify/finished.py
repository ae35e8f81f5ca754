"""Uses `notifier` to say that a long task has ended."""

from collections.abc import Callable

import trio

from dsh_hookspecs.checks import NonNegativeNumber
from dsh_plugin_notify import Notifier
from dsh_plugins.kit import Agent, Context, hookimpl, inject, plugin


@plugin
class WhenFinished:
    ctx: Context = inject()
    notifier: Notifier = inject()
    after_seconds: NonNegativeNumber | None = None
    """Notify of tasks that took at least this long. By default, there are no notifications."""

    def apply(self, ctx: Context) -> None:
        self._began: dict[str, float] = {}

    @hookimpl
    def agent_status(self, agent: Agent) -> None:
        if self.after_seconds is None or agent.options.parent:
            return
        now = trio.current_time()
        if agent.status == "running":
            self._began[agent.id] = now
        elif now - self._began.pop(agent.id, now) >= self.after_seconds:
            self.ctx.spawn(self._send, agent.answer, agent.hold())

    async def _send(self, answer: str, release: Callable[[], object]) -> None:
        try:
            with trio.move_on_after(5):
                await self.notifier.send("dsh has finished", answer[:200].replace("\0", ""))
        except OSError as error:
            self.ctx.notice(f"no notification was shown: {error}")
        finally:
            release()
