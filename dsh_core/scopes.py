"""Scopes, and registries in which a scope can override the entries that it inherits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from dsh_hookspecs import Undo
from dsh_hookspecs.errors import ConfigError

if TYPE_CHECKING:
    from dsh_core.context import Context
    from dsh_core.fiber import Fiber

T = TypeVar("T")


class Scope:
    """A place to register in. It inherits from its ancestors, which do not see what it holds."""

    def __init__(self, parent: Scope | None = None) -> None:
        self.ancestors: tuple[Scope, ...] = parent.chain if parent else ()

    @property
    def chain(self) -> tuple[Scope, ...]:
        """The scopes from the root down to this one."""
        return (*self.ancestors, self)


class Entry(NamedTuple, Generic[T]):
    """A value in a `Registry`, with the plugin that added it."""

    value: T
    owner: Fiber
    depth: int
    """How far below the root its scope is."""


class Registry(Generic[T]):
    """Named values that a service keeps for its callers, such as tools. `noun` is for errors."""

    def __init__(self, noun: str) -> None:
        self._noun = noun
        self._layers: WeakKeyDictionary[Scope, dict[str, Entry[T]]] = WeakKeyDictionary()

    def add(self, caller: Context, name: str, value: T) -> Undo:
        """Add a value in the caller's scope, until the caller unloads. A name clash is an error."""
        layer = self._layers.setdefault(caller.scope, {})
        if (rival := layer.get(name)) is not None:
            first, second = sorted([rival.owner, caller.fiber], key=lambda fiber: fiber.order)
            clash = ConfigError(
                f"the {self._noun} {name!r} is added by both {first.label} and {second.label}."
                f" Disable one of the two, or rename its {self._noun}."
            )
            # Rows load side by side. Whichever was quicker, it is the later row that fails.
            is_loading_row = not (caller.fiber.active or caller.scope.ancestors)
            if second is caller.fiber or not is_loading_row:
                raise clash
            second.fail(clash)
        entry = Entry(value, caller.fiber, len(caller.scope.ancestors))

        def withdraw() -> None:
            if layer.get(name) is entry:
                del layer[name]

        undo = caller.registration(withdraw)
        layer[name] = entry
        return undo

    def entries(self, viewer: Context) -> Mapping[str, Entry[T]]:
        """Return the entries that a context sees. The nearest scope wins a name."""
        seen: dict[str, Entry[T]] = {}
        for scope in viewer.scope.chain:
            seen.update(self._layers.get(scope, ()))
        return seen

    def values(self, viewer: Context) -> dict[str, T]:
        """Return the values that a context sees, by name, in the order of their rows."""
        entries = sorted(self.entries(viewer).items(), key=lambda item: item[1].owner.order)
        return {name: entry.value for name, entry in entries}
