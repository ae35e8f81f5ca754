"""Finds folders for the workspace picker, and files for `@`."""

import os
import time
from itertools import islice
from pathlib import Path

import trio

from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.execution import Command, Policy, Subprocess
from dsh_hookspecs.launch import Launch
from dsh_hookspecs.web import Web
from dsh_plugins.apps.web.server.exchange import add_routes, route
from dsh_plugins.kit import Context, inject, plugin, processes

_OFFERS = 30
_MAX_FOLDERS = 500
_MAX_LISTING_BYTES = 8 * 1024 * 1024
_LISTING_SECONDS = 3
_FRESH_SECONDS = 5
_REUSE_PER_SECOND_SPENT = 5


def folder_at(text: str, launch: Launch) -> Path:
    if text == "~" or text.startswith("~/"):
        text = launch.env.get("HOME", "") + text[1:]
    if not os.path.isdir(path := launch.cwd / text):
        raise DshError(f"{path} is not a folder. Check the path.", "FOLDER_NOT_FOUND")
    return path.resolve()


@plugin
class Folders:
    ctx: Context = inject()
    web: Web = inject()
    subprocess: Subprocess = inject()

    def apply(self, ctx: Context) -> None:
        self._listed_folder, self._stale_at = "", 0.0
        self._paths: list[str] = []
        add_routes(self.web, self)

    @route("GET /folders")
    async def _folders(self, path: str = "") -> Json:
        folder = folder_at(path, self.ctx.launch)
        _, names, _ = await trio.to_thread.run_sync(next, os.walk(folder), ("", [], []))
        shown = sorted((name for name in names if name[0] != "."), key=str.casefold)[:_MAX_FOLDERS]
        parent = str(folder.parent) if folder.parent != folder else None
        return {
            "folder": str(folder),
            "parent": parent,
            "folders": [str(folder / n) for n in shown],
        }

    @route("GET /files")
    async def _files(self, folder: str = "", text: str = "") -> list[str]:
        folder, text = str(folder_at(folder, self.ctx.launch)), text.casefold()
        if folder != self._listed_folder or time.monotonic() > self._stale_at:
            began = time.monotonic()
            self._paths, self._listed_folder = await self._listing(folder), folder
            # Only a listing that was slow is worth the risk of missing a new file.
            took = time.monotonic() - began
            self._stale_at = began + took + min(took * _REUSE_PER_SECOND_SPENT, _FRESH_SECONDS)
        matches = [path for path in self._paths if text in path.casefold()]
        by_name = (path for path in matches if _name(path).casefold().startswith(text))
        return [*dict.fromkeys([*islice(by_name, _OFFERS), *matches[:_OFFERS]])][:_OFFERS]

    async def _listing(self, folder: str) -> list[str]:
        """List the files that git does not ignore, and their folders, the shallowest first."""
        listing = bytearray()

        async def keep(chunk: bytes) -> None:
            listing.extend(chunk[: max(0, _MAX_LISTING_BYTES - len(listing))])

        async def drop(chunk: bytes) -> None:
            """A folder that cannot be read is simply not offered."""

        argv = [self.subprocess.program("rg"), "--no-config", "--files", "--null"]
        argv += ["--hidden", "--glob=!.git"]
        policy = Policy("read-only", folder, network=False)
        await processes.run(
            self.subprocess, Command(argv, folder), policy, keep, drop, _LISTING_SECONDS
        )
        files = listing.decode(errors="replace").split("\0")[:-1]
        return await trio.to_thread.run_sync(_with_folders, files)


def _with_folders(files: list[str]) -> list[str]:
    folders = set()
    for path in files:
        while (path := path.rpartition("/")[0]) and f"{path}/" not in folders:
            folders.add(f"{path}/")
    return sorted([*folders, *files], key=lambda path: (path.count("/", 0, -1), len(path), path))


def _name(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]
