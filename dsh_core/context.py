"""`ctx`, the object through which a plugin does everything. Unloading undoes each action."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

import trio

from dsh_core.dispatch import Hooks
from dsh_core.effects import Effect, undo_in_reverse
from dsh_core.listeners import Listener
from dsh_core.scopes import Scope
from dsh_core.services import RESERVED, Claim, bind, service_name
from dsh_core.wording import nearest, snake_case
from dsh_hookspecs import Json, Undo
from dsh_hookspecs.errors import ConfigError, DshError
from dsh_hookspecs.launch import Launch

if TYPE_CHECKING:
    from dsh_core.fiber import Fiber
    from dsh_hookspecs.specs import Services
else:
    Services = object

T = TypeVar("T")


class Context(Services):
    """A plugin's access to services and hooks. An injected service is an attribute: `ctx.tools`."""

    def __init__(self, fiber: Fiber, scope: Scope, host: Fiber | None = None) -> None:
        self.fiber = fiber
        """The mounted plugin that this context belongs to."""
        self.scope, self.kernel = scope, fiber.kernel
        self.hooks = Hooks(self.kernel, scope)
        self._owners = (fiber, host) if host and host is not fiber else (fiber,)

    @property
    def launch(self) -> Launch:
        """The home folder, working folder and environment of this run."""
        return self.kernel.launch

    @property
    def name(self) -> str:
        """The id of the row that this plugin belongs to."""
        return self.fiber.name

    @property
    def loaded(self) -> bool:
        """Whether the plugin, or the agent whose scope this is, can still register things."""
        return all(owner.open for owner in self._owners)

    @property
    def root(self) -> Context:
        """The context of the whole tree. Its listeners hear the hooks of every agent."""
        return self.kernel.ctx

    async def ready(self) -> int:
        """Wait until no reload is under way. Raises DshError if a required row stays down.

        The result differs from an earlier one if a required row was away in between.
        """
        await self.kernel.required_ready()
        return self.kernel.required_changes

    async def settled(self) -> None:
        """Wait until no plugin is loading or unloading. Do not call it while yours is loading."""
        await self.kernel.settled()

    async def dispose(self) -> None:
        """Unload this context's plugin for good, or end a scope that `branch` has made."""
        await self.fiber.dispose()

    def calling(self) -> AbstractContextManager[None]:
        """Mark a call into this plugin with `with owner.calling():`. Unloading waits for it."""
        return self.fiber.calls

    def notice(self, text: str) -> None:
        """Tell the user something, through the app or else on stderr."""
        self.kernel.notice(text)

    # Effects

    def effect(self, action: Callable[[], Any]) -> Undo:
        """Run `action` now. The functions that it returns or yields run, last first, on unload."""
        self._check_open()
        if inspect.iscoroutinefunction(action):
            raise TypeError(
                "ctx.effect runs at once. For async set-up, use `await ctx.enter(...)`."
            )
        outcome = action()
        steps = outcome if inspect.isgenerator(outcome) else [outcome]
        undos = [self.on_unload(undo) for undo in steps if undo is not None]
        return lambda: undo_in_reverse(undos)

    def on_unload(self, undo: Undo) -> Undo:
        """Call a function, which may be async, on unload."""
        self._check_open()
        if not callable(undo):
            raise TypeError(f"an effect must give a function that undoes it, not {undo!r}")
        return Effect(undo, [owner.effects for owner in self._owners])

    def registration(self, withdraw: Callable[[], object]) -> Undo:
        """Call `withdraw` on unload, before other clean-up, so that no new calls come in."""
        self._check_open()
        return Effect(withdraw, [owner.registrations for owner in self._owners])

    def spawn(self, task: Callable[..., Awaitable[object]], *args: object) -> Undo:
        """Run a task until it ends or the plugin unloads. If it raises, the plugin has failed."""
        limit, done = trio.CancelScope(), trio.Event()

        async def stop() -> None:
            limit.cancel()
            await done.wait()

        async def run() -> None:
            try:
                with limit:
                    await task(*args)
            except Exception as error:
                self.fiber.fail(error)
            finally:
                done.set()
                effect()

        effect = self.on_unload(lambda: None if done.is_set() else stop())
        self.fiber.nursery.start_soon(run)
        return effect

    async def enter(self, manager: AbstractContextManager[T] | AbstractAsyncContextManager[T]) -> T:
        """Enter a context manager now, and leave it on unload."""
        self._check_open()
        if isinstance(manager, AbstractContextManager):
            value = manager.__enter__()
            self.on_unload(lambda: manager.__exit__(None, None, None))
            return value
        leave, left = trio.Event(), trio.Event()

        # In a task of its own, since the manager may hold a nursery or a cancel scope.
        async def hold(task_status: trio.TaskStatus[T]) -> None:
            entered = False
            try:
                async with manager as value:
                    entered = True
                    task_status.started(value)
                    await leave.wait()
            except Exception as error:
                if not entered:
                    raise
                self.fiber.fail(error)
            finally:
                left.set()

        async def stop() -> None:
            leave.set()
            await left.wait()

        held = cast("T", await self.fiber.nursery.start(hold))
        self.on_unload(stop)
        return held

    # Hooks

    def on(self, hook: str, listener: Callable[..., Any], **options: bool) -> Undo:
        """Listen to a hook. Options: `tryfirst`, `trylast`, `wrapper`, `optionalhook`."""
        self._check_open()
        name = snake_case(hook)
        listeners = {name: Listener(self, name, listener, options)}
        return self.registration(self.kernel.listeners.add(listeners))

    def has_listeners(self, hook: str) -> bool:
        """Say whether a call of this hook from here would reach any plugin."""
        return bool(self.kernel.listeners.listeners(self.scope, snake_case(hook)))

    def declare(self, specs: ModuleType | type) -> Undo:
        """Add the `@hookspec` functions of a module or class as hooks."""
        self._check_open()
        return self.on_unload(self.kernel.listeners.declare(specs))

    # Services

    def provide(self, name: str | Callable[..., object], service: object) -> Undo:
        """Publish a service under its Protocol or a name. It overrides that of an earlier row."""
        self._check_open()
        claim = Claim(self.fiber, self.scope, service_name(name), service)
        return self.registration(self.kernel.services.add(claim))

    # `Callable` stands for a class here, since mypy takes no Protocol for a `type[T]`.
    @overload
    def get(self, name: Callable[..., T]) -> T | None: ...
    @overload
    def get(self, name: str) -> Any: ...
    def get(self, name: str | Callable[..., object]) -> Any:
        """Look up a service by its Protocol, as in `ctx.get(Meter)`, or by its name.

        The result is None if no row provides it just now. Do not keep it: it may be reloaded.
        """
        services = self.kernel.services
        claim = services.winner(service_name(name), self.fiber, self.scope, injecting=False)
        return bind(claim.value, self) if claim and claim.ready else None

    def require(self, protocol: Callable[..., T]) -> T:
        """Do the same as `get`, but raise DshError if no row provides the service."""
        if (service := self.get(protocol)) is None:
            problem = (
                f"the service {service_name(protocol)!r} is missing. Enable a row that provides it."
            )
            raise DshError(problem, "NO_SERVICE")
        return service

    def __getattr__(self, name: str) -> Any:
        fiber: Fiber | None = self.fiber
        claims = self.kernel.services.claims
        while fiber is not None:
            if name in fiber.injected:
                return bind(fiber.injected[name].value, self)
            for claim in claims.get(name, ()):
                if claim.fiber is fiber and claim.value is not RESERVED:
                    return bind(claim.value, self)
            fiber = fiber.parent
        if self.fiber.parent is None and (service := self.get(name)) is not None:
            return service  # the program that embeds the tree has nothing to inject into
        if claims.get(name):
            raise AttributeError(f"ctx.{name} is not injected. Add {name!r} to `inject`.")
        known = [*filter(claims.get, claims), *(n for n in dir(Context) if n[0] != "_")]
        raise AttributeError(f"ctx has no {name!r}.{nearest(name, known)}")

    # Other plugins and scopes

    def plugin(self, source: object, config: Json | None = None, *, id: str | None = None) -> Fiber:
        """Mount a plugin as part of this one. Await the result to get its load error."""
        fiber = self.fork(id=id)
        fiber.configure(lambda: source, lambda: config or {})
        return fiber

    def inject(self, names: Iterable[str], apply: Callable[[Context], object]) -> Fiber:
        """Run `apply` whenever these services are there, without making this plugin wait."""
        if isinstance(names, str):
            raise ConfigError(f"ctx.inject takes a list: ctx.inject([{names!r}], ...)")
        fiber = self.fork()
        fiber.configure(lambda: apply, dict, names)
        return fiber

    async def branch(self, parent: Context | None = None) -> Context:
        """Make a scope that inherits from `parent`'s, or from this one. `dispose` ends it."""
        owner = self.within(parent) if parent else self
        fiber = owner.fork(scope=Scope(owner.scope))
        fiber.configure(lambda: empty, dict)
        await fiber
        return fiber.ctx

    def within(self, other: Context) -> Context:
        """Return a context that registers in another's scope, until either of the two ends."""
        return Context(self.fiber, other.scope, other.fiber)

    def fork(
        self, *, id: str | None = None, scope: Scope | None = None, isolate: Iterable[str] = ()
    ) -> Fiber:
        """Make a child `Fiber`, which has no plugin until `configure` gives it one."""
        self._check_open()
        fiber = type(self.fiber)(self.kernel, self.fiber, scope or self.scope, id, isolate)
        fiber.host = self._owners[1] if len(self._owners) > 1 else None

        async def dispose() -> None:
            with trio.CancelScope(shield=True):  # it has deadlines of its own
                await fiber.dispose()

        fiber.detach = self.on_unload(lambda: None if fiber.disposed else dispose())
        return fiber

    def _check_open(self) -> None:
        for owner in self._owners:
            if not owner.open:
                raise DshError(f"{owner.label} is not loaded any more.", "INACTIVE_EFFECT")


def empty(ctx: Context) -> None:
    """Do nothing. This is the plugin of a scope that only holds what others register in it."""
