"""Reads what a page sends, and writes what it gets back."""

import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

import attrs
from starlette.requests import Request
from starlette.responses import Response

from dsh_core.convert import convert
from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError, DshError
from dsh_hookspecs.web import Web
from dsh_plugins.kit import json

TypedHandler = Callable[..., Awaitable[object]]
_H = TypeVar("_H", bound=TypedHandler)


def json_response(value: object, status: int = 200) -> Response:
    return Response(json.dumps(value), status, media_type="application/json")


def refusal(status: int, message: str, code: str) -> Response:
    return json_response({"error": message, "code": code}, status)


async def body_of(request: Request) -> Json:
    try:
        body = json.loads(await request.body() or b"{}")
    except ValueError as error:
        raise DshError(f"the request is not JSON: {error}", "INVALID_REQUEST") from error
    if not isinstance(body, dict):
        raise DshError("the request must be a JSON object.", "INVALID_REQUEST")
    return body


def route(address: str) -> Callable[[_H], _H]:
    """Mark a method as the handler of `METHOD /path`. Its parameters are the request's fields.

    A field comes from the path, the JSON body or the query, and is checked against the type of its
    parameter. A parameter whose type is an attrs class takes all the fields of that class.
    """

    def mark(handler: _H) -> _H:
        vars(handler)["address"] = address
        return handler

    return mark


def add_routes(web: Web, owner: object) -> None:
    """Serve each of an object's methods that is marked with `route`."""
    for name, member in vars(type(owner)).items():
        if address := getattr(member, "address", None):
            method, path = address.split()
            web.route(method, path, partial(_call, getattr(owner, name)))


async def _call(handler: TypedHandler, request: Request) -> object:
    arguments = {}
    try:
        given = {**request.query_params, **await body_of(request), **request.path_params}
        for name, parameter in inspect.signature(handler).parameters.items():
            value: Any = given.get(name)
            if attrs.has(kind := parameter.annotation):
                value = {key: given[key] for key in attrs.fields_dict(kind) if key in given}
            elif value is None and parameter.default is not parameter.empty:
                continue
            elif kind is int and request.method == "GET" and str(value).isdecimal():
                value = int(value)
            arguments[name] = convert(value, kind, f"the field {name}")
    except (ConfigError, ValueError) as error:
        raise DshError(str(error), "INVALID_REQUEST") from error
    return await handler(**arguments)
