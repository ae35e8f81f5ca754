"""The SDK for an asyncio or trio program. Cancelling a task cancels the turn that it waits for."""

from __future__ import annotations

from typing import Self, Unpack

from dsh_hookspecs.session_query import FileChange
from dsh_plugins.sdk.client import Client
from dsh_plugins.sdk.turns import BaseSession, Turn, prompt_params
from dsh_plugins.sdk.values import Event, Json, Options, Prompt, Result, StoredSession, T
from dsh_plugins.sdk.waiting import AsyncMailbox


class AsyncStream(Turn[T]):
    """The events of one turn. Leaving the block before the last of them cancels the turn."""

    async def __aenter__(self) -> Self:
        self._start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._leave()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if (event := await self._next()) is None:
            raise StopAsyncIteration
        return event


class AsyncSession(BaseSession[T]):
    """A conversation with an agent, in which you can run several turns."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def run(self, prompt: Prompt) -> Result[T]:
        """Run a turn, and wait for its subagents too. Raises `TurnFailed` unless it completes."""
        return await self.stream(prompt)._finish()

    def stream(self, prompt: Prompt) -> AsyncStream[T]:
        """Do the same as `run`, event by event. Enter it with `async with`, and loop over it."""
        return AsyncStream(self._session, prompt_params(prompt))

    async def command(self, line: str) -> str:
        """Run a slash command, such as `/compact`. A prompt is never taken for one."""
        return (await Turn[T](self._session, {"command": line})._finish()).text

    async def close(self) -> None:
        """Stop the session's work and its jobs. It can be resumed later."""
        await self._session.close()


class AsyncDsh(Client):
    """A dsh process that your program drives. It holds any number of sessions.

    `output` is a dataclass, attrs or pydantic class, a type such as `list[str]`, or a JSON Schema.
    """

    _mailbox = AsyncMailbox

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def run(
        self, prompt: Prompt, *, output: type[T] | Json | None = None, **options: Unpack[Options]
    ) -> Result[T]:
        """Run one prompt in a session of its own."""
        return await self._run(prompt, output, options)

    async def session(
        self,
        id: str | None = None,
        *,
        output: type[T] | Json | None = None,
        **options: Unpack[Options],
    ) -> AsyncSession[T]:
        """Start a new session."""
        return AsyncSession(await self._open("session/new", output, options, sessionId=id))

    async def resume(
        self,
        id: str | None = None,
        *,
        output: type[T] | Json | None = None,
        **options: Unpack[Options],
    ) -> AsyncSession[T]:
        """Open a stored session, by default the folder's newest. Pass its tools again."""
        return AsyncSession(await self._open("session/resume", output, options, sessionId=id))

    async def fork(
        self,
        id: str,
        turn: int | None = None,
        *,
        output: type[T] | Json | None = None,
        **options: Unpack[Options],
    ) -> AsyncSession[T]:
        """Copy a session's conversation, up to the end of a turn. Files are not copied."""
        opening = self._open("session/fork", output, options, sessionId=id, turn=turn)
        return AsyncSession(await opening)

    async def changes(self, id: str, turn: int | None = None) -> list[FileChange]:
        """List the files that a session's tools and commands changed, in one turn or in all."""
        return await self._changes(id, turn)

    async def sessions(self) -> list[StoredSession]:
        """List the folder's stored sessions, the most recently used first."""
        return await self._stored()

    async def close(self) -> None:
        """Stop all work, and wait until the runtime has gone."""
        await self._close()
