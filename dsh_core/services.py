"""Who provides which service, and who is waiting for it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast

from dsh_core.wording import snake_case
from dsh_hookspecs import Undo

if TYPE_CHECKING:
    from dsh_core.context import Context
    from dsh_core.fiber import Fiber
    from dsh_core.scopes import Scope

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")
RESERVED = object()


def service_name(key: str | Callable[..., object]) -> str:
    """Return the name of a `Service` class or a Protocol: `WebSearch` is `web_search`."""
    name = key if isinstance(key, str) else getattr(key, "name", None)
    return snake_case(name if isinstance(name, str) else cast("type", key).__name__)


class Claim:
    """A fiber's place among the providers of a name. While it is RESERVED, dependents wait."""

    def __init__(self, fiber: Fiber, scope: Scope, name: str, value: object = RESERVED) -> None:
        self.fiber, self.scope, self.name, self.value = fiber, scope, name, value
        self.realm: object = fiber.isolated.get(name, scope)
        self.users = 0

    @property
    def ready(self) -> bool:
        return self.value is not RESERVED and self.fiber.active


class ServiceTable:
    def __init__(self) -> None:
        self.claims: defaultdict[str, list[Claim]] = defaultdict(list)
        self.watchers: defaultdict[str, dict[Fiber, None]] = defaultdict(dict)

    def add(self, claim: Claim) -> Undo:
        def remove() -> None:
            self.claims[claim.name].remove(claim)
            claim.fiber.claims.remove(claim)
            self.changed(claim.name)

        self.claims[claim.name].append(claim)
        claim.fiber.claims.append(claim)
        self.changed(claim.name)
        return remove

    def changed(self, name: str) -> None:
        for fiber in self.watchers[name]:
            fiber.wake()

    def held_by(self, fiber: Fiber) -> list[Claim]:
        """Return the claims of a fiber and of the fibers below it."""
        return [claim for part in (fiber, *fiber.walk()) for claim in part.claims]

    def winner(self, name: str, fiber: Fiber, scope: Scope, *, injecting: bool) -> Claim | None:
        """Return the latest row's claim, from the nearest scope or isolated group that has one.

        A fiber that injects what it also provides wraps it, and gets the claim before its own.
        """
        realms = [fiber.isolated[name]] if name in fiber.isolated else reversed(scope.chain)
        for realm in realms:
            claims = [claim for claim in self.claims.get(name, ()) if claim.realm is realm]
            if injecting and any(fiber.contains(claim.fiber) for claim in claims):
                claims = [claim for claim in claims if claim.fiber.order < fiber.order]
            if len(claims) == 1:
                return claims[0]
            if claims:
                return max(reversed(claims), key=lambda claim: claim.fiber.order)
        return None


def with_caller(method: Callable[Concatenate[S, Context, P], R]) -> Callable[Concatenate[S, P], R]:
    """Pass a service's method the calling plugin's context, as its first argument.

    This is how `ctx.tools.register(tool)` comes to belong to the plugin that calls it.
    """
    return cast("Callable[Concatenate[S, P], R]", _WithCaller(method))


class _WithCaller:
    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method
        self.__doc__ = method.__doc__

    def __set_name__(self, owner: Any, name: str) -> None:
        owner._wants_caller = True


class _Bound:
    """A service as one context sees it."""

    def __init__(self, service: object, caller: Context) -> None:
        vars(self).update(_service=service, _caller=caller)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._service, name)
        if isinstance(value, _WithCaller):
            return partial(value.method, self._service, self._caller)
        return value

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._service, name, value)


def bind(service: object, caller: Context) -> Any:
    return _Bound(service, caller) if hasattr(type(service), "_wants_caller") else service
