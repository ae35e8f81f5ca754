"""Frames on a pair of byte streams: two lengths, a JSON object, and raw bytes."""

import json
import math
import struct
from collections.abc import AsyncIterator
from typing import Any

import trio

CHUNK_BYTES = 256 * 1024
MAX_FRAME_BYTES = 256 * 1024 * 1024
_LENGTHS = struct.Struct("!II")

Frame = tuple[dict[str, Any], bytes]


class Wire:
    def __init__(self, incoming: trio.abc.ReceiveStream, outgoing: trio.abc.SendStream) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._buffer = bytearray()
        self._queue, self._queued = trio.open_memory_channel[bytes](math.inf)

    def post(self, fields: dict[str, Any], data: bytes = b"") -> None:
        """Queue a frame. This never waits, so no cancellation can leave half a frame."""
        head = json.dumps(fields).encode()
        self.post_raw(_LENGTHS.pack(len(head), len(data)) + head + data)

    def post_raw(self, data: bytes) -> None:
        self._queue.send_nowait(data)

    async def write_forever(self) -> None:
        try:
            async for data in self._queued:
                await self._outgoing.send_all(data)
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            return  # the reader finds out too

    async def line(self) -> bytes:
        while b"\n" not in self._buffer and len(self._buffer) < CHUNK_BYTES:
            await self._fill()
        return await self._exactly(self._buffer.find(b"\n") + 1 or len(self._buffer))

    def __aiter__(self) -> AsyncIterator[Frame]:
        return self

    async def __anext__(self) -> Frame:
        """Read the next frame. Raises ValueError if the bytes are not one."""
        try:
            head, body = _LENGTHS.unpack(await self._exactly(_LENGTHS.size))
            if head + body > MAX_FRAME_BYTES:
                raise ValueError("a message is over 256 MiB")
            return json.loads(await self._exactly(head)), await self._exactly(body)
        except EOFError:
            raise StopAsyncIteration from None

    async def _exactly(self, size: int) -> bytes:
        while len(self._buffer) < size:
            await self._fill()
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data

    async def _fill(self) -> None:
        if not (data := await self._incoming.receive_some(CHUNK_BYTES)):
            raise EOFError
        self._buffer += data
