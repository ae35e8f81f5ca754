"""Turns the return annotation of a hook spec into a test for what its listeners return."""

import ast
import inspect
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

Test = Callable[[Any], bool]


def return_check(spec: Callable[..., object]) -> Test:
    """Make the test. A spec whose annotation is missing or cannot be resolved accepts anything."""
    kind = inspect.get_annotations(spec).get("return", Any)
    try:
        if isinstance(kind, str):
            kind = eval(kind, spec.__globals__, _TypeImports(spec))
    except Exception:
        kind = Any
    return _test(kind)


class _TypeImports(dict[str, object]):
    """Imports, when asked for it, a name that a spec's module imports only for type checkers."""

    def __init__(self, spec: Callable[..., object]) -> None:
        self._module = sys.modules[spec.__module__]

    def __missing__(self, name: str) -> object:
        if hasattr(self._module, name) or name in ("bool", "str"):
            raise KeyError(name)
        module, attribute = _imports(str(self._module.__file__))[name]
        return getattr(__import__(module, fromlist=[attribute]), attribute)


@cache
def _imports(file: str) -> dict[str, tuple[str, str]]:
    blocks = [node for node in ast.parse(Path(file).read_bytes()).body if isinstance(node, ast.If)]
    return {
        alias.asname or alias.name: (node.module, alias.name)
        for block in blocks
        for node in block.body
        if isinstance(node, ast.ImportFrom) and node.module
        for alias in node.names
    }


def _test(kind: Any) -> Test:
    origin, inner = get_origin(kind) or kind, get_args(kind)
    if kind is None:
        return lambda value: value is None
    if origin in (Union, UnionType):
        choices = [_test(choice) for choice in inner]
        return lambda value: any(test(value) for test in choices)
    if origin is Literal:
        return lambda value: value in inner
    if origin in (Sequence, list) and inner:
        item = _test(inner[0])
        return lambda value: isinstance(value, list | tuple) and all(map(item, value))
    try:
        isinstance(None, origin)
    except TypeError:  # Any, a Protocol or a TypedDict
        return lambda value: True
    return lambda value: isinstance(value, (int, float) if origin is float else origin)
