"""Runs an interactive bash on a pseudo-terminal, and tells when its output is complete."""

from typing import Literal

import trio

from dsh_hookspecs.execution import Command, Policy
from dsh_plugins.kit import Context
from dsh_plugins.tools.persistent_shell import PersistentShell
from dsh_plugins.tools.screen import COLUMNS, ROWS, Screen

Pause = Literal["stdin_read", "inferred_idle", "timeout", "session_exit"]
_PROMPT_TITLE = "dsh-prompt"
_ENVIRONMENT = {
    "TERM": "xterm",
    "HISTFILE": "/dev/null",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "DSH_SHELL": "1",
    # Each prompt sets the window's title, which marks it without showing on the screen.
    "PS1": rf"\[\e]2;{_PROMPT_TITLE}\a\]$ ",
}
_AFTER_PROMPT_SECONDS = 0.1
_AFTER_QUESTION_SECONDS = 1
_REPLY_SECONDS = 1


class Terminal(PersistentShell):
    def __init__(self, ctx: Context, session_id: str, name: str, cwd: str, policy: Policy) -> None:
        argv = ["bash", "--noprofile", "--norc", "-i"]
        env = {**_ENVIRONMENT, "DSH_SESSION_ID": session_id}
        super().__init__(ctx, Command(argv, cwd, env, terminal=(ROWS, COLUMNS)), policy)
        self.name, self.screen = name, Screen()
        self._chunks = 0
        self.at_prompt = False
        self._seen: tuple[int, list[str]] = 0, []

    async def receive(self, chunk: bytes) -> None:
        screen = self.screen
        _, found, after = chunk.rpartition(_PROMPT_TITLE.encode())
        screen.title = ""
        screen.feed(chunk)
        if screen.title == _PROMPT_TITLE:
            self.at_prompt = not (found and b"\n" in after)
        elif b"\n" in chunk:
            self.at_prompt = False
        self._chunks += 1
        self.changes.notify()
        if screen.replies:
            replies, screen.replies = screen.replies, ""
            with trio.move_on_after(_REPLY_SECONDS):
                await self.send(replies.encode())

    async def type(self, text: str, idle: float, seconds: float) -> Pause:
        """Send keys, and wait until a prompt shows, nothing more comes, or the time is up."""
        self.at_prompt, before = self.at_prompt and not text, self._chunks
        with trio.move_on_after(seconds):
            await self.send(text.encode())
            while not self.ended:
                chunks = self._chunks
                patience = self._seconds_to_wait(idle, answered=chunks > before)
                with trio.move_on_after(patience) as quiet:
                    await self._more_than(chunks)
                if quiet.cancelled_caught:
                    return "stdin_read" if self.at_prompt else "inferred_idle"
            return "session_exit"
        return "timeout"

    async def interrupt(self) -> None:
        """Press Ctrl-C, also on the way out of a cancelled task."""
        with trio.move_on_after(_REPLY_SECONDS, shield=True):
            await self.send(b"\x03")

    def new_lines(self) -> list[str]:
        """Return the lines that are new since the last call, or all of a full-screen program."""
        screen, (scrolled, seen) = self.screen, self._seen
        visible = screen.visible()
        if screen.alternate:
            return visible
        self._seen = screen.scrolled, visible
        fresh = screen.scrolled - scrolled
        lines = [*screen.scrollback][-fresh:] + visible if fresh else visible
        pairs = enumerate(zip(lines, seen, strict=False))
        return lines[next((n for n, (a, b) in pairs if a != b), min(len(lines), len(seen))) :]

    def _seconds_to_wait(self, idle: float, *, answered: bool) -> float:
        if self.at_prompt:
            return _AFTER_PROMPT_SECONDS
        # An unfinished line is mostly a question, or the prompt of another program.
        return min(idle, _AFTER_QUESTION_SECONDS) if answered and self.screen.cursor.x else idle

    async def _more_than(self, chunks: int) -> None:
        await self.changes.until(lambda: self._chunks > chunks or self.ended)
