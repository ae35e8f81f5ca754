"""The `dsh sdk` process, and the threads that talk to it.

Threads serve blocking and async callers alike, and spare the former an event loop.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import queue
import subprocess
import threading
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import orjson

from dsh_hookspecs.errors import DshError
from dsh_plugins.sdk.errors import RuntimeClosed
from dsh_plugins.sdk.values import Json
from dsh_plugins.sdk.waiting import Mailbox

MAX_MESSAGE_BYTES = 64 * 1024 * 1024
_SECONDS_TO_EXIT = 15
_LAST_LINES = 10

Deliver = Callable[[Json | RuntimeClosed], object]
_running: weakref.WeakSet[Runtime] = weakref.WeakSet()


class Runtime:
    """A running `dsh sdk`. Its reader thread calls `on_message` with notifications and requests."""

    def __init__(
        self,
        argv: Sequence[str],
        cwd: str,
        env: Mapping[str, str],
        on_message: Callable[[Json], None],
    ) -> None:
        pipe = subprocess.PIPE
        try:
            # In its own session, so that Ctrl-C reaches the caller alone, who may want to go on.
            self.process = subprocess.Popen(
                argv, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
            )
        except OSError as error:
            raise RuntimeClosed(f"dsh cannot be started: {error}") from error
        self._on_message = on_message
        self._ids = itertools.count(1)
        self._waiting: dict[int, Deliver] = {}
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._stderr_tail: deque[str] = deque(maxlen=_LAST_LINES)
        self._lock = threading.Lock()
        self._ending = ""
        self._writer, self._stderr_reader = _thread(self._write), _thread(self._read_stderr)
        self._reader = _thread(self._read)
        _running.add(self)

    def request(self, method: str, params: Json, deliver: Deliver) -> None:
        """Send a request. `deliver` gets the response, or the reason why none will come."""
        id = next(self._ids)
        line = _line({"id": id, "method": method, "params": params})
        with self._lock:
            if self._ending:
                raise RuntimeClosed(self._ending)
            self._waiting[id] = deliver
        self._outbox.put(line)

    async def call(self, method: str, params: Json, mailbox: Mailbox) -> Json:
        self.request(method, params, mailbox.put)
        return result_of(await mailbox.get())

    def send(self, message: Json) -> None:
        self._outbox.put(_line(message))

    def close(self) -> None:
        """End the runtime's input, which tells it to stop all work and exit."""
        self._ending = self._ending or "dsh has been closed."
        self._outbox.put(b"")
        self._reap()
        self._reader.join()

    def _reap(self) -> int:
        try:
            return self.process.wait(_SECONDS_TO_EXIT)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()

    def _write(self) -> None:
        assert self.process.stdin
        with contextlib.suppress(OSError), self.process.stdin as stdin:
            while line := self._outbox.get():
                stdin.write(line)
                stdin.flush()

    def _read_stderr(self) -> None:
        assert self.process.stderr
        with self.process.stderr as stderr:
            for line in stderr:
                import logging

                self._stderr_tail.append(text := line.decode(errors="replace").rstrip())
                logging.getLogger("dsh").warning("%s", text)

    def _read(self) -> None:
        assert self.process.stdout
        with self.process.stdout as stdout:
            for line in stdout:
                # A wrapper around the command may print lines of its own.
                with contextlib.suppress(orjson.JSONDecodeError):
                    self._take(orjson.loads(line))
        self._outbox.put(b"")
        code = self._reap()
        self._stderr_reader.join(1)
        how = f"was killed by signal {-code}" if code < 0 else f"ended with exit code {code}"
        with self._lock:
            self._ending = self._ending or "\n".join([f"dsh {how}.", *self._stderr_tail])
        while self._waiting:
            self._waiting.popitem()[1](RuntimeClosed(self._ending))

    def _take(self, message: object) -> None:
        match message:
            case dict({"method": str()}):
                self._on_message(message)
            case dict({"id": int(id)}) if id in self._waiting:
                self._waiting.pop(id)(message)


def result_of(response: Json | RuntimeClosed) -> Json:
    if isinstance(response, RuntimeClosed):
        raise response
    if error := response.get("error"):
        raise DshError(error["message"], error.get("data", {}).get("code", "RPC_ERROR"))
    result: Json = response["result"]
    return result


def _line(message: Json) -> bytes:
    options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY
    message = {"jsonrpc": "2.0", **message}
    try:
        line = orjson.dumps(message, _plain, options)
    except TypeError:
        from dsh_plugins.kit.json import well_formed

        line = orjson.dumps(well_formed(message), _plain, options)
    if len(line) > MAX_MESSAGE_BYTES:  # the runtime could not say which message it had refused
        raise DshError("a message is over 64 MiB. Save it as a file, and name that.", "TOO_LARGE")
    return line


def _plain(value: Any) -> object:
    """Convert a value that orjson cannot write."""
    import attrs

    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if attrs.has(type(value)):
        return attrs.asdict(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple | set | frozenset):
        return value._asdict() if hasattr(value, "_asdict") else list(value)
    return os.fspath(value)


def _thread(target: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=target, name="dsh-sdk", daemon=True)
    thread.start()
    return thread


def _detach_after_fork() -> None:
    """Close each runtime's input in a forked child, which would otherwise keep it alive."""
    for runtime in _running:
        runtime._ending = "this dsh belongs to the parent process. Start another one here."
        if (stdin := runtime.process.stdin) and not stdin.closed:
            with open(os.devnull, "wb") as nothing:
                os.dup2(nothing.fileno(), stdin.fileno(), inheritable=False)


os.register_at_fork(after_in_child=_detach_after_fork)
