"""What the protocols share: one attempt, and a history that is encoded only once."""

from __future__ import annotations

import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import attrs

from dsh_hookspecs import Json
from dsh_hookspecs.errors import ModelError
from dsh_hookspecs.messages import (
    Block,
    CallBlock,
    ImageBlock,
    Message,
    ReasoningBlock,
    ResultBlock,
    TextBlock,
)
from dsh_hookspecs.models import (
    Header,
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
from dsh_plugins.models.protocols import exchange
from dsh_plugins.models.transport import Transport

NO_IMAGES = "[An image is left out here, since this model does not accept images.]"
_ABSURD_COUNT = 10**12


class EncodedHistory(ABC):
    """A history in the form that one model receives. Messages are only ever added."""

    def __init__(self, header: Header, route: Route) -> None:
        self.route, self.model = route, header.config.name
        self.encoded = bytearray()
        self._renamed: dict[str, str] = {}

    @abstractmethod
    def add(self, message: Message) -> None: ...

    def put(self, item: Json) -> None:
        if self.encoded:
            self.encoded += b","
        self.encoded += json.dumps(item)

    def replay(self, message: Message, block: TextBlock | ReasoningBlock | CallBlock) -> Json:
        """Return the data that this model left in a block. Other models would refuse it."""
        if not block.replay or message.source != self.model:
            return {}
        kept: Json = json.loads(block.replay).get(self.route.provider.api, {})
        return kept

    def call_id(self, message: Message, call: CallBlock) -> str:
        """Return a call's id. Another model's id is changed to a form that all accept."""
        if message.source != self.model and not re.fullmatch(r"[\w-]{1,40}", call.id, re.ASCII):
            self._renamed[call.id] = f"call_{message.id[:16]}_{zlib.crc32(call.id.encode()):x}"
        return self._renamed.get(call.id, call.id)

    def results(self, message: Message) -> list[tuple[str, ResultBlock]]:
        blocks = (block for block in message.content if isinstance(block, ResultBlock))
        return [(self._renamed.get(block.call_id, block.call_id), block) for block in blocks]

    def parts(self, blocks: Iterable[Block]) -> list[str | ImageBlock]:
        """Return the texts and images that the model can take, leaving out blank texts."""
        parts: list[str | ImageBlock] = []
        for block in blocks:
            if isinstance(block, TextBlock | ResultBlock) and block.text.strip():
                parts.append(block.text)
            if isinstance(block, ImageBlock):
                parts.append(block if self.route.model.images else NO_IMAGES)
            elif isinstance(block, ResultBlock):
                parts += self.parts(block.images)
        return parts


class Reader(ABC):
    """Builds a reply from the events of a stream."""

    def __init__(self, route: Route) -> None:
        self.route = route
        self.deltas: list[tuple[str, str]] = []
        """The kind and text of what was read since this was last emptied."""
        self.done = False
        self.ending: str | None = None
        """`stop`, `max-tokens` or `refused`, once the server has said."""
        self.usage: Usage | None = None
        self.cost: float | None = None

    @abstractmethod
    def read(self, data: bytes) -> None: ...

    @abstractmethod
    def blocks(self) -> Iterable[Block]: ...

    def keep(self, **values: Any) -> str:
        """Encode values as a block's `replay`, to be sent back with the next request."""
        kept = present(values)
        return json.dumps({self.route.provider.api: kept}).decode() if kept else ""

    def reply(self, model: str) -> Reply:
        if self.ending is None:
            raise ModelError("the reply broke off before its end.", "TRANSPORT", retryable=True)
        if self.ending == "refused":
            raise ModelError("the provider's content filter stopped the reply.", "REFUSED")
        blocks = tuple(self.blocks())
        for block in blocks:
            if not all(isinstance(value, str) for value in attrs.astuple(block, recurse=False)):
                raise TypeError("a name, an id or a text is not a string")
        message, is_cut = Message("assistant", blocks, model), self.ending == "max-tokens"
        return Reply(message, "max-tokens" if is_cut else "stop", self.usage, self.cost)


class Wire(ABC):
    """One protocol: how a request is spelled, and how its reply is read."""

    path: str
    listing = "/models"
    history_class: type[EncodedHistory]

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._folds: WeakKeyDictionary[object, tuple[object, HistoryFold[Any]]]
        self._folds = WeakKeyDictionary()

    @abstractmethod
    def prepare(self, request: Request, route: Route) -> tuple[bytes, Reader]:
        """Return the body to send, and a reader for the response."""

    def base(self, address: str) -> str:
        return address.rstrip("/")

    def key_headers(self, key: str | None) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    async def stream(
        self, request: Request, route: Route, key: str | None, on_deltas: OnDeltas
    ) -> Reply:
        body, reader = self.prepare(request, route)
        url, headers = self._address(route.provider, self.path, key)
        await exchange.stream(self._transport, url, headers, body, reader, on_deltas)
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
            known = variant, self._fold(request.header, route)
            self._folds[lineage] = known
        return known[1](request.history)

    def _fold(self, header: Header, route: Route) -> HistoryFold[EncodedHistory]:
        kind = self.history_class
        return HistoryFold(lambda: kind(header, route), kind.add)

    def _address(
        self, provider: Provider, path: str, key: str | None
    ) -> tuple[str, dict[str, str]]:
        address, mark, query = provider.base_url.partition("?")
        if query and "?" in path:
            mark = "&"
        own = provider.compat.get("keyHeader")
        headers = self.key_headers(None if own else key) | ({str(own): key} if own and key else {})
        headers |= {name.lower(): value for name, value in provider.headers.items()}
        return f"{self.base(address)}{path}{mark}{query}", headers


def present(values: Json) -> Json:
    return {key: value for key, value in values.items() if value is not None}


def body(settings: Json, tools: bytes, key: str, *items: bytes | bytearray | memoryview) -> bytes:
    """Join the settings, the tools and, under `key`, the encoded items into one JSON object."""
    return b"".join(
        [json.dumps(present(settings))[:-1], tools, b',"%b":[' % key.encode(), *items, b"]}"]
    )


@lru_cache(maxsize=16)
def encode_tools(schemas: tuple[ToolSchema, ...], spell: Callable[[str, str, Json], Json]) -> bytes:
    tools = [spell(tool.name, tool.description, json.loads(tool.parameters)) for tool in schemas]
    return b',"tools":' + json.dumps(tools) if tools else b""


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
