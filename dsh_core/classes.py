"""`@plugin` classes, whose attrs fields are their config and their services."""

from __future__ import annotations

import inspect
import sys
from typing import Any, TypeVar, dataclass_transform

import attrs

from dsh_core.wording import snake_case
from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError

T = TypeVar("T")
_MARKERS: tuple[type, ...] = (type(attrs.field()), type(attrs.Factory(list)))


def inject(name: str | None = None) -> Any:
    """Declare a field that receives the service of its name. `ctx` receives the context."""
    return attrs.field(metadata={"inject": name})


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(attrs.field, inject))
def plugin(cls: type[T]) -> type[T]:
    """Make a class a plugin. Its fields are its config, except injected and `_private` ones.

    Its `@hookimpl` and `@tool` methods are registered, after `apply(self, ctx)` if it has one.
    """
    marked: Any = cls
    is_simple = _is_simple(cls)
    marked._is_plugin = True
    if not is_simple:
        return _with_attrs(cls)
    # attrs compiles code for each class. That can wait until there is config to check.
    marked._defaults = {name: vars(cls)[name] for name in cls.__annotations__}
    marked.__init__ = _assign
    return cls


def config_fields(cls: type) -> list[attrs.Attribute[Any]]:
    """Return the fields of a class that users may set in its config."""
    fields = attrs.fields(cls) if attrs.has(_with_attrs(cls) if _is_deferred(cls) else cls) else ()
    return [f for f in fields if f.init and "inject" not in f.metadata and f.name[0] != "_"]


def field_type(cls: type, field: attrs.Attribute[Any]) -> Any:
    """Return a field's type. Only this one is resolved, since others may name what is absent."""
    if not isinstance(field.type, str):
        return field.type or Any
    owner = next((c for c in cls.__mro__ if field.name in inspect.get_annotations(c)), cls)
    try:
        return eval(field.type, vars(sys.modules[owner.__module__]))
    except NameError as error:
        problem = f"the type of the config key {field.name!r} cannot be resolved: {error}."
        raise ConfigError(f"{problem} Import it at the top of its module.") from None


def injected_fields(cls: Any) -> dict[str, str]:
    """Return the name of the service for each constructor argument that takes one."""
    if _is_deferred(cls):
        marks = {name: f.metadata for name, f in cls._defaults.items() if type(f) in _MARKERS}
    else:
        marks = {f.alias: f.metadata for f in (attrs.fields(cls) if attrs.has(cls) else ())}
    return {n: snake_case(mark["inject"] or n) for n, mark in marks.items() if "inject" in mark}


def checked_config(cls: type, config: Json) -> Json:
    """Check a row's config, and return it as keyword arguments for the class."""
    if not config and (
        _is_deferred(cls) or all(field.default is not attrs.NOTHING for field in config_fields(cls))
    ):
        return {}
    from dsh_core.convert import convert_fields  # most starts never need cattrs

    return convert_fields(cls, config)


def _is_simple(cls: type) -> bool:
    """Say whether it inherits no field, and each field is injected or has a plain default."""
    members: Json = dict(vars(cls))
    markers = {name: m for name, m in members.items() if type(m) in _MARKERS}
    return (
        not (attrs.has(cls) or hasattr(cls, "_is_plugin") or hasattr(cls, "__attrs_post_init__"))
        and "__init__" not in members
        and markers.keys() <= cls.__annotations__.keys() <= members.keys()
        and all(n[0] != "_" and "inject" in getattr(m, "metadata", ()) for n, m in markers.items())
    )


def _assign(self: Any, **values: object) -> None:
    vars(self).update(self._defaults | values)


def _is_deferred(cls: Any) -> bool:
    """Say whether attrs has yet to process a plugin class."""
    return cls.__init__ is _assign


def _with_attrs(cls: type[T]) -> type[T]:
    for base in reversed(cls.__mro__):
        if deferred := vars(base).get("__init__") is _assign:
            delattr(base, "__init__")
        if deferred or base is cls:
            attrs.define(base, kw_only=True, slots=False, eq=False, repr=False, match_args=False)
    return cls
