"""A fiber is one mounted plugin. It stays loaded while the services that it injects exist."""

from __future__ import annotations

import enum
import inspect
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import trio

from dsh_core.context import Context
from dsh_core.effects import Stack
from dsh_core.forms import Definition, define
from dsh_core.scopes import Scope
from dsh_core.services import Claim
from dsh_core.tasks import Signal
from dsh_core.wording import describe, snake_case
from dsh_hookspecs import Json, Undo

if TYPE_CHECKING:
    from dsh_core.kernel import Kernel

Inputs = tuple[Definition, Mapping[str, Claim]]
"""What a fiber was loaded with. When either changes, it is loaded anew."""


class State(enum.Enum):
    """The stage of its life that a mounted plugin is in."""

    PENDING = enum.auto()
    LOADING = enum.auto()
    ACTIVE = enum.auto()
    DISPOSING = enum.auto()
    DISPOSED = enum.auto()
    FAILED = enum.auto()


class Calls(Signal):
    """`with fiber.calls:` marks a call into a plugin, for which its teardown will wait."""

    running = 0

    def __enter__(self) -> None:
        self.running += 1

    def __exit__(self, *_: object) -> None:
        self.running -= 1
        self.notify()


class Fiber:
    """One mounted plugin, as `ctx.plugin` returns it. Await it to wait until it has loaded."""

    nursery: trio.Nursery

    def __init__(
        self,
        kernel: Kernel,
        parent: Fiber | None,
        scope: Scope,
        id: str | None = None,
        isolate: Iterable[str] = (),
    ) -> None:
        self.kernel, self.parent, self.id = kernel, parent, id
        self.host: Fiber | None = None
        """Another fiber that it ends with, beside its parent."""
        self.ctx = Context(self, scope)
        self.state = State.PENDING
        self.error: Exception | None = None
        self.definition: Definition | None = None
        self.load_seconds = 0.0
        self.position: int = next(parent._positions) if parent else 0
        self.children: dict[Fiber, None] = {}
        self.isolated: dict[str, Fiber] = dict(parent.isolated) if parent else {}
        self.isolated.update({snake_case(name): self for name in isolate})
        self.injected: Mapping[str, Claim] = {}
        self.claims: list[Claim] = []
        self.registrations: Stack = {}
        self.effects: Stack = {}
        self.calls = Calls()
        self.detach: Undo = lambda: None
        self._positions: Iterator[int] = itertools.count()
        self._config: Callable[[], Json] = dict
        self._reservations: dict[tuple[object, str], Undo] = {}
        self._failed_with: Inputs | None = None
        self._disposing = False
        self._loading = trio.CancelScope()
        self._changes = Signal()
        """It was woken, came to rest or ended, or a dependent has let go of it."""
        if parent:
            parent.children[self] = None
        self.wake()
        kernel.nursery.start_soon(self._live)

    @property
    def active(self) -> bool:
        """Whether it has loaded and its services are visible."""
        return self.state is State.ACTIVE

    @property
    def open(self) -> bool:
        """Whether it is loading or active, and so can register things."""
        return self.state in (State.LOADING, State.ACTIVE)

    @property
    def disposed(self) -> bool:
        """Whether it has been removed for good."""
        return self.state is State.DISPOSED

    @property
    def name(self) -> str:
        """The id of its row, or of the row that it is part of."""
        if self.id is None and self.parent and self.parent.parent:
            return self.parent.name
        return self.id or (self.definition.name if self.definition else "plugin")

    @property
    def label(self) -> str:
        """Its name as messages give it, such as `plugin 'tools'`."""
        return f"plugin {self.name!r}"

    @property
    def order(self) -> tuple[int, ...]:
        """A key that sorts fibers in the order of their rows."""
        return (*self.parent.order, self.position) if self.parent else ()

    @property
    def missing(self) -> list[str]:
        """The services that it is waiting for."""
        wanted = self.definition.inject if self.definition else ()
        return [name for name in wanted if self._provider(name) is None]

    def contains(self, other: Fiber | None) -> bool:
        """Say whether `other` is this fiber or one below it."""
        while other is not None and other is not self:
            other = other.parent
        return other is self

    def walk(self) -> Iterator[Fiber]:
        """Yield all the fibers below it, in the order of their rows."""
        for child in sorted(self.children, key=lambda child: child.position):
            yield child
            yield from child.walk()

    def configure(
        self, source: Callable[[], object], config: Callable[[], Json], inject: Iterable[str] = ()
    ) -> None:
        """Set the plugin and its config, and restart it. If either function raises, it fails."""
        self._watch(False)
        self._stop_loading()
        self._config, self.error = config, None
        began = trio.current_time()
        try:
            definition = define(source(), self.kernel.listeners.specs)
        except (Exception, SystemExit) as error:
            self.definition, self.error = None, _as_exception(error)
        else:
            wanted = dict.fromkeys([*definition.inject, *map(snake_case, inject)])
            self.definition = definition._replace(inject=tuple(wanted))
            self._watch(True)
            self._reserve(Claim(self, self.ctx.scope, name) for name in definition.provides)
        self.load_seconds = trio.current_time() - began
        self.wake()

    def fail(self, error: Exception) -> None:
        """Unload it and mark it FAILED. It is tried again if its config or a provider changes."""
        self.error = self.error or error
        self.wake()

    def wake(self) -> None:
        """Make it check whether it has to load or unload."""
        if not self.disposed:
            self.kernel.busy.add(self)
            self._changes.notify()

    async def dispose(self) -> None:
        """Unload it for good, and wait until that is done."""
        self._disposing = True
        self._stop_loading()
        self.wake()
        await self._changes.until(lambda: self.disposed)

    async def wait(self) -> Fiber:
        """Wait until it is neither loading nor unloading, and raise its error if it failed."""
        await self._changes.until(lambda: self not in self.kernel.busy)
        if self.error:
            raise self.error
        return self

    async def problems(self) -> list[str]:
        """Wait until it and the plugins that it mounts are at rest, and explain any that failed."""
        kernel = self.kernel
        await kernel.changes.until(lambda: kernel.busy.isdisjoint([self, *self.walk()]))
        kernel.listeners.fail_undeclared()
        await kernel.changes.until(lambda: kernel.busy.isdisjoint([self, *self.walk()]))
        return [part.explain() for part in (self, *self.walk()) if part.error]

    def explain(self) -> str:
        """Say why it is not active."""
        return self.kernel.explain(self)

    def __await__(self) -> Generator[Any, None, Fiber]:
        return self.wait().__await__()

    async def _live(self) -> None:
        try:
            # Only `dispose` ends a fiber, so that teardown keeps its order under cancellation.
            with trio.CancelScope(shield=True):
                while not self._disposing:
                    inputs = self._inputs()
                    if inputs and inputs != self._failed_with:
                        await self._run(inputs)
                        continue
                    if self.definition and not inputs:
                        self.error = self._failed_with = None
                    self._enter(State.FAILED if self.error else State.PENDING)
                    await self._rest()
        finally:
            self._watch(False)
            self._release()
            if self.parent:
                del self.parent.children[self]
            self.kernel.busy.discard(self)
            self._enter(State.DISPOSED)
            self._changes.notify()
            self.detach()

    async def _run(self, inputs: Inputs) -> None:
        definition, self.injected = inputs
        self.error = None
        for claim in self.injected.values():
            claim.users += 1
        self._enter(State.LOADING)
        async with trio.open_nursery() as self.nursery:
            try:
                await self._load(definition)
                while not (self.error or self._disposing) and inputs == self._inputs():
                    self._activate()
                    await self._rest()
            finally:
                await self._unload()
                if self.nursery.child_tasks:
                    self.nursery.cancel_scope.cancel()
                for claim in self.injected.values():
                    claim.users -= 1
                    if not (claim.users or claim.fiber.active):
                        claim.fiber._changes.notify()
                self.injected = {}
        self._failed_with = inputs if self.error else None

    async def _load(self, definition: Definition) -> None:
        began = trio.current_time()
        with trio.CancelScope() as self._loading:
            try:
                await definition.load(self.ctx, self._config())
            except (Exception, SystemExit) as error:
                self.fail(_as_exception(error))
        self.load_seconds += trio.current_time() - began

    def _stop_loading(self) -> None:
        if self.state is State.LOADING:
            self._loading.cancel()

    def _activate(self) -> None:
        if not self.active:
            self._release()
            self._enter(State.ACTIVE)
            for claim in self.kernel.services.held_by(self):
                self.kernel.services.changed(claim.name)

    async def _unload(self) -> None:
        """Withdraw registrations, wait for dependents and calls, then undo effects in reverse."""
        if not self._disposing:
            self._reserve(self.kernel.services.held_by(self))
        own = list(self.claims)
        self._enter(State.DISPOSING)
        while self.registrations:
            next(reversed(self.registrations))()
        await self._changes.until(lambda: not any(claim.users for claim in own))
        if self.calls.running:
            with trio.move_on_after(self.kernel.deadline):
                await self.calls.until(lambda: not self.calls.running)
        while self.effects:
            await self._undo(next(reversed(self.effects)))

    async def _undo(self, effect: Undo) -> None:
        try:
            if inspect.isawaitable(pending := effect()):
                with trio.move_on_after(self.kernel.deadline) as limit:
                    await pending
                if limit.cancelled_caught:
                    self.kernel.left_unclean(f"{self.label} took too long to clean up.")
        except Exception as error:
            self.kernel.left_unclean(f"{self.label} failed to clean up: {describe(error)}")

    async def _rest(self) -> None:
        self.kernel.busy.discard(self)
        self.kernel.changes.notify()
        self._changes.notify()
        await self._changes.until(lambda: self in self.kernel.busy)

    def _enter(self, state: State) -> None:
        if state is not self.state:
            self.state = state
            self.kernel.state_changed(self)

    def _inputs(self) -> Inputs | None:
        if self.definition is None:
            return None
        claims = {}
        for name in self.definition.inject:
            if (claim := self._provider(name)) is None:
                return None
            claims[name] = claim
        return self.definition, claims

    def _provider(self, name: str) -> Claim | None:
        claim = self.kernel.services.winner(name, self, self.ctx.scope, injecting=True)
        return claim if claim and claim.ready else None

    def _watch(self, wanted: bool) -> None:
        for name in self.definition.inject if self.definition else ():
            if wanted:
                self.kernel.services.watchers[name][self] = None
            else:
                self.kernel.services.watchers[name].pop(self, None)

    def _reserve(self, claims: Iterable[Claim]) -> None:
        """Reserve its services while it reloads, so that an overridden provider stays unused."""
        for claim in claims:
            place = Claim(self, claim.scope, claim.name)
            if place.realm is claim.realm and (place.realm, place.name) not in self._reservations:
                self._reservations[place.realm, place.name] = self.kernel.services.add(place)

    def _release(self) -> None:
        while self._reservations:
            self._reservations.popitem()[1]()


def _as_exception(error: BaseException) -> Exception:
    return error if isinstance(error, Exception) else RuntimeError("it called sys.exit")
