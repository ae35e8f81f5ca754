"""Server-sent events."""

from dsh_hookspecs.errors import DshError

MAX_EVENT_BYTES = 64 * 1024 * 1024


class EventStream:
    """A parser that yields the data of each event. It works on bytes, so U+2028 ends no line."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []
        self._size = 0
        self._after_return = False
        self._next_id = self.last_id = b""
        """The id of the last complete event, from which a broken stream can be resumed."""
        self.retry_ms: int | None = None

    def feed(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0] = (bytes(self._line) + lines[0]).removeprefix(b"\xef\xbb\xbf")
            self._line.clear()
        self._line += rest
        events, data = [], self._data
        counted = len(data)
        for line in lines:
            if not line:
                self.last_id = self._next_id
                if data:
                    events.append(b"\n".join(data))
                    data.clear()
            elif line[:5] == b"data:":
                data.append(line[5:].removeprefix(b" "))
            elif line[:3] == b"id:":
                self._next_id = line[3:].removeprefix(b" ")
            elif line[:6] == b"retry:" and line[6:].strip().isdigit() and len(line) < 20:
                self.retry_ms = int(line[6:])
        if events:
            self._size = counted = 0
        self._size += sum(len(line) + 1 for line in data[counted:])
        if self._size + len(self._line) > MAX_EVENT_BYTES:
            raise DshError(f"the server sent an event of over {MAX_EVENT_BYTES:,} bytes")
        return events

    def end(self) -> list[bytes]:
        """Return the last event if its lines are complete, even without a blank line after it."""
        return [b"\n".join(self._data)] if self._data else []
