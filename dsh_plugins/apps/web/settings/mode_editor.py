"""The Modes section of the settings: copies, edits and deletes the user's mode files."""

import re
from collections.abc import Sequence
from pathlib import Path

from dsh_core.files import read_bytes
from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError
from dsh_hookspecs.orchestration import Modes
from dsh_hookspecs.web import Web
from dsh_plugins.apps.attachments import text_of
from dsh_plugins.apps.web import STATIC
from dsh_plugins.apps.web.server.exchange import add_routes, route
from dsh_plugins.apps.web.session_views import SessionViews
from dsh_plugins.apps.web.settings.patch_file import written_unless_it_fails
from dsh_plugins.apps.web.settings.readiness import trial_agent
from dsh_plugins.kit import Context, inject, plugin

_STARTER = """\
- insert:
    - id: mode-profile
      name: mode-profile
      config:
        # Tools to leave out, such as [bash]:
        deny: []
        # How the system prompt opens:
        persona: ""
"""


@plugin
class ModeEditor:
    ctx: Context = inject()
    web: Web = inject()
    modes: Modes = inject()

    def apply(self, ctx: Context) -> None:
        script, style = STATIC / "settings/modes.js", STATIC / "settings/settings.css"
        self.web.add("settings", "modes", title="Modes", order=10, script=script, style=style)
        add_routes(self.web, self)

    def _own_file(self, name: str) -> Path | None:
        return self._own_among(self.modes.files().get(name, ()))

    def _own_among(self, files: Sequence[Path]) -> Path | None:
        return next((path for path in files if path.parent == self.modes.folder), None)

    @route("GET /modes")
    async def _list(self) -> list[Json]:
        summaries, listed = self.modes.list(), []
        for name, files in self.modes.files().items():
            own = self._own_among(files)
            listed.append(
                {
                    "name": name,
                    "summary": summaries[name],
                    "shipped": files[0] != own,
                    "own": own and {"path": str(own), "text": _text(own)},
                    "copy": _as_one(files),
                }
            )
        return listed

    @route("POST /modes")
    async def _save(self, name: str, text: str, before: str | None = None) -> None:
        """Save a mode. `before` is the text that the page began with, or None for a new mode."""
        path = self._own_file(name)
        if before is None:
            if not re.fullmatch(r"[a-z][a-z0-9-]{0,63}", name):
                raise ConfigError(
                    "a mode's name may have only lowercase letters, digits and hyphens."
                )
            if name in self.modes.files():
                raise ConfigError(f"there is a mode {name!r} already. Choose another name.")
        elif path is None:
            raise ConfigError("the file has been deleted meanwhile. Copy your text to a new mode.")
        elif _text(path) != before:
            raise ConfigError(
                "the file has changed meanwhile. Save again to replace it.", "CHANGED"
            )
        with written_unless_it_fails(path or self.modes.folder / f"{name}.yml", text):
            async with trial_agent(self.ctx, name):
                pass  # some faults, such as a misspelt tool, show only when an agent starts
        self.web.refresh()

    def _default(self) -> str:
        views = self.ctx.get(SessionViews)
        return ((views and views.flags.get("mode")) or self.modes.default).lower()

    @route("DELETE /modes/{name}")
    async def _delete(self, name: str) -> None:
        if path := self._own_file(name):
            if name == self._default() and self.modes.files()[name] == [path]:
                raise ConfigError(
                    f"{name} is the default mode. Make another one the default first."
                )
            path.unlink()
        self.web.refresh()


def _as_one(files: Sequence[Path]) -> str:
    text = "".join(_text(path).rstrip("\n") + "\n" for path in files)
    return text.replace("\n[]\n", f"\n{_STARTER}" if len(files) == 1 else "\n")


def _text(path: Path) -> str:
    return text_of(read_bytes(path)) or ""
