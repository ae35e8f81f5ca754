"""Strict conversion of plain data into the types that fields declare."""

import contextlib
import math
import os
import types
import typing
from collections.abc import Callable, Mapping, Sequence, Set
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import attrs
import cattrs

from dsh_core.classes import config_fields, field_type
from dsh_core.config.rows import BadValue
from dsh_core.config.variables import FromEnvironment
from dsh_core.wording import nearest, snake_case
from dsh_hookspecs import Json
from dsh_hookspecs.checks import Check

__all__ = ["convert"]

_NOUNS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
_PARSERS: dict[type, Callable[[str], object]] = {
    bool: lambda text: {"true": True, "1": True, "false": False, "0": False}[text.lower()],
    int: int,
    float: float,
    str: str,
}
_LISTS = {list: list, Sequence: tuple, tuple: tuple, set: set, frozenset: frozenset, Set: frozenset}


class _Mismatch(Exception):
    """A value has the wrong type or range. The message leaves it out, since it may be a secret."""

    def __init__(self, problem: str, *path: object) -> None:
        self.problem, self.path = problem, path


def convert(value: Any, kind: Any, name: str = "config") -> Any:
    """Convert JSON data to the type `kind`, or raise ConfigError with the key below `name`."""
    with _located(name):
        return _converter().structure(value, kind)


def convert_fields(cls: type, config: Json) -> Json:
    """Return the keyword arguments for an attrs class, from keys in camelCase or snake_case."""
    with _located("config"):
        return _fields(config, cls)


@contextlib.contextmanager
def _located(name: str) -> typing.Iterator[None]:
    try:
        yield
    except _Mismatch as error:
        key = ".".join(map(str, (name, *error.path)))
        raise BadValue(f"{key} {error.problem}", error.path) from None


def _at(key: object, value: Any, kind: Any) -> Any:
    try:
        return _converter().structure(value, kind)
    except _Mismatch as error:
        raise _Mismatch(error.problem, key, *error.path) from None
    except (TypeError, ValueError, OverflowError) as error:  # from an enum or an attrs validator
        raise _Mismatch(f"is not valid: {next(iter(error.args), 'refused')}", key) from None


def _fields(data: Any, cls: type) -> Json:
    if not isinstance(data, dict):
        raise _Mismatch("must be a mapping of keys to values.")
    fields = {snake_case(field.name): field for field in config_fields(cls)}
    values = {}
    for key, value in data.items():
        field = fields.get(snake_case(str(key)))
        if field is None:
            raise _Mismatch(f"is not a known key.{nearest(snake_case(str(key)), fields)}", key)
        if field.alias in values:
            raise _Mismatch("is given twice, in two spellings. Remove one.", key)
        values[field.alias] = _at(key, value, field_type(cls, field))
    for field in fields.values():
        if field.default is attrs.NOTHING and field.alias not in values:
            raise _Mismatch("is required. Add it.", field.name)
    return values


def _scalar(value: Any, kind: Any) -> Any:
    if isinstance(value, FromEnvironment):
        with contextlib.suppress(KeyError, ValueError):
            value = _PARSERS[kind](value)
    if isinstance(value, float) and math.isnan(value):  # as a limit, nothing would ever reach it
        raise _Mismatch(f"must be {_NOUNS[kind]}.")
    if type(value) is kind or (kind is float and type(value) is int):
        return kind(value)
    hint = " Put it in quotes." if kind is str and isinstance(value, int | float) else ""
    if isinstance(value, str):
        hint = " It was given as text."
    raise _Mismatch(f"must be {_NOUNS[kind]}.{hint}")


def _path(value: Any, _: Any) -> Path:
    return Path(os.path.expanduser(_scalar(value, str)))


def _literal(value: Any, kind: Any) -> Any:
    for choice in get_args(kind):
        if value == choice and isinstance(value, bool) == isinstance(choice, bool):
            return choice
    raise _Mismatch(f"must be one of: {', '.join(map(str, get_args(kind)))}.")


def _annotated(value: Any, kind: Any) -> Any:
    inner, *notes = get_args(kind)
    converted = _converter().structure(value, inner)
    for note in notes:
        if isinstance(note, Check) and not note.holds(converted):
            raise _Mismatch(f"must be {note.expected}.")
    return converted


def _union(value: Any, kind: Any) -> Any:
    if value is None and types.NoneType in get_args(kind):
        return None
    failures = []
    for choice in get_args(kind):
        try:
            if choice is not types.NoneType:
                return _converter().structure(value, choice)
        except _Mismatch as error:
            failures.append(error)
    raise max(failures, key=lambda error: len(error.path))


def _list(value: Any, kind: Any) -> Any:
    if not isinstance(value, list | tuple):
        raise _Mismatch("must be a list, such as [one, two].")
    item_kind = next(iter(get_args(kind)), Any)
    items = (_at(index, item, item_kind) for index, item in enumerate(value))
    return _LISTS[get_origin(kind) or kind](items)


def _mapping(value: Any, kind: Any) -> Any:
    if not isinstance(value, dict):
        raise _Mismatch("must be a mapping of keys to values.")
    key_kind, item_kind = get_args(kind) or (Any, Any)
    return {_at(key, key, key_kind): _at(key, item, item_kind) for key, item in value.items()}


def forget_classes() -> None:
    """cattrs remembers every class that it has met, which would keep reloaded modules alive."""
    _converter.cache_clear()


@cache
def _converter() -> cattrs.BaseConverter:
    """By default cattrs would take "false" for True, and a string for a list of characters."""
    converter = cattrs.BaseConverter(detailed_validation=False)
    for scalar in _NOUNS:
        converter.register_structure_hook(scalar, _scalar)
    converter.register_structure_hook(Path, _path)
    hooks: list[tuple[Callable[[Any], bool], Callable[[Any, Any], Any]]] = [
        (lambda kind: kind is object, lambda value, _: value),
        (attrs.has, lambda value, kind: kind(**_fields(value, kind))),
        (lambda kind: get_origin(kind) is Literal, _literal),
        (lambda kind: get_origin(kind) in (typing.Union, types.UnionType), _union),
        (lambda kind: (get_origin(kind) or kind) in _LISTS, _list),
        (lambda kind: (get_origin(kind) or kind) in (dict, Mapping), _mapping),
        (lambda kind: get_origin(kind) is typing.Annotated, _annotated),
    ]
    for applies, hook in hooks:
        converter.register_structure_hook_func(applies, hook)
    return converter
