"""The Files pane: the workspace's folders, and a preview of one file.

A file reaches the page only inside JSON, as escaped text or as the data of an image. No address
serves its bytes, so a browser has no way to run one.
"""

import base64
import os
from pathlib import Path

import trio

from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.sessions import Sessions
from dsh_hookspecs.web import Web
from dsh_plugins.apps.attachments import text_of
from dsh_plugins.apps.web import STATIC
from dsh_plugins.apps.web.server.exchange import add_routes, route
from dsh_plugins.apps.web.text.code import highlight, language_of
from dsh_plugins.apps.web.text.markup import markdown
from dsh_plugins.kit import Context, inject, json, plugin

_MAX_ENTRIES = 2000
_MAX_TEXT_BYTES = 512 * 1024
_MAX_IMAGE_BYTES = 10 * 1024 * 1024
_MAX_LINKS = 200
_IMAGE_TYPES = {
    f".{name}": f"image/{name}" for name in ("avif", "bmp", "gif", "jpeg", "png", "webp")
}
_IMAGE_TYPES |= {".jpg": "image/jpeg", ".svg": "image/svg+xml", ".ico": "image/x-icon"}


@plugin
class Files:
    web: Web = inject()
    sessions: Sessions = inject()

    def apply(self, ctx: Context) -> None:
        script, style = STATIC / "panes/files.js", STATIC / "panes/files.css"
        add = self.web.add
        add("pane", "files", title="Files", order=10, icon="folder", script=script, style=style)
        add_routes(self.web, self)

    def _workspace(self, id: str) -> Path:
        return Path(self.sessions.find(id).cwd).resolve()

    @route("GET /sessions/{id}/file")
    async def _show(self, id: str, path: str = "") -> Json:
        workspace = self._workspace(id)
        if (found := _inside(workspace, path)) is None:
            raise DshError(f"the workspace has no file or folder {path}.", "NOT_FOUND")
        try:
            shown = await trio.to_thread.run_sync(_listing if found.is_dir() else _preview, found)
        except OSError as error:
            raise DshError(f"{path} cannot be read: {error.strerror}.") from error
        return shown | {"path": "" if found == workspace else str(found.relative_to(workspace))}

    @route("POST /sessions/{id}/existing")
    async def _existing(self, id: str, paths: list[str]) -> list[str]:
        workspace = self._workspace(id)
        return [path for path in paths[:_MAX_LINKS] if _inside(workspace, path)]


def _inside(workspace: Path, path: str) -> Path | None:
    """Return a plain file or a folder of the workspace. A link that leads out of it is neither."""
    try:
        found = (workspace / path).resolve()
        is_plain = found.is_file() or found.is_dir()
    except (OSError, RuntimeError, ValueError):
        return None
    return found if is_plain and found.is_relative_to(workspace) else None


def _listing(folder: Path) -> Json:
    with os.scandir(folder) as found:
        entries = [(json.well_formed(e.name), os.path.isdir(e)) for e in found if e.name != ".git"]
    entries.sort(key=lambda entry: (not entry[1], entry[0].casefold()))
    return {"entries": entries[:_MAX_ENTRIES], "more": max(0, len(entries) - _MAX_ENTRIES)}


def _preview(path: Path) -> Json:
    size, image_type = path.stat().st_size, _IMAGE_TYPES.get(path.suffix.lower())
    if image_type and size <= _MAX_IMAGE_BYTES:
        data = base64.b64encode(path.read_bytes()).decode()
        return {"size": size, "image": f"data:{image_type};base64,{data}"}
    with path.open("rb") as file:
        text = None if image_type else text_of(file.read(_MAX_TEXT_BYTES))
    if text is None:
        return {"size": size}
    text = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n")
    is_markdown = path.suffix.lower() in (".md", ".markdown")
    return {
        "size": size,
        "cut": size > _MAX_TEXT_BYTES,
        "lines": text.count("\n") + 1,
        "code": highlight(text, language_of(path.name)),
        "prose": markdown(text) if is_markdown else None,
    }
