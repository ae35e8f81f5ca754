"""Converts what a client sent into typed requests, and says what is wrong with it."""

import os
from typing import TypeVar

import attrs

from dsh_core.convert import convert
from dsh_core.wording import snake_case
from dsh_plugins.kit import ConfigError
from dsh_plugins.kit.jsonrpc import INVALID_PARAMS, RpcError

T = TypeVar("T", bound=attrs.AttrsInstance)


def invalid(problem: str) -> RpcError:
    return RpcError(INVALID_PARAMS, problem, {"code": "INVALID_PARAMS"})


def parse(kind: type[T], data: object, name: str = "params", *, strict: bool = False) -> T:
    """Convert a JSON object. Null counts as absent, and only `strict` refuses unknown keys."""
    if isinstance(data, dict):
        known = attrs.fields_dict(kind)
        given = ((key, value) for key, value in data.items() if value is not None)
        data = {key: value for key, value in given if strict or snake_case(key) in known}
    try:
        request: T = convert(data, kind, name)
    except ConfigError as error:
        raise invalid(str(error)) from None
    return request


def real_folder(path: str | None) -> str | None:
    """Check the `cwd` of a request, and resolve the links in it."""
    if path is not None and not (os.path.isabs(path) and os.path.isdir(path)):
        raise invalid(f"cwd must be the absolute path of a folder, not {path!r}.")
    return path and os.path.realpath(path)


@attrs.frozen
class NoParams:
    pass


@attrs.frozen
class SessionRequest:
    session_id: str
