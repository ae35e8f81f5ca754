"""Describes rows for people: their state, their services and the config that they take."""

from __future__ import annotations

import ast
import inspect
import itertools
import re
import sys
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from dsh_core.classes import config_fields
from dsh_core.config.rows import Row, walk
from dsh_core.fiber import Fiber
from dsh_core.hiding import without_secrets
from dsh_core.mount import Mount
from dsh_hookspecs import Json


class FieldInfo(NamedTuple):
    name: str
    type: str
    """As Python spells it: `int`, `str | None`, `Sequence[str]`."""
    default: Any
    """As a JSON value."""
    required: bool
    doc: str


class RowInfo(NamedTuple):
    id: str
    name: str
    state: str
    """That of its fiber, or DISABLED."""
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
        problem=" ".join(part.kernel.explain(part) for part in parts if not part.active),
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
            _spelled(field.type),
            None if field.default is attrs.NOTHING else _plain(field.default),
            field.default is attrs.NOTHING,
            docs.get(field.name, ""),
        )
        for field in config_fields(config_class)
    ]


@lru_cache(maxsize=256)
def _field_docs(source: bytes) -> dict[str, dict[str, str]]:
    """For each class, the strings that stand below its fields."""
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


def _spelled(kind: Any) -> str:
    text = kind if isinstance(kind, str) else inspect.formatannotation(kind or Any)
    text = re.sub(r"(?<![\w'\"./-])(\w+\.)+(?=\w)", "", text)
    return re.sub(r"^Optional\[(.*)\]$", r"\1 | None", text)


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
