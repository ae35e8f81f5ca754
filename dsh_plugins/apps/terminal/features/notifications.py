"""Notifies the user when long work ends, and when the agent needs an answer."""

from typing import Literal

from dsh_hookspecs.checks import NonNegativeNumber
from dsh_hookspecs.items import TurnItem, Update
from dsh_hookspecs.terminal import Terminal
from dsh_plugins.kit import Agent, Context, hookimpl, inject, plugin

_SHOW_NOTIFICATIONS = ("iTerm.app", "WezTerm", "ghostty", "xterm-kitty", "foot")
"""Values of TERM_PROGRAM or TERM, for terminals that are known to understand OSC 9."""


@plugin
class Notifications:
    ctx: Context = inject()
    terminal: Terminal = inject()
    after_seconds: NonNegativeNumber = 10
    """A turn that ends sooner than this is not announced."""
    method: Literal["auto", "bell", "notification"] = "auto"
    """`auto` is a desktop notification in terminals that are known to show one, else the bell."""

    def apply(self, ctx: Context) -> None:
        self.terminal.watch("notifications", self._follow)

    @hookimpl
    def terminal_question(self, question: str) -> None:
        self._notify(question)

    def _follow(self, agent: Agent, update: Update) -> None:
        turn = update.item
        if isinstance(turn, TurnItem) and update.phase == "ended" and not agent.options.parent:
            is_long = (turn.duration or 0) >= 1000 * self.after_seconds
            if is_long and turn.outcome.kind != "aborted":
                self._notify(turn.outcome.message or turn.answer or "The turn has ended.")

    def _notify(self, words: str) -> None:
        method, env = self.method, self.ctx.launch.env
        if method == "auto":
            is_known = {env.get("TERM_PROGRAM"), env.get("TERM")} & {*_SHOW_NOTIFICATIONS}
            method = "notification" if is_known and not env.get("TMUX") else "bell"
        self.terminal.signal(method, words[:200])
