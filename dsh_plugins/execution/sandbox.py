"""The `sandbox` service: starts a confined helper with the best means that this machine has."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Literal

import attrs

from dsh_hookspecs.checks import PositiveInt
from dsh_hookspecs.errors import ToolError
from dsh_hookspecs.execution import Policy

if TYPE_CHECKING:
    from dsh_core import Context
    from dsh_hookspecs.sandbox import BackendReport
    from dsh_plugins.execution.helper_client import Helper
    from dsh_plugins.execution.views import View

provides = ("sandbox",)
Backend = Literal["auto", "bubblewrap", "landlock", "seatbelt"]
Meanwhile = Callable[[], object]
"""Work to do while the helper starts."""
_CANNOT_MOUNT = (
    "the sandbox may not mount, so git's config is mended after each call, and jobs that are"
    " online are stopped when a secret file is made or replaced"
)


@attrs.define(eq=False, repr=False)
class Config:
    backend: Backend = "auto"
    """`auto` takes bubblewrap where it works, else Landlock; on macOS, Seatbelt."""
    max_memory_mb: PositiveInt | None = None
    """What the commands of a sandbox may use together. The default is 80% of the machine's."""
    max_processes: PositiveInt = 4096
    """How many processes they may have at once."""
    max_home_mb: PositiveInt = 20_000
    """A project's stand-in home is emptied once it is found to be larger."""


def apply(ctx: Context, config: Config) -> None:
    ctx.provide("sandbox", Sandbox(config.backend, ctx.launch.env, str(ctx.launch.cwd), config))


class Sandbox:
    def __init__(
        self, backend: Backend, env: Mapping[str, str], cwd: str, config: Config | None = None
    ) -> None:
        native = ["seatbelt"] if sys.platform == "darwin" else ["bubblewrap", "landlock"]
        self.config = config or Config()
        self.backends = native if backend == "auto" else [backend]
        self._env, self._cwd = env, cwd

    async def start(self, policy: Policy, view: View, meanwhile: Meanwhile) -> Helper:
        from dsh_plugins.execution.helper_client import Confinement, Helper, HelperFailed

        if policy.mode == "danger-full-access":
            return await Helper.start(Confinement())
        if not os.path.isdir(policy.workspace):
            raise ToolError(f"the workspace {policy.workspace} does not exist.", "FS_NOT_FOUND")
        reasons = []
        for name in self.backends:
            try:
                return await self._start(name, policy, view, meanwhile)
            except HelperFailed as failure:
                reasons.append(f"{name}: {failure}")
        raise ToolError(
            f"no sandbox works here, so nothing was run ({'; '.join(reasons)}). The user can"
            " install bubblewrap or, on a throwaway machine, pass --permission danger-full-access.",
            "SANDBOX_UNAVAILABLE",
        )

    async def report(self) -> Sequence[BackendReport]:
        from dsh_hookspecs.sandbox import BackendReport
        from dsh_plugins.execution.access import Access, Level
        from dsh_plugins.execution.helper_client import HelperFailed
        from dsh_plugins.execution.views import View
        from dsh_plugins.execution.workspace_search import WorkspaceSearch

        policy = Policy("read-only", self._cwd)
        access, reports = Access(dict.fromkeys(("/", self._cwd), Level.READ)), []
        trial = {"/etc/passwd": "/etc/passwd"}  # to learn whether masks can be kept in place
        view = View(access, masks=trial, searches=[WorkspaceSearch(self._cwd)])
        for name in self.backends:
            try:
                helper = await self._start(name, policy, view, lambda: None)
            except HelperFailed as failure:
                reports.append(BackendReport(name, str(failure), ()))
            else:
                await helper.aclose()
                gaps = _backend(name).gaps()
                if helper.confinement.covers and not helper.keeps_covers:
                    gaps.append(_CANNOT_MOUNT)
                reports.append(BackendReport(name, None, gaps))
        return reports

    async def _start(self, name: str, policy: Policy, view: View, meanwhile: Meanwhile) -> Helper:
        from dsh_plugins.execution.helper_client import Helper

        # Root needs this one capability to work in a folder of another user, as in many CI jobs.
        keep_dac = os.getuid() == 0 and os.stat(policy.workspace).st_uid != 0
        confinement = _backend(name).confinement(view, self._env, keep_dac=keep_dac)
        return await Helper.start(confinement._replace(limits=self._limits()), meanwhile)

    def _limits(self) -> tuple[int, int] | None:
        if sys.platform != "linux":
            return None
        machines = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        megabytes = self.config.max_memory_mb
        return int(megabytes << 20 if megabytes else machines * 0.8), int(self.config.max_processes)


def _backend(name: str) -> ModuleType:
    return import_module(f"{__package__}.backends.{name}")
