"""The three ways to write a plugin (function, module, class), read into one definition."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Awaitable, Callable, Iterable, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import attrs

from dsh_core.classes import checked_config, injected_fields
from dsh_core.listeners import Listener
from dsh_core.tasks import settle
from dsh_core.wording import snake_case
from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError

if TYPE_CHECKING:
    from dsh_core.context import Context
    from dsh_core.listeners import Spec


class Service:
    """A plugin class that provides its own instance under `name`."""

    name: ClassVar[str]


class Contribution:
    """A member of a plugin's class or module that registers itself, as `@tool` does."""

    inject: ClassVar[tuple[str, ...]] = ()

    def mount(self, ctx: Context, instance: object | None) -> None:
        """Register this member when its plugin loads. `instance` is the plugin, if a class."""
        raise NotImplementedError


class Definition(NamedTuple):
    """What the kernel needs to know about a plugin, however it is written."""

    name: str
    package: str
    """The top-level package or module that its code is in."""
    inject: tuple[str, ...]
    provides: tuple[str, ...]
    """The services that it is known to provide before it runs."""
    config_class: type | None
    load: Callable[[Context, Json], Awaitable[None]]


def define(source: Any, specs: Mapping[str, Spec]) -> Definition:
    if isinstance(source, ModuleType):
        source = _class_in(source) or source
    if isinstance(source, Contribution):
        members: Json = {"": source}
    else:
        members = _members(source)
    is_class = isinstance(source, type)
    apply = source if _is_function(source) else getattr(source, "apply", None)
    hooks = {key: dict(m.dsh_impl) for key, m in members.items() if _is_hookimpl(m)}
    # A module that has `apply` registers its own tools, perhaps only for some agents.
    contributions = [
        m for m in members.values() if isinstance(m, Contribution) and (is_class or not apply)
    ]
    if not (is_class or apply or hooks or contributions):
        raise ConfigError(
            f"{getattr(source, '__file__', source)} is not a plugin."
            " It needs `apply(ctx)`, a @hookimpl, a @tool or one @plugin class."
        )
    takes = ["self", "ctx"] if is_class else ["ctx"]
    if inspect.isfunction(apply) and _arity(apply) < len(takes):
        place = f"{apply.__code__.co_filename}:{apply.__code__.co_firstlineno}"
        raise ConfigError(f"{place}: write `apply({', '.join(takes)})`.")
    names = {key: snake_case(options.pop("specname") or key) for key, options in hooks.items()}
    served = {key: n for key, n in names.items() if n in specs and specs[n].mode == "service"}
    own_service = [source.name] if is_class and issubclass(source, Service) else []
    injected = injected_fields(source) if is_class else {}
    config_class = source if is_class else _config_class(source, apply)

    async def load(ctx: Context, config: Json) -> None:
        if is_class:
            services = {key: ctx if n == "ctx" else getattr(ctx, n) for key, n in injected.items()}
            instance = source(**checked_config(source, config), **services)
            if apply:
                await settle(instance.apply(ctx))
        else:
            instance = source
            await _apply(apply, ctx, config, config_class)
        for name in own_service:
            ctx.provide(name, instance)
        for key, name in served.items():
            ctx.provide(name, getattr(instance, key)())
        if listeners := {
            key: Listener(ctx, names[key], getattr(instance, key), options)
            for key, options in hooks.items()
            if key not in served
        }:
            ctx.registration(ctx.kernel.listeners.add(listeners, instance))
        for contribution in contributions:
            contribution.mount(ctx, instance if is_class else None)

    wanted = [*_names(source, "inject"), *injected.values()]
    wanted += [name for contribution in contributions for name in contribution.inject]
    provided = [*own_service, *served.values(), *_names(source, "provides")]
    return Definition(
        name=_name_of(source),
        package=_package_of(source),
        inject=tuple(dict.fromkeys(snake_case(name) for name in wanted if name != "ctx")),
        provides=tuple(map(snake_case, provided)),
        config_class=config_class,
        load=load,
    )


async def _apply(
    apply: Callable[..., object] | None, ctx: Context, config: Json, config_class: type | None
) -> None:
    """Run the body of a function or a module, with its config if it takes any."""
    if apply and _arity(apply) > 1:
        typed = config_class(**checked_config(config_class, config)) if config_class else config
        await settle(apply(ctx, typed))
    elif config:
        raise ConfigError(f"it takes no config, but was given {', '.join(map(str, config))}.")
    elif apply:
        await settle(apply(ctx))


def _name_of(source: object) -> str:
    name = getattr(source, "name", None)
    return name if isinstance(name, str) else getattr(source, "__name__", type(source).__name__)


def _package_of(source: object) -> str:
    module = getattr(source, "__name__" if isinstance(source, ModuleType) else "__module__", "")
    return str(module).partition(".")[0]


def _class_in(module: ModuleType) -> type | None:
    """Return the one plugin class of a module that has no `apply`."""
    classes = [
        member
        for member in vars(module).values()
        if isinstance(member, type)
        and member.__module__ == module.__name__
        and (hasattr(member, "_is_plugin") or issubclass(member, Service))
    ]
    if not classes or hasattr(module, "apply"):
        return None
    loose = [m for m in vars(module).values() if _is_hookimpl(m) or isinstance(m, Contribution)]
    if len(classes) > 1 or loose:
        raise ConfigError(
            f"{module.__file__} holds more than one plugin. Move the rest into"
            f" {classes[0].__name__}, or mount each with ctx.plugin in an `apply(ctx)`."
        )
    return classes[0]


def _members(source: Any) -> Json:
    if isinstance(source, ModuleType):
        return dict(vars(source))
    if _is_function(source):
        return {}
    classes = (source if isinstance(source, type) else type(source)).__mro__[:-1]
    return {key: member for cls in reversed(classes) for key, member in vars(cls).items()}


def _is_function(source: object) -> bool:
    return callable(source) and not isinstance(source, type | Contribution)


def _arity(function: Callable[..., object]) -> int:
    return len(inspect.signature(function).parameters)


def _is_hookimpl(member: object) -> bool:
    return inspect.isfunction(member) and hasattr(member, "dsh_impl")


def _names(source: object, attribute: str) -> Iterable[str]:
    names = getattr(source, attribute, ())
    if isinstance(names, str):
        return [names]
    return () if callable(names) else names  # a module may have imported the function `inject`


def _config_class(source: object, apply: Callable[..., object] | None) -> type | None:
    declared = getattr(source, "Config", None)
    if declared is None and "config" in getattr(apply, "__annotations__", {}):
        declared = typing.get_type_hints(apply)["config"]
    return declared if isinstance(declared, type) and attrs.has(declared) else None
