"""What the protocols share: one attempt, and a history that is encoded only once."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from functools import lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import attrs

from dsh_hookspecs import Json
from dsh_hookspecs.errors import ModelError
from dsh_hookspecs.messages import Block, CallBlock, ImageBlock, Message
from dsh_hookspecs.models import (
    Finish,
    OnDeltas,
    Provider,
    Reply,
    Request,
    Route,
    ToolSchema,
    Usage,
)
from dsh_plugins.kit import json
from dsh_plugins.kit.folds import HistoryFold
from dsh_plugins.models import failures
from dsh_plugins.models.markup import may_call
from dsh_plugins.models.protocols import exchange
from dsh_plugins.models.protocols.histories import EncodedHistory
from dsh_plugins.models.transport import Transport

_CALL_ENDINGS = frozenset({"tool_calls", "tool_call", "tool_use", "function_call"})
GOOD_ENDINGS = _CALL_ENDINGS.union(
    {"stop", "stop_sequence", "end", "end_turn", "eos", "eos_token", "completed"}
)
_ABSURD_COUNT = 10**12
ToolFormat = Callable[[str, str, Json], Json]
Target = tuple[str, dict[str, str]]
"""The address of a request, and its headers."""
FindTarget = Callable[[Route, str | None, bytes], Awaitable[Target]]
"""Takes the route, the key and the body. A cloud has its own addresses, and may sign the body."""


class Reader(ABC):
    """Builds a reply from the events of a stream."""

    def __init__(self, route: Route) -> None:
        self.route = route
        self.deltas: list[tuple[str, str]] = []
        """The kind and text of what was read since this was last emptied."""
        self.done = False
        self.ending: str | None = None
        """The server's own word for why the reply ended, once it has said."""
        self.explanation = ""
        self.refusal = ""
        """OpenAI sends a refusal in a field of its own, and ends the reply as usual."""
        self.usage: Usage | None = None
        self.cost: float | None = None

    @abstractmethod
    def read(self, data: bytes) -> None: ...

    @abstractmethod
    def blocks(self) -> Iterable[Block]: ...

    def framing(self) -> exchange.Framing:
        return exchange.EventsOrWhole()

    def keep(self, **values: Any) -> str:
        """Encode values as a block's `replay`, to be sent back with the next request."""
        kept = present(values)
        return json.dumps({self.route.provider.api: kept}).decode() if kept else ""

    def reply(self, model: str) -> Reply:
        if self.ending is None:
            raise ModelError("the reply broke off before its end.", "TRANSPORT", retryable=True)
        finish: Finish = "stop"
        if self.ending.lower() not in GOOD_ENDINGS:
            finish = failures.from_ending(self.ending, self.explanation)
        blocks = tuple(self.blocks())
        for block in blocks:
            if not all(isinstance(value, str) for value in attrs.astuple(block, recurse=False)):
                raise TypeError("a name, an id or a text is not a string")
        if self.refusal:
            raise failures.from_refusal("refusal", self.refusal)
        message = Message("assistant", blocks, model)
        if self.ending.lower() in _CALL_ENDINGS and not (message.calls or may_call(message.text)):
            raise ModelError("the server announced a tool call but sent none.", "MALFORMED_REPLY")
        return Reply(message, finish, self.usage, self.cost)


class Wire(ABC):
    """One protocol: how a request is encoded, and how its reply is read."""

    path: str
    listing = "/models"
    history_class: type[EncodedHistory]

    def __init__(self, transport: Transport, find_target: FindTarget | None = None) -> None:
        self._transport, self._find_target = transport, find_target or self._usual_target
        self._folds: WeakKeyDictionary[object, tuple[object, HistoryFold[Any]]]
        self._folds = WeakKeyDictionary()

    @abstractmethod
    def prepare(self, request: Request, route: Route) -> tuple[bytes, Reader]:
        """Return the body to send, and a reader for the response."""

    def base(self, address: str) -> str:
        return address.rstrip("/")

    def key_headers(self, key: str | None) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    async def _usual_target(self, route: Route, key: str | None, body: bytes) -> Target:
        return self._address(route.provider, self.path, key)

    def explain(self, error: ModelError, route: Route) -> str:
        """Return the message of a failure, with any advice that suits this kind of server."""
        if route.compat("local") and "the connection to" in str(error):
            name, variable = route.provider.display_name, f"{route.provider.id.upper()}_BASE_URL"
            return f"{error} Start {name}, or set {variable} to its address."
        return str(error)

    async def stream(
        self, request: Request, route: Route, key: str | None, on_deltas: OnDeltas
    ) -> Reply:
        body, reader = self.prepare(request, route)
        _check_limit(len(body), route, "maxRequestBytes", "bytes")
        url, headers = await self._find_target(route, key, body)
        try:
            await exchange.stream(self._transport, url, headers, body, reader, on_deltas)
        except ModelError as error:
            error.args = (self.explain(error, route),)
            raise
        with exchange.reading_events(url):
            return reader.reply(request.header.config.name)

    async def offered(self, provider: Provider, key: str | None) -> list[str]:
        url, headers = self._address(provider, self.listing, key)
        listing = await exchange.get_json(self._transport, url, headers)
        try:
            return sorted(str(model["id"]).removeprefix("models/") for model in listing["data"])
        except (LookupError, TypeError):
            problem = f"{provider.id} sent no list of models. Check its base URL."
            raise ModelError(problem, "INVALID_REQUEST") from None

    def encode_history(self, request: Request, route: Route) -> Any:
        """Encode the history. Only new messages cost time, unless the header has changed."""
        lineage, variant = request.history.lineage, (request.header, route)
        known = self._folds.get(lineage)
        if known is None or known[0] != variant:
            start = partial(self.history_class, request.header, route)
            known = self._folds[lineage] = variant, HistoryFold(start, self.history_class.add)
        encoded = known[1](request.history)
        _check_limit(encoded.images, route, "maxImages", "images")
        return encoded

    def _address(self, provider: Provider, path: str, key: str | None) -> Target:
        address, mark, query = provider.base_url.partition("?")
        if query and "?" in path:
            mark = "&"
        own = provider.compat.get("keyHeader")
        if key and provider.compat.get("bearerToken"):
            own, key = "authorization", f"Bearer {key}"
        headers = self.key_headers(None if own else key) | ({str(own): key} if own and key else {})
        headers |= {name.lower(): value for name, value in provider.headers.items()}
        return f"{self.base(address)}{path}{mark}{query}", headers


