"""The terminal app's plugin. It loads the rest only when there is a terminal to draw on."""

import sys
from argparse import ArgumentParser, Namespace

from dsh_hookspecs.conversations import Conversations
from dsh_hookspecs.terminal import Terminal
from dsh_plugins.apps.terminal.service import TerminalService
from dsh_plugins.kit import ConfigError, Context, Service, hookimpl, inject, plugin
from dsh_plugins.kit.flags import add_session_flags


@plugin
class TerminalApp(Service):
    name = "app"
    ctx: Context = inject()
    conversations: Conversations = inject()
    mouse: bool = True
    """Whether the wheel scrolls the transcript, and dragging over text copies it."""

    def apply(self, ctx: Context) -> None:
        self._terminal = TerminalService()
        ctx.provide(Terminal, self._terminal)
        self._stop_keeping_notices = ctx.on(
            "notice", lambda text: self._terminal.early_notices.append(text)
        )

    @hookimpl
    def cli_options(self, parser: ArgumentParser) -> None:
        parser.add_argument("task", nargs="*", help="the first message")
        parser.add_argument("--resume", dest="pick", action="store_true", help="pick a session")
        add_session_flags(parser)

    async def main(self, args: Namespace) -> int:
        if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
            raise ConfigError('this needs a terminal. In scripts and CI, use: dsh headless "TASK"')
        from dsh_plugins.apps.terminal.chat import chat

        self._stop_keeping_notices()
        return await chat(self.ctx, self._terminal, args, mouse=self.mouse)
