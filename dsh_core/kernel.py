"""One tree of plugins. Nothing is global, so several can share a process."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import trio

from dsh_core.context import Context, empty
from dsh_core.fiber import Fiber, State
from dsh_core.listeners import ListenerTable
from dsh_core.scopes import Scope
from dsh_core.services import ServiceTable
from dsh_core.tasks import Signal, open_nursery
from dsh_core.wording import describe, nearest, tell
from dsh_hookspecs import specs
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.launch import Launch


class Kernel:
    """The state that the plugins of one tree share: hooks, services and fibers."""

    deadline = 5.0
    """Seconds that a teardown waits for running calls, and for each undo."""

    def __init__(self, nursery: trio.Nursery, launch: Launch) -> None:
        self.nursery, self.launch = nursery, launch
        self.listeners = ListenerTable()
        for namespace in (specs.Services, *specs.Hooks.__bases__):
            self.listeners.declare(namespace)
        self.services = ServiceTable()
        self.busy: set[Fiber] = set()
        self.changes = Signal()
        self.required: set[Fiber] = set()
        self.required_changes = 0
        """Counts the state changes of required rows, to tell whether one was away meanwhile."""
        self.pinned: set[Fiber] = set()
        """Fibers that a reload must leave running, such as the app's."""
        self.reloading = False
        self.unclean: deque[str] = deque(maxlen=20)
        """The latest undos that failed or were cut short."""
        self._quiet: list[Fiber] = []
        self.root = Fiber(self, None, Scope(), "root")
        self.root.configure(lambda: empty, dict)

    @property
    def ctx(self) -> Context:
        """The context of the whole tree."""
        return self.root.ctx

    async def settled(self) -> None:
        """Wait until no plugin is loading or unloading. A loading plugin must not call this."""
        await self.changes.until(lambda: not self.busy)
        self.listeners.fail_undeclared()
        await self.changes.until(lambda: not self.busy)

    async def required_ready(self) -> None:
        """Wait for a reload to end and required rows to return. Raises if one stays down."""

        def down() -> list[Fiber]:
            return [fiber for fiber in self.required if not fiber.active or fiber in self.busy]

        await self.changes.until(lambda: not (self.reloading or (down() and self.busy)))
        if fibers := down():
            raise DshError(self.explain(fibers[0]), "REQUIRED_PLUGIN_DOWN")

    def pin(self, service: str) -> None:
        """Keep reloads from stopping a service's provider, or anything that it depends on."""
        if claim := self.services.winner(service, self.root, self.ctx.scope, injecting=False):
            self.pinned.add(claim.fiber)

    def explain(self, fiber: Fiber) -> str:
        """Say why a fiber is not active."""
        if fiber.error:
            return f"{fiber.label} failed: {describe(fiber.error)}"
        if cycle := self.cycle_from(fiber):
            return (
                f"plugins wait for each other in a cycle: {' -> '.join(f.name for f in cycle)}."
                " In one of them, use ctx.get(name) or ctx.inject([name], fn) in place of `inject`."
            )
        reasons = []
        for name in fiber.missing:
            if claim := self.services.winner(name, fiber, fiber.ctx.scope, injecting=True):
                reasons.append(f"{name!r} from {claim.fiber.label} ({claim.fiber.state.name}).")
            elif self.services.claims.get(name):
                reasons.append(f"{name!r}, which is provided only in another group or scope.")
            else:
                known = filter(self.services.claims.get, self.services.claims)
                hint = nearest(name, known, list_all=False) or (
                    " Enable or add a row that does. If only some apps have this service,"
                    " use ctx.inject([name], fn) in place of `inject`."
                )
                reasons.append(f"{name!r}, which no enabled row provides.{hint}")
        if not reasons:
            return f"{fiber.label} is {fiber.state.name}."
        return f"{fiber.label} waits for the service {' It also waits for '.join(reasons)}"

    def cycle_from(self, start: Fiber) -> list[Fiber]:
        """Return the chain of fibers through which `start` waits for itself, if there is one."""
        paths, seen = [[start]], set()
        for path in paths:
            last = path[-1]
            for name in last.missing:
                claim = self.services.winner(name, last, last.ctx.scope, injecting=True)
                if claim and claim.fiber is start:
                    return [*path, start]
                if claim and claim.fiber not in seen:
                    seen.add(claim.fiber)
                    paths.append([*path, claim.fiber])
        return []

    def notice(self, text: str) -> None:
        try:
            shown = self.ctx.hooks.notice(text=text)
        except Exception as error:
            shown, text = False, f"{text}\n(A notice listener failed: {describe(error)})"
        if not shown:
            tell(text)

    @contextmanager
    def quiet_below(self, top: Fiber) -> Iterator[None]:
        """Report no failures below `top` during the block, since the caller will report them."""
        self._quiet.append(top)
        try:
            yield
        finally:
            self._quiet.remove(top)

    def left_unclean(self, problem: str) -> None:
        self.unclean.append(problem)
        self.notice(problem)

    def state_changed(self, fiber: Fiber) -> None:
        if fiber in self.required:
            self.required_changes += 1
        if fiber.state is State.DISPOSED:
            self.required.discard(fiber)
        elif fiber.state is State.FAILED and not any(top.contains(fiber) for top in self._quiet):
            self.notice(self.explain(fiber))
        self.ctx.hooks.internal_status(fiber=fiber)
        self.changes.notify()

    async def _stop(self) -> None:
        with trio.move_on_after(self.deadline):
            try:
                await self.ctx.hooks.kernel_stopping()
            except Exception as error:
                self.notice(f"a plugin failed to stop: {describe(error)}")
        await self.root.dispose()


def launch_from(env: Mapping[str, str] | None = None, cwd: Path | None = None) -> Launch:
    """Make a `Launch` from an environment and a folder. The defaults are this process's."""
    variables = dict(os.environ if env is None else env)
    folder = (cwd or Path.cwd()).resolve()
    home = variables.get("DSH_HOME") or os.path.join(variables.get("HOME", "~"), ".dsh")
    return Launch((folder / os.path.expanduser(home)).resolve(), folder, variables)


@asynccontextmanager
async def open_kernel(launch: Launch | None = None) -> AsyncIterator[Kernel]:
    """Run an empty tree during the block, and unload its plugins in order afterwards."""
    async with open_nursery() as nursery:
        kernel = Kernel(nursery, launch or launch_from())
        try:
            await kernel.root
            yield kernel
        finally:
            with trio.CancelScope(shield=True):
                await kernel._stop()
