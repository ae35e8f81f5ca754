"""Describes rows for people: their state, their services and the config that they take."""

from __future__ import annotations

import ast
import itertools
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import attrs

from dsh_core.classes import config_fields, field_type
from dsh_core.config.rows import Row, walk
from dsh_core.context import Context
from dsh_core.fiber import Fiber
from dsh_core.hiding import without_secrets
from dsh_core.listeners import Spec
from dsh_core.mount import Mount
from dsh_hookspecs import Json
from dsh_hookspecs.checks import Check
from dsh_hookspecs.errors import ConfigError

__all__ = ["FieldInfo", "RowInfo", "Spec", "app_rows", "fields_of", "hook_specs", "services"]
_SPELLINGS = {repr(type(None)): "None", "Ellipsis": "..."}


class FieldInfo(NamedTuple):
    """One config key of a plugin."""

    name: str
    type: str
    """The type without its checks, as Python spells it: `int`, `str | None`, `Sequence[str]`."""
    default: Any
    """The default, as a JSON value."""
    required: bool
    doc: str
    expected: str = ""
    """What its checks demand of a value, to follow the words "must be", such as "above 0"."""


class RowInfo(NamedTuple):
    """One row of a running profile. Secrets are hidden in its `config`."""

    id: str
    name: str
    state: str
    """The name of its plugin's `State`, or DISABLED."""
    problem: str
    """Its error, or what it waits for."""
    load_seconds: float
    required: bool
    origin: str
    layers: list[str]
    inject: list[str]
    provides: list[str]
    config: Json
    fields: list[FieldInfo]
    members: list[str]
    """The ids of its rows, if it is a group."""


def hook_specs(ctx: Context) -> Mapping[str, Spec]:
    """Return the declared hooks and services by name. A service has the mode `service`."""
    return dict(ctx.kernel.listeners.specs)


def services(ctx: Context) -> dict[str, object]:
    """Return the objects that provide the services that a context can get just now, by name."""
    table = ctx.kernel.services
    claims = [table.winner(name, ctx.fiber, ctx.scope, injecting=False) for name in table.claims]
    return {claim.name: claim.value for claim in claims if claim and claim.ready}


def app_rows(ctx: Context) -> set[str]:
    """Return the ids of the app's row, the caller's, and the rows whose services those inject."""
    fibers = [ctx.fiber, *ctx.kernel.pinned]
    fibers += [claim.fiber for fiber in fibers for claim in fiber.injected.values()]
    return {fiber.name for fiber in fibers}


def inventory(rows: list[Row], mount: Mount) -> list[RowInfo]:
    fibers = {row.id: fiber for row, fiber in mount.walk()}
    return [_describe(row, fibers.get(row.id)) for row in walk(rows)]


def _describe(row: Row, fiber: Fiber | None) -> RowInfo:
    definition = fiber.definition if fiber else None
    claims = fiber.kernel.services.held_by(fiber) if fiber else []
    parts = [fiber, *(part for part in fiber.walk() if part.error)] if fiber else []
    return RowInfo(
        id=row.id,
        name=row.name,
        state=fiber.state.name if fiber else "DISABLED",
        problem=" ".join(part.explain() for part in parts if not part.active),
        load_seconds=fiber.load_seconds if fiber else 0.0,
        required=row.required,
        origin=row.origin,
        layers=row.layers,
        inject=list(definition.inject) if definition else [],
        provides=sorted({claim.name for claim in claims}),
        config=without_secrets(row.config),
        fields=fields_of(definition.config_class) if definition else [],
        members=[member.id for member in row.rows or ()],
    )


def fields_of(config_class: type | None) -> list[FieldInfo]:
    """Describe the config keys of a `@plugin` class or another attrs class."""
    if config_class is None:
        return []
    docs: dict[str, str] = {}
    for cls in reversed(config_class.__mro__):
        if file := getattr(sys.modules.get(cls.__module__), "__file__", None):
            source = Path(file).read_bytes() if Path(file).is_file() else b""
            docs |= _field_docs(source).get(cls.__name__, {})
    return [
        FieldInfo(
            field.name,
            _spelled(kind := _type_of(config_class, field)),
            None if field.default is attrs.NOTHING else _plain(field.default),
            field.default is attrs.NOTHING,
            docs.get(field.name, ""),
            " and ".join(dict.fromkeys(_expectations(kind))),
        )
        for field in config_fields(config_class)
    ]


def check_value(config_class: type, key: str, value: Any, env: Mapping[str, str]) -> None:
    """Raise ConfigError if a value does not fit the field of that name."""
    from dsh_core.config.variables import interpolate
    from dsh_core.convert import convert

    for field in config_fields(config_class):
        if field.name == key:
            convert(interpolate(value, env), _type_of(config_class, field), key)


@lru_cache(maxsize=256)
def _field_docs(source: bytes) -> dict[str, dict[str, str]]:
    """Return the docstrings of the fields of each class in a source file."""
    try:
        classes = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ClassDef)]
    except SyntaxError:  # edited since it was loaded
        return {}
    return {
        cls.name: {
            ast.unparse(field.target): " ".join(str(below.value.value).split())
            for field, below in itertools.pairwise(cls.body)
            if isinstance(field, ast.AnnAssign)
            and isinstance(below, ast.Expr)
            and isinstance(below.value, ast.Constant)
        }
        for cls in classes
    }


def _type_of(cls: type, field: attrs.Attribute[Any]) -> Any:
    with suppress(ConfigError, KeyError):  # its type, or its whole module, is out of reach
        return field_type(cls, field)
    return Any


def _spelled(kind: Any) -> str:
    origin, inner = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _spelled(inner[0])
    if origin in (Union, UnionType):
        return " | ".join(map(_spelled, inner))
    if origin and inner:
        return f"{_spelled(origin)}[{', '.join(map(_spelled, inner))}]"
    return _SPELLINGS.get(repr(kind)) or getattr(kind, "__name__", repr(kind))


def _expectations(kind: Any) -> list[str]:
    if isinstance(kind, Check):
        return [kind.expected]
    return [expected for inner in get_args(kind) for expected in _expectations(inner)]


def _plain(value: Any) -> Any:
    if hasattr(value, "takes_self"):  # an attrs.Factory
        return None if value.takes_self else _plain(value.factory())
    if attrs.has(type(value)):
        return _plain(attrs.asdict(value))
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value))
    return value if isinstance(value, str | int | float | None) else str(value)
