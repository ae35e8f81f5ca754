"""The routes of the Terminal pane. A workspace has one shell, which every page of it shares."""

from typing import TYPE_CHECKING

import trio

from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.sessions import Sessions
from dsh_hookspecs.web import Web
from dsh_plugins.apps.web import STATIC
from dsh_plugins.apps.web.server.exchange import add_routes, route
from dsh_plugins.kit import Context, inject, plugin

if TYPE_CHECKING:
    from dsh_plugins.apps.web.shell.process import Shell

_MAX_SHELLS = 20
_WAIT_SECONDS = 4
_MAX_ROWS, _MAX_COLUMNS = 200, 400


@plugin
class TerminalPane:
    ctx: Context = inject()
    web: Web = inject()
    sessions: Sessions = inject()

    def apply(self, ctx: Context) -> None:
        self._shells: dict[str, Shell] = {}
        script, style = STATIC / "panes/terminal.js", STATIC / "panes/terminal.css"
        add, title = self.web.add, "Terminal"
        add("pane", "terminal", title=title, order=20, icon="terminal", script=script, style=style)
        add_routes(self.web, self)

    def _shell(self, id: str) -> "Shell":
        if shell := self._shells.get(self.sessions.find(id).cwd):
            return shell
        raise DshError("the shell has ended.", "SHELL_NOT_FOUND")

    @route("POST /sessions/{id}/terminal")
    async def _open(self, id: str, rows: int, columns: int, start: bool = False) -> None:
        """Set the size of the terminal. With `start`, start a shell unless one is running."""
        from dsh_plugins.apps.web.shell.process import Shell

        size = min(max(rows, 2), _MAX_ROWS), min(max(columns, 10), _MAX_COLUMNS)
        folder = self.sessions.find(id).cwd
        running = {cwd: shell for cwd, shell in self._shells.items() if not shell.ended}
        if folder in running:
            running[folder].resize(*size)
        elif start:
            if len(running) >= _MAX_SHELLS:
                raise DshError(f"{_MAX_SHELLS} shells are open. Close one of them first.")
            self._shells = running | {folder: (shell := Shell(*size))}
            self.ctx.spawn(shell.run, folder, self.ctx.launch.env)

    @route("GET /sessions/{id}/terminal")
    async def _screen(self, id: str, version: int = 0, scrolled: int = 0) -> Json:
        """Wait a while for the screen to differ from a version, and return it."""
        shell = self._shell(id)
        with trio.move_on_after(_WAIT_SECONDS):
            await shell.changes.until(lambda: shell.version != version)
        return shell.screen.drawn(scrolled) | {"version": shell.version, "ended": shell.ended}

    @route("POST /sessions/{id}/terminal/input")
    async def _type(self, id: str, text: str) -> None:
        await self._shell(id).type(text)

    @route("DELETE /sessions/{id}/terminal")
    async def _close(self, id: str) -> None:
        self._shell(id).close()
