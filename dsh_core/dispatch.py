"""Calls a hook's listeners in the mode of its spec. pluggy's own caller cannot await them."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Generator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from dsh_core.listeners import Listener
from dsh_core.scopes import Scope
from dsh_core.tasks import open_nursery, settle
from dsh_core.wording import describe, nearest
from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError

if TYPE_CHECKING:
    from dsh_core.kernel import Kernel
    from dsh_hookspecs.specs import Hooks as Declared
else:
    Declared = object

Listeners = Sequence[Listener]


class Hooks(Declared):
    """`ctx.hooks.NAME(argument=...)`. For a waterfall, `call_next` is what runs innermost."""

    def __init__(self, kernel: Kernel, scope: Scope) -> None:
        self._table, self._scope = kernel.listeners, scope

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in self._table.specs:
            raise AttributeError(f"there is no hook {name!r}.{nearest(name, self._table.specs)}")
        return partial(self._call, name)

    def _call(self, hook: str, /, **arguments: Any) -> Any:
        spec = self._table.specs[hook]
        if arguments.keys() != set(spec.arguments):
            raise TypeError(f"{hook} takes {', '.join(spec.arguments)}; got {', '.join(arguments)}")
        return _DRIVERS[spec.mode](self._table.listeners(self._scope, hook), arguments)


def _emit(listeners: Listeners, arguments: Json) -> None:
    for listener in listeners:
        try:
            if listener.live:
                listener.call(arguments)
        except Exception as error:
            owner = listener.owner
            owner.kernel.notice(f"{owner.label} failed in {listener.hook}: {describe(error)}")


def _bail(listeners: Listeners, arguments: Json) -> Any:
    for listener in listeners:
        if listener.live and (value := _checked(listener, listener.call(arguments))) is not None:
            return value
    return None


def _checked(listener: Listener, value: Any) -> Any:
    """Return a listener's result, or raise an error that names its plugin if the type is wrong.

    If the hook has no use for a result, the mistake is only reported and the next listener runs.
    """
    if value is None or listener.spec.accepts(value):
        return value
    expected = listener.spec.function.__annotations__["return"]
    expected = expected if isinstance(expected, str) else inspect.formatannotation(expected)
    found = type(value).__name__
    if type(value) in (list, tuple):
        found += f"[{' | '.join(sorted({type(item).__name__ for item in value}))}]"
    problem = listener.fault(
        f"{listener.owner.label} returned {found} from the hook {listener.hook},"
        f" which expects {expected}."
    )
    if expected != "None":
        raise DshError(f"{problem} Return that type, or None to pass.", "WRONG_HOOK_RESULT")
    listener.owner.kernel.notice(f"{problem} The value is ignored.")
    return None


async def _await(listener: Listener, arguments: Json) -> Any:
    if not listener.live:
        return None
    with listener.owner.calls:
        return await settle(listener.call(arguments))


async def _serial(listeners: Listeners, arguments: Json) -> Any:
    for listener in listeners:
        if (value := _checked(listener, await _await(listener, arguments))) is not None:
            return value
    return None


async def _parallel(listeners: Listeners, arguments: Json) -> None:
    failures: list[Exception] = []

    async def run(listener: Listener) -> None:
        try:
            await _await(listener, arguments)
        except Exception as error:  # kept back, so that it does not cancel the others
            failures.append(error)

    if listeners:
        async with open_nursery() as nursery:
            for listener in listeners:
                nursery.start_soon(run, listener)
    if failures:
        raise failures[0] if len(failures) == 1 else ExceptionGroup("listeners failed", failures)


async def _waterfall(listeners: Listeners, arguments: Json) -> Any:
    for index, listener in enumerate(listeners, 1):
        if listener.live and (listener.wrapper or "call_next" in listener.parameters[1]):
            rest = _Rest(listeners[index:], arguments)
            if listener.wrapper:
                with listener.owner.calls:
                    value = await _wrap(listener.call(arguments), rest)
            else:
                value = await _await(listener, {**arguments, "call_next": rest})
            return await rest.outcome() if _checked(listener, value) is None else value
        if (value := _checked(listener, await _await(listener, arguments))) is not None:
            return value
    values = dict(arguments)
    return await settle(values.pop("call_next")(**values))


class _Rest:
    """The `call_next` of one listener. It runs the later ones and remembers how that ended."""

    def __init__(self, listeners: Listeners, arguments: Json) -> None:
        self._listeners, self._arguments = listeners, arguments
        self._ran = False
        self._value: Any = None
        self._failed = False

    async def __call__(self, **changes: Any) -> Any:
        if unknown := changes.keys() - self._arguments.keys():
            raise TypeError(f"call_next has no argument {unknown.pop()!r}")
        self._ran = self._failed = True
        self._value = await _waterfall(self._listeners, self._arguments | changes)
        self._failed = False
        return self._value

    async def outcome(self) -> Any:
        if self._failed:
            raise RuntimeError("a listener that catches the error of call_next must return a value")
        return self._value if self._ran else await self()


async def _wrap(wrapper: Generator[None, Any, Any], rest: Callable[[], Awaitable[Any]]) -> Any:
    try:
        next(wrapper)
        try:
            value = await rest()
        except BaseException as error:
            wrapper.throw(error)
        else:
            wrapper.send(value)
    except StopIteration as stop:
        return stop.value
    wrapper.close()
    raise RuntimeError("a wrapper must yield exactly once")


_DRIVERS: dict[str, Callable[[Listeners, Json], Any]] = {
    "emit": _emit,
    "bail": _bail,
    "serial": _serial,
    "parallel": _parallel,
    "waterfall": _waterfall,
}