def _check_limit(amount: int, route: Route, switch: str, unit: str) -> None:
    """Refuse here what the provider is known to refuse, which spares the upload."""
    if amount > (most := route.compat(switch, amount)):
        problem = f"the request has {amount:,} {unit}, and {route.provider.id} takes {most:,}."
        raise ModelError(problem, "REQUEST_TOO_LARGE")


def present(values: Json) -> Json:
    return {key: value for key, value in values.items() if value is not None}


def body(settings: Json, tools: bytes, key: str, *items: bytes | bytearray | memoryview) -> bytes:
    """Join the settings, the tools and, under `key`, the encoded items into one JSON object."""
    return b"".join(
        [json.dumps(present(settings))[:-1], tools, b',"%b":[' % key.encode(), *items, b"]}"]
    )


def encode_tools(request: Request, route: Route, as_json: ToolFormat) -> bytes:
    return _encode_tools(request.header.tools, as_json, bool(route.compat("plainSchemas")))


@lru_cache(maxsize=16)
def _encode_tools(schemas: tuple[ToolSchema, ...], as_json: ToolFormat, plain: bool) -> bytes:
    tools = []
    for tool in schemas:
        parameters = json.loads(tool.parameters)
        if plain:
            from dsh_plugins.models.protocols.schemas import plain_schema

            parameters = plain_schema(parameters)
        tools.append(as_json(tool.name, tool.description, parameters))
    return b',"tools":' + json.dumps(tools) if tools else b""


def legal_name(name: str) -> str:
    """Return a call's name in a form that every provider accepts, whatever the model wrote."""
    legal = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)
    return (legal if re.match(r"[A-Za-z_]", legal) else f"_{legal}")[:64]


def temperature(request: Request, route: Route) -> float | None:
    return request.header.config.temperature if route.compat("supportsTemperature", True) else None


def output_limit(request: Request, route: Route) -> int:
    return request.output_limit or request.header.config.max_tokens or route.model.max_tokens


def effort(request: Request, route: Route) -> str | None:
    """Return the model's name for the reasoning effort, or None to leave it to the model."""
    wanted = route.model.nearest_effort(request.header.config.reasoning_effort)
    if wanted is None or not route.compat("supportsReasoningEffort", True):
        return None
    return (route.model.efforts or {}).get(wanted) or wanted


def thinking_format(route: Route) -> str:
    """Return how reasoning is sent. The default follows from the model's id."""
    guess = "deepseek" if "deepseek" in route.model.id.lower() else "standard"
    if route.compat("thinksOnBudget"):
        guess = "budget"
    return str(route.compat("thinkingFormat", guess))


def parsed(arguments: str) -> Json | None:
    try:
        value = json.loads(arguments)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def valid_arguments(call: CallBlock) -> str:
    """Replace broken arguments with `{}`, since servers refuse a history that has any."""
    return "{}" if parsed(call.arguments) is None else call.arguments


def as_text(arguments: object) -> str:
    """Return a call's arguments as JSON text. Some servers send them as an object."""
    return arguments if isinstance(arguments, str) else json.dumps(arguments).decode()


def data_url(image: ImageBlock) -> str:
    return f"data:{image.media_type};base64,{image.data}"


def count(data: Any, *path: str) -> int:
    """Read a number of tokens from a usage report, in which anything may be missing or null."""
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return int(data) if isinstance(data, int | float) and 0 < data < _ABSURD_COUNT else 0
