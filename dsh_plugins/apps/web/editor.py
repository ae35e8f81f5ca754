"""Opens a file in the text editor of the computer that the server runs on.

It never uses the file's own default program, which would run a launcher or a script that the
agent wrote outside the sandbox.
"""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from subprocess import DEVNULL

import trio

from dsh_core import Loader
from dsh_core.files import replace_file
from dsh_core.profiles import user_files
from dsh_hookspecs.errors import ConfigError
from dsh_hookspecs.web import Web
from dsh_plugins.apps.web.server.exchange import add_routes, route
from dsh_plugins.kit import Context, inject, plugin

_ADVICE = "Name your editor in Settings, Plugins, web-editor, such as [code]."
_SECONDS_TO_FAIL = 1


@plugin
class Editor:
    ctx: Context = inject()
    web: Web = inject()
    loader: Loader = inject()
    command: Sequence[str] = ()
    """A program and its arguments, to which the path is added. Default: the desktop's editor."""

    def apply(self, ctx: Context) -> None:
        add_routes(self.web, self)

    @route("POST /open")
    async def _open_file(self, path: str = "", patch: bool = False) -> None:
        file = self._patch() if patch else Path(path)
        if not (file.is_absolute() and os.path.isfile(file)):
            raise ConfigError(f"there is no file {file} on this computer.")
        await self._open(file)

    def _patch(self) -> Path:
        path = user_files(self.loader.profile, self.ctx.launch)[0]
        if not path.exists():
            replace_file(path, b"")
        return path

    async def _open(self, path: Path) -> None:
        try:
            command = self.command or await self._desktops_editor()
            editor = await trio.lowlevel.open_process(
                [*command, str(path)],
                stdin=DEVNULL,
                stdout=DEVNULL,
                stderr=DEVNULL,
                cwd="/",
                env=self.ctx.launch.env,
                start_new_session=True,  # so that stopping the server loses no edits
            )
        except OSError as error:
            problem = f"{error.filename} cannot be started: {error.strerror}."
            raise ConfigError(f"{problem} {_ADVICE}") from error
        self.ctx.spawn(editor.wait)
        with trio.move_on_after(_SECONDS_TO_FAIL):
            if code := await editor.wait():
                raise ConfigError(f"{command[0]} failed with the exit code {code}. {_ADVICE}")

    async def _desktops_editor(self) -> list[str]:
        if sys.platform == "darwin":
            return ["open", "-t"]
        env = self.ctx.launch.env
        question = ["xdg-mime", "query", "default", "text/plain"]
        answer = await trio.run_process(
            question, capture_stdout=True, stderr=DEVNULL, check=False, cwd="/", env=env
        )
        own = env.get("XDG_DATA_HOME") or f"{env.get('HOME')}/.local/share"
        shared = env.get("XDG_DATA_DIRS") or "/usr/local/share:/usr/share"
        for folder in (own, *shared.split(":")):
            if (entry := Path(folder, "applications", answer.stdout.decode().strip())).is_file():
                return ["gio", "launch", str(entry)]
        raise ConfigError(f"this computer has no default text editor. {_ADVICE}")
