"""Sessions and their turns, for blocking and async callers alike."""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from typing import Any, Generic

from dsh_hookspecs.errors import DshError
from dsh_plugins.sdk.errors import RuntimeClosed, TurnFailed
from dsh_plugins.sdk.options import SessionOptions, content_blocks, refusal
from dsh_plugins.sdk.runtime import Runtime, result_of
from dsh_plugins.sdk.values import Event, Json, Prompt, Result, T, Usage
from dsh_plugins.sdk.waiting import Mailbox

NOT_WAITING = refusal("the program is not running a turn of this session, so it cannot answer.")


class OpenSession:
    """An open session. It hands the runtime's messages to its oldest unfinished turn."""

    def __init__(
        self,
        id: str,
        runtime: Runtime,
        setup: SessionOptions,
        mailbox: type[Mailbox],
        registry: dict[str, OpenSession],
    ) -> None:
        self.id, self.runtime, self.setup, self.mailbox = id, runtime, setup, mailbox
        self._registry, registry[id] = registry, self
        self.turns: deque[Turn[Any]] = deque()
        self.lock = threading.Lock()

    async def close(self) -> None:
        if self._registry.get(self.id) is self:
            try:
                with contextlib.suppress(RuntimeClosed):
                    await self.runtime.call("session/close", {"sessionId": self.id}, self.mailbox())
            finally:
                self._registry.pop(self.id, None)

    def notify(self, method: str, **params: object) -> None:
        self.runtime.send({"method": method, "params": {"sessionId": self.id, **params}})

    def take(self, message: Json) -> bool:
        with self.lock:
            turn = self.turns[0] if self.turns else None
        if turn:
            turn.take(message)
        return turn is not None


class Turn(Generic[T]):
    """One turn. While the caller waits for it, the caller's functions run there, one at a time."""

    def __init__(self, session: OpenSession, params: Json) -> None:
        self._session, self._params, self._mailbox = session, params, session.mailbox()
        self._withdrawn: set[int] = set()
        self._started = self._ended = self._left = False
        self._result: Result[T] | None = None

    @property
    def result(self) -> Result[T]:
        """The turn's result, which is available once all its events have been read."""
        if self._result is None:
            raise DshError("the turn has not completed. Read all its events first.", "NO_RESULT")
        return self._result

    def take(self, message: Json) -> None:
        if message["method"] == "request.cancelled":
            self._withdrawn.add(message["params"]["id"])
        elif not self._left:
            self._mailbox.put(message)

    def _start(self) -> None:
        session = self._session

        def end(response: Json | RuntimeClosed) -> None:
            with session.lock:
                session.turns.remove(self)
            self._mailbox.put(response)

        with session.lock:
            if self._started or not all(turn._left for turn in session.turns):
                problem = "this session is running a turn. Steer it, wait, or start a new session."
                raise DshError(problem, "SESSION_BUSY")
            session.runtime.request("session/run", {"sessionId": session.id, **self._params}, end)
            session.turns.append(self)
            self._started = True

    def _leave(self) -> None:
        """Cancel the turn if it still runs, since nobody waits for it any more."""
        with self._session.lock:
            if self in self._session.turns:
                self._session.notify("session/cancel")
            self._left = True

    async def _next(self) -> Event | None:
        if not self._started:
            raise DshError("a stream is read inside its `with` block.", "NOT_STARTED")
        while not (self._ended or self._left):
            message = await self._mailbox.get()
            if isinstance(message, RuntimeClosed) or "method" not in message:
                self._ended = True
                self._result = self._to_result(result_of(message))
            elif message["method"] == "session.event":
                record, origin = message["params"]["event"], message["params"]["sessionId"]
                return Event(**record, session_id=origin, from_subagent=origin != self._session.id)
            elif "id" in message and message["id"] not in self._withdrawn:
                await self._answer(message)
        return None

    async def _finish(self) -> Result[T]:
        self._start()
        try:
            while await self._next():
                pass
        finally:
            self._leave()
        return self.result

    async def _answer(self, request: Json) -> None:
        session = self._session
        response = await session.setup.answer(request["method"], request["params"], self._mailbox)
        try:
            session.runtime.send({"id": request["id"], **response})
        except (TypeError, DshError) as error:
            session.runtime.send({"id": request["id"], **refusal(f"it cannot be sent: {error}")})

    def _to_result(self, data: Json) -> Result[T]:
        counts = (data["usage"][key] for key in ("inputTokens", "outputTokens", "cachedTokens"))
        result: Result[Any] = Result(
            data["text"],
            None if data["value"] is None else self._session.setup.value(data["value"]),
            data["outcome"],
            data["sessionId"],
            data["turn"],
            Usage._make((*counts, data["usage"]["requests"])),
            data["cost"],
            data["deniedCalls"],
            data["verification"],
            data["changedTests"],
            data["attempts"],
        )
        if result.outcome != "completed":
            error = data["error"] or {}
            message = error.get("message") or f"the turn ended as {result.outcome}."
            raise TurnFailed(message, error.get("code") or result.outcome.upper(), result)
        return result


class BaseSession(Generic[T]):
    """The methods of a session that do not wait, and that any thread or task may call."""

    def __init__(self, session: OpenSession) -> None:
        self._session, self.id = session, session.id

    def steer(self, text: str) -> None:
        """Send a message into the running turn. If there is none, it enters the next turn."""
        self._session.notify("session/steer", contentBlocks=content_blocks(text))

    def cancel(self) -> None:
        """Stop the turn under way, which raises `TurnFailed` with the code `CANCELLED`."""
        self._session.notify("session/cancel")


def prompt_params(prompt: Prompt) -> Json:
    return {"contentBlocks": content_blocks(prompt)}
