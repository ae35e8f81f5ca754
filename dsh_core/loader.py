"""Starts the plugins of a profile, and reloads them when their files change."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import trio

from dsh_core.code import HARNESS, Stamps, package_path, stamps_of
from dsh_core.config.profiles import Profile, compose, find_profile, user_files
from dsh_core.config.rows import Composition, Layer, walk
from dsh_core.context import Context
from dsh_core.discovery import Installed
from dsh_core.kernel import Kernel, launch_from, open_kernel
from dsh_core.mount import Mount
from dsh_hookspecs.errors import ConfigError
from dsh_hookspecs.launch import Launch

if TYPE_CHECKING:
    from argparse import Namespace

    from dsh_core.inventory import RowInfo
    from dsh_core.reload import Reloaded


class Loader:
    """The service that knows the running profile and its rows, and can reload them."""

    def __init__(
        self, kernel: Kernel, profile: Profile, patches: Sequence[Path], installed: Installed
    ) -> None:
        self.kernel, self.profile, self.installed = kernel, profile, installed
        self.ctx = kernel.ctx
        """The context of the whole tree."""
        self.patches = list(patches)
        self.composition = self._latest = Composition()
        self.mount = Mount(kernel.ctx, installed)
        self.args: Namespace | None = None
        """The command line, once it is parsed."""
        self._added: dict[Path, Callable[[], bool]] = {}
        self._one_at_a_time = trio.Lock()

    async def load(self, arguments: Sequence[str] = (), *, quiet: bool = False) -> None:
        """Load all rows. Raises ConfigError if a required row fails, and reports other failures."""
        kernel = self.kernel
        kernel.ctx.provide("loader", self)
        self.composition = self.compose()
        with kernel.quiet_below(kernel.root):
            await self.mount.update(self.composition.rows)
            with trio.move_on_after(kernel.deadline):
                await kernel.settled()
            if kernel.busy:
                labels = ", ".join(sorted({fiber.label for fiber in kernel.busy}))
                kernel.notice(f"still waiting for {labels} to load.")
                await kernel.settled()
        for warning in self.composition.warnings:
            kernel.notice(warning)
        faults = self.mount.faults().values()
        if any(not f.active or any(part.error for part in f.walk()) for f in kernel.required):
            raise ConfigError("\n".join(faults))
        for fault in () if quiet else faults:
            kernel.notice(fault)
        await kernel.ctx.hooks.kernel_booted(arguments=arguments)

    def compose(self) -> Composition:
        """Read the profile's files again, and return the rows that they now describe."""
        for path, trusted in self._added.items():
            if not trusted():
                raise ConfigError(
                    f"{path} is not trusted in its present form. Review it with `dsh trust`."
                )
        patches = [*self._added, *self.patches]
        self._latest = compose(self.profile, patches, self.kernel.launch, self.installed)
        return self._latest

    async def reload(self) -> Reloaded:
        """Apply what has changed in patches, settings and plugins' source.

        A broken edit raises ConfigError and leaves the last good plugins running. A plugin must not
        call this while it is loading.
        """
        from dsh_core.reload import reload

        return await self._detached(lambda: reload(self))

    async def add_patch(self, path: Path, trusted: Callable[[], bool] = lambda: True) -> Reloaded:
        """Reload with one more patch file, below any `--patch`. Each reload calls `trusted`."""
        self._added[path] = trusted
        try:
            return await self.reload()
        except ConfigError:
            self._added.pop(path, None)
            raise

    async def attach(self, ctx: Context, *paths: Path) -> Mount:
        """Mount the rows of patch files below a context, until that ends. Raises if one fails."""
        composition = Composition()
        for path in paths:
            composition.apply(Layer(str(path), path))
        mount = Mount(ctx, self.installed)
        with self.kernel.quiet_below(ctx.fiber):
            await mount.update(composition.rows)
            await self.kernel.changes.until(lambda: self.kernel.busy.isdisjoint(ctx.fiber.walk()))
        if faults := mount.faults():
            await mount.update([])
            raise ConfigError("\n".join(faults.values()))
        return mount

    def inventory(self) -> list[RowInfo]:
        """Describe every row, even if disabled, with its state and config. Secrets are hidden."""
        from dsh_core.inventory import inventory

        return inventory(self.composition.rows, self.mount)

    def check_value(self, id: str, key: str, value: object) -> None:
        """Raise ConfigError if a value does not fit a config key of a loaded row."""
        from dsh_core.inventory import check_value

        for row, fiber in self.mount.walk():
            definition = fiber.definition if fiber else None
            if row.id == id and definition and definition.config_class:
                check_value(definition.config_class, key, value, self.kernel.launch.env)

    def sources(self) -> set[Path]:
        """Return the paths of the patches and the code that this tree was loaded from."""
        code = [row.code.source for row, _ in self.mount.walk() if row.code]
        # All of an editable package's `src` is on the import path.
        folders = [path.parent for path in code if path and path.parent.name == "src"]
        code += [folder for folder in folders if str(folder) in sys.path]
        patches = [layer.path for layer in self.composition.layers]
        return set(filter(None, [*patches, *code, *map(package_path, HARNESS)]))

    def stamps(self) -> Stamps:
        """Return a value that changes whenever there may be something to reload."""
        paths = {*user_files(self.profile, self.kernel.launch)}
        for composition in (self.composition, self._latest):  # a refused edit may yet be mended
            paths.update(layer.path for layer in composition.layers)
            codes = [row.code for row in walk(composition.rows) if row.code]
            paths.update(code.source for code in codes if code.source and code.editable)
        return stamps_of(paths)

    async def _detached(self, work: Callable[[], Awaitable[Reloaded]]) -> Reloaded:
        """Run `work` in a task of the root, since it may unload the plugin that asked for it."""
        send, outcomes = trio.open_memory_channel["Reloaded | Exception"](1)

        async def run() -> None:
            with send:
                async with self._one_at_a_time:
                    try:
                        send.send_nowait(await work())
                    except Exception as error:
                        send.send_nowait(error)

        self.kernel.ctx.spawn(run)
        if isinstance(outcome := await outcomes.receive(), Exception):
            raise outcome
        return outcome


@asynccontextmanager
async def boot(
    profile: str | Profile,
    patches: Sequence[Path] = (),
    *,
    launch: Launch | None = None,
    installed: Installed | None = None,
    arguments: Sequence[str] = (),
) -> AsyncIterator[Context]:
    """Run a profile's tree for the length of a block. Services are attributes of the result."""
    launch = launch or launch_from()
    name = profile if isinstance(profile, str) else profile.name
    installed = installed or Installed.for_profile(name, launch)
    if isinstance(profile, str):
        profile = find_profile(profile, launch, installed)
    async with open_kernel(launch) as kernel:
        await Loader(kernel, profile, patches, installed).load(arguments)
        yield kernel.ctx
