"""The `trust` service: a project's own patch, hooks and servers are inert until trusted."""

from __future__ import annotations

import os
from argparse import ArgumentParser
from collections.abc import Sequence
from itertools import takewhile
from typing import TYPE_CHECKING

from dsh_core import Loader
from dsh_hookspecs.agents import Agents
from dsh_plugins.governance.project_records import ProjectRecords
from dsh_plugins.kit import Agent, ConfigError, Context, Service, hookimpl

if TYPE_CHECKING:
    from dsh_hookspecs.trust import ProjectFile

PROJECT_PATCH = ".dsh/cordis.patch.yml"
Folder = str | os.PathLike[str]


class ProjectTrust(Service):
    name = "trust"

    def apply(self, ctx: Context) -> None:
        self._ctx = ctx
        self._stored = ProjectRecords(ctx.launch.home / "trust.json")
        self._for_this_run: dict[str, dict[str, str]] = {}
        self._worked_in: set[str] = set()
        self._told: set[str] = set()
        self.in_use: frozenset[str] = frozenset()

    def read(self, folder: Folder, name: str) -> bytes | None:
        path = os.path.join(folder, name)
        try:
            file = self._examine(folder, name)
        except ConfigError as error:
            self._tell(f"skipped {error}")
            return None
        if file and file.state == "trusted":
            self.in_use |= {path, *(os.path.join(folder, script) for script in file.scripts)}
            return file.content
        if file:
            why = "it is not trusted" if file.state == "new" else "it or its scripts have changed"
            self._tell(f"skipped {path}: {why}. Look at it, then run `dsh trust`.")
        return None

    def files(self, folder: Folder) -> Sequence[ProjectFile]:
        from dsh_plugins.governance.project_files import names_in

        found = [self._examine(folder, name) for name in names_in(os.fspath(folder))]
        return [file for file in found if file]

    async def grant(self, folder: Folder, files: Sequence[ProjectFile]) -> None:
        self._stored.update(os.fspath(folder), lambda known: known | _digests(files))
        await self._changed(os.path.realpath(folder))

    async def revoke(self, folder: Folder) -> None:
        self._stored.update(os.fspath(folder), lambda known: {})
        self._for_this_run.pop(os.path.realpath(folder), None)
        await self._changed(os.path.realpath(folder))

    @hookimpl
    def cli_options(self, parser: ArgumentParser) -> None:
        if self._ctx.get(Agents):
            help = "use this project's patch, hooks and MCP servers, as they are now, for this run"
            parser.add_argument("--trust", action="store_true", help=help)

    @hookimpl
    async def kernel_booted(self, arguments: Sequence[str]) -> None:
        """Apply the project's patch before the flags are parsed, since it may add flags."""
        if "--trust" in takewhile("--".__ne__, arguments):
            self._trust_as_it_is(str(self._ctx.launch.cwd))
        await self._add_patch()

    @hookimpl(tryfirst=True)
    async def agent_session_start(self, agent: Agent) -> None:
        folder = os.path.realpath(agent.session.info.cwd)
        if agent.options.choices.get("trust") and not agent.options.parent:
            self._trust_as_it_is(folder)
        self._worked_in.add(folder)

    def _trust_as_it_is(self, folder: str) -> None:
        """Trust a folder for this run: only once, and not if an agent may have changed it."""
        written = any(f"{folder}/".startswith(f"{other}/") for other in self._worked_in)
        if not written and folder not in self._for_this_run:
            self._for_this_run[folder] = _digests(self.files(folder))

    async def _add_patch(self) -> None:
        folder, loader = self._ctx.launch.cwd, self._ctx.get(Loader)

        def trusted() -> bool:
            return self.read(folder, PROJECT_PATCH) is not None

        if loader and loader.profile.layers == "all" and trusted():
            await loader.add_patch(folder / PROJECT_PATCH, trusted)

    async def _changed(self, folder: str) -> None:
        self._told.clear()
        await self._ctx.hooks.trust_changed(folder=folder)
        if folder == str(self._ctx.launch.cwd):
            await self._add_patch()

    def _examine(self, folder: Folder, name: str) -> ProjectFile | None:
        if not os.path.exists(os.path.join(folder, name)):
            return None
        folder = os.path.realpath(folder)
        if os.path.dirname(os.path.join(folder, name)) == str(self._ctx.launch.home):
            return None  # started in the user's home folder, where `.dsh` is not a project's
        from dsh_plugins.governance.project_files import examine

        return examine(folder, name, self._stored.get(folder), self._for_this_run.get(folder, {}))

    def _tell(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._ctx.notice(text)


def _digests(files: Sequence[ProjectFile]) -> dict[str, str]:
    return {file.name: file.digest for file in files}
