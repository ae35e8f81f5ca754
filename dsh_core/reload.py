"""Applies edited files to a running tree, or leaves the tree as it was if that fails."""

from __future__ import annotations

import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple, NoReturn

import trio

from dsh_core.classes import checked_config
from dsh_core.code import Code
from dsh_core.config.rows import Composition, Row, walk
from dsh_core.config.variables import interpolate
from dsh_core.fiber import Fiber
from dsh_core.forms import Definition, define
from dsh_core.listeners import Listener
from dsh_core.mount import differs
from dsh_core.tasks import settle
from dsh_core.wording import describe
from dsh_hookspecs.errors import ConfigError

if TYPE_CHECKING:
    from dsh_core.loader import Loader

LOAD_TIMEOUT_SECONDS = 30


class Reloaded(NamedTuple):
    """The outcome of a reload."""

    changed: list[str]
    """The ids of the rows that were added, restarted or removed."""
    deferred: list[str]
    """The rows whose change waits for the next start, since the running app depends on them."""


class _Defaults(ArgumentParser):
    """Gives the default values of flags that rows added after the command line was parsed."""

    def error(self, message: str) -> NoReturn:
        raise ConfigError(message)


async def reload(loader: Loader) -> Reloaded:
    change = _Change(loader)
    try:
        change.prepare()
        await change.apply()
    except ConfigError:
        sys.modules.update(change.forgotten)
        raise
    if change.changed:
        loader.kernel.ctx.hooks.loader_reloaded(rows=change.changed)
    return Reloaded(change.changed, change.deferred)


class _Change:
    def __init__(self, loader: Loader) -> None:
        self.loader, self.kernel = loader, loader.kernel
        self.old, self.new = loader.composition, loader.compose()
        self.before = {row.id: row for row in _enabled(self.old.rows)}
        self.fibers = {row.id: fiber for row, fiber in loader.mount.walk()}
        self.essential = _with_providers(self.kernel.pinned)
        self.needed = {name for fiber in self.essential for name in fiber.injected}
        self.changed: list[str] = []
        self.deferred: list[str] = []
        self.forgotten: dict[str, ModuleType] = {}

    def prepare(self) -> None:
        """Import and check all that is new, so that most mistakes disturb nothing."""
        self._keep_essential(self.old.rows, self.new.rows)
        edited = {
            row.code.package: row.code
            for row in self.before.values()
            if row.code and row.code.edited and row.id not in self.deferred
        }
        for code in edited.values():
            self.forgotten |= code.forget()
            if conversion := sys.modules.get("dsh_core.convert"):
                conversion.forget_classes()
        for row in _enabled(self.new.rows):
            old = self.before.get(row.id)
            if row is old:
                continue
            if old and old.name == row.name and old.code and old.code.package not in edited:
                row.code = old.code
            if old is None or differs(old, row):
                self._check(row)
        remaining = {row.id for row in _enabled(self.new.rows)}
        self.changed += [id for id in self.before if id not in remaining]

    async def apply(self) -> None:
        kernel, known = self.kernel, self.loader.mount.faults()
        kernel.reloading = True
        try:
            await self._switch_to(self.new)
            faults = self.loader.mount.faults()
            fresh = [text for f, text in faults.items() if f not in known or f.name in self.changed]
            if stuck := {f.label for f in kernel.busy if f.name in self.changed}:
                fresh = [f"{label} took over {LOAD_TIMEOUT_SECONDS} s to load." for label in stuck]
            if fresh:
                await self._switch_to(self.old)
                raise ConfigError("\n".join(fresh))
        finally:
            kernel.reloading = False
            kernel.changes.notify()
        for warning in self.new.warnings:
            if warning not in self.old.warnings:
                kernel.notice(warning)

    async def _switch_to(self, composition: Composition) -> None:
        kernel, informed = self.kernel, set(self.kernel.listeners.everyone())
        with kernel.quiet_below(kernel.root):
            await self.loader.mount.update(composition.rows)
            self.loader.composition = composition
            with trio.move_on_after(LOAD_TIMEOUT_SECONDS):
                await kernel.settled()
                await self._pass_flags_to_new_listeners(informed)
                await kernel.settled()

    async def _pass_flags_to_new_listeners(self, informed: set[Listener]) -> None:
        """Give new listeners the flags, or a reloaded guard would forget what they told it."""
        if (args := self.loader.args) is None:
            return
        parser = _Defaults()
        for hook in ("cli_options", "cli_parsed"):
            for listener in self.kernel.listeners.listeners(self.kernel.ctx.scope, hook):
                try:
                    if listener not in informed:
                        await settle(listener.call({"parser": parser, "args": args}))
                except Exception as error:
                    listener.owner.fail(error)
            with suppress(ConfigError):
                vars(args).update(vars(parser.parse_args([])) | vars(args))

    def _keep_essential(self, old_rows: list[Row], new_rows: list[Row]) -> None:
        """Put the old row in the place of each new one that would stop a pinned fiber."""
        for position, old in enumerate(old_rows):
            if self.fibers.get(old.id) not in self.essential:
                continue
            new = next((row for row in new_rows if row.id == old.id), None)
            if new and not new.disabled and not (old.code and old.code.edited):
                new.code = old.code
                if not differs(old, new):
                    self._keep_essential(old.rows or [], new.rows or [])
                    continue
            if new and not new.disabled and new.name == old.name and new.rows is None and new.code:
                self._checked_definition(new)  # or a wrong value would stop the next start
            self.deferred.append(old.id)
            if new:
                new_rows[new_rows.index(new)] = old
            else:
                new_rows.insert(position, old)

    def _check(self, row: Row) -> None:
        if row.rows is None:
            definition = self._checked_definition(row)
            if self.needed.intersection(definition.provides) and row in self.new.rows:
                row.disabled = True
                self.deferred.append(row.id)
                return
        self.changed.append(row.id)

    def _checked_definition(self, row: Row) -> Definition:
        try:
            row.code = row.code or Code(*self.loader.installed.target(row.name))
            definition = define(row.code.plugin, self.kernel.listeners.specs)
            config = interpolate(row.config, self.kernel.launch.env)
            if definition.config_class:
                checked_config(definition.config_class, config)
        except (Exception, SystemExit) as error:
            problem = f"plugin {row.id!r} failed: {describe(error)} {row.place_of(error)}"
            raise ConfigError(problem) from error
        return definition


def _enabled(rows: list[Row]) -> Iterator[Row]:
    off = {member for row in walk(rows) if row.disabled for member in walk([row])}
    return (row for row in walk(rows) if row not in off)


def _with_providers(fibers: set[Fiber]) -> set[Fiber]:
    """Return the fibers with their parents, their providers and the scopes that they use."""
    found: set[Fiber] = set()
    waiting = list(fibers)
    while waiting:
        if (fiber := waiting.pop()) not in found and fiber.parent:
            found.add(fiber)
            waiting += [fiber.parent, *(claim.fiber for claim in fiber.injected.values())]
            waiting += [child.host for child in fiber.children if child.host]
    return found
