"""The SDK for a program without an event loop. Each call blocks until it is done."""

from __future__ import annotations

from typing import Self, Unpack

from dsh_hookspecs.session_query import FileChange
from dsh_plugins.sdk.client import Client
from dsh_plugins.sdk.turns import BaseSession, Turn, prompt_params
from dsh_plugins.sdk.values import Event, Json, Options, Prompt, Result, StoredSession, T
from dsh_plugins.sdk.waiting import Mailbox, finish


class Stream(Turn[T]):
    """The events of one turn. Leaving the block before the last of them cancels the turn."""

    def __enter__(self) -> Self:
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        self._leave()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        if (event := finish(self._next())) is None:
            raise StopIteration
        return event


class Session(BaseSession[T]):
    """A conversation with an agent, in which you can run several turns."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, prompt: Prompt) -> Result[T]:
        """Run a turn, and wait for its subagents too. Raises `TurnFailed` unless it completes."""
        return finish(self.stream(prompt)._finish())

    def stream(self, prompt: Prompt) -> Stream[T]:
        """Do the same as `run`, event by event. Enter it with `with`, and loop over it."""
        return Stream(self._session, prompt_params(prompt))

    def command(self, line: str) -> str:
        """Run a slash command, such as `/compact`. A prompt is never taken for one."""
        return finish(Turn[T](self._session, {"command": line})._finish()).text

    def close(self) -> None:
        """Stop the session's work and its jobs. It can be resumed later."""
        finish(self._session.close())


class Dsh(Client):
    """A dsh process that your program drives. It holds any number of sessions.

    `output` is a dataclass, attrs or pydantic class, a type such as `list[str]`, or a JSON Schema.
    """

    _mailbox = Mailbox

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(
        self, prompt: Prompt, *, output: type[T] | Json | None = None, **options: Unpack[Options]
    ) -> Result[T]:
        """Run one prompt in a session of its own."""
        return finish(self._run(prompt, output, options))

    def session(
        self,
        id: str | None = None,
        *,
        output: type[T] | Json | None = None,
        **options: Unpack[Options],
    ) -> Session[T]:
        """Start a new session."""
        return Session(finish(self._open("session/new", output, options, sessionId=id)))

    def resume(
        self,
        id: str | None = None,
        *,
        output: type[T] | Json | None = None,
        **options: Unpack[Options],
    ) -> Session[T]:
        """Open a stored session, by default the folder's newest. Pass its tools again."""
        return Session(finish(self._open("session/resume", output, options, sessionId=id)))

    def fork(
        self,
        id: str,
        turn: int | None = None,
        *,
        output: type[T] | Json | None = None,
        **options: Unpack[Options],
    ) -> Session[T]:
        """Copy a session's conversation, up to the end of a turn. Files are not copied."""
        opening = self._open("session/fork", output, options, sessionId=id, turn=turn)
        return Session(finish(opening))

    def changes(self, id: str, turn: int | None = None) -> list[FileChange]:
        """List the files that a session's tools and commands changed, in one turn or in all."""
        return finish(self._changes(id, turn))

    def sessions(self) -> list[StoredSession]:
        """List the folder's stored sessions, the most recently used first."""
        return finish(self._stored())

    def close(self) -> None:
        """Stop all work, and wait until the runtime has gone."""
        finish(self._close())
