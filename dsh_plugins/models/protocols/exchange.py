"""Posts a request and feeds the events of the response to a protocol's reader."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Protocol

import trio

from dsh_hookspecs.errors import ModelError
from dsh_hookspecs.models import Delta, OnDeltas
from dsh_plugins.kit import json
from dsh_plugins.kit.http import HttpError, Response, host_of, request
from dsh_plugins.kit.sse import EventStream
from dsh_plugins.models import failures
from dsh_plugins.models.transport import Transport

if TYPE_CHECKING:
    from dsh_plugins.models.protocols.wire import Reader

_MAX_ERROR_BYTES = 64 * 1024
_MAX_LISTING_BYTES = 32 * 1024 * 1024
_LISTING_SECONDS = 30
_LINGER_SECONDS = 0.25
_MAX_REPLY_BYTES = 64 * 1024 * 1024


class Framing(Protocol):
    """Splits the body of a response into the events that a reader takes."""

    def feed(self, data: bytes) -> list[bytes]: ...

    def end(self) -> list[bytes]: ...


class EventsOrWhole:
    """Reads server-sent events, or one JSON object from a server that does not stream.

    The first byte decides, since proxies label either as the other.
    """

    def __init__(self) -> None:
        self._events = EventStream()
        self._whole = bytearray()
        self._streams: bool | None = None

    def feed(self, data: bytes) -> list[bytes]:
        if self._streams is None and (first := data.lstrip()[:1]):
            self._streams = first != b"{"
        if self._streams is not False:
            return self._events.feed(data)
        self._whole += data
        check_size(len(self._whole))
        return []

    def end(self) -> list[bytes]:
        return [bytes(self._whole)] if self._whole else self._events.end()


def check_size(size: int) -> None:
    if size > _MAX_REPLY_BYTES:
        raise ModelError("the server sent over 64 MiB in one piece.", "SERVER")


async def stream(
    transport: Transport,
    url: str,
    headers: Mapping[str, str],
    body: bytes,
    reader: Reader,
    on_deltas: OnDeltas,
) -> None:
    headers = {"content-type": "application/json", "accept": "text/event-stream", **headers}
    patience, silence = transport.progress_timeout_ms / 1000, transport.idle_timeout_ms / 1000
    events = reader.framing()

    def read(received: bytes | None) -> None:
        with reading_events(url):
            for data in events.end() if received is None else events.feed(received):
                if data and not reader.done:
                    reader.read(data)
            deltas = _joined(reader.deltas)
        if reader.done:  # reading on to the end lets the connection be used again
            limit.deadline = min(limit.deadline, trio.current_time() + _LINGER_SECONDS)
        elif deltas:
            limit.deadline = trio.current_time() + patience
        if deltas:
            reader.deltas.clear()
            on_deltas(deltas)

    try:
        with trio.move_on_after(patience) as limit:
            async with request(transport.http, "POST", url, headers, body, silence=silence) as got:
                kind = got.headers.get("content-type", "")
                if got.status != 200 or kind.startswith("text/html"):
                    raise await _refusal(got, url)
                await got.receive(read)
                read(None)
    except HttpError as error:
        if not reader.done:
            raise _unreachable(error) from error
    if limit.cancelled_caught and not reader.done:
        problem = f"{host_of(url)} made no progress for {patience:g} s."
        raise ModelError(problem, "TIMEOUT", retryable=True)


async def get_json(transport: Transport, url: str, headers: Mapping[str, str]) -> Any:
    """Return the JSON at an address, or None if it holds something else."""
    try:
        async with request(transport.http, "GET", url, headers, silence=_LISTING_SECONDS) as got:
            if got.status != 200:
                raise await _refusal(got, url)
            return json.loads(await got.read(_MAX_LISTING_BYTES))
    except HttpError as error:
        raise _unreachable(error) from error
    except ValueError:
        return None


@contextmanager
def reading_events(url: str) -> Iterator[None]:
    """Fail the attempt if an event lacks the shape that its reader assumes."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        problem = f"{host_of(url)} sent an event that cannot be read ({error})."
        raise ModelError(problem, "TRANSPORT", retryable=True) from error


async def _refusal(response: Response, url: str) -> ModelError:
    body = await response.read(_MAX_ERROR_BYTES)
    if response.status == 200:
        return failures.from_page(host_of(url), body)
    return failures.from_response(response.status, response.headers, body)


def _unreachable(error: HttpError) -> ModelError:
    return ModelError(f"{error}.", error.code, retryable=error.code in ("TIMEOUT", "TRANSPORT"))


def _joined(pieces: list[tuple[str, str]]) -> list[Delta]:
    runs = itertools.groupby(pieces, itemgetter(0))
    return [Delta._make((kind, "".join(map(itemgetter(1), run)))) for kind, run in runs]
