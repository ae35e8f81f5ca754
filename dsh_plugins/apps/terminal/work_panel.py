"""The panels that show what is under way: running calls with their last lines, and the spinner."""

import math
import time

from dsh_hookspecs import items
from dsh_hookspecs.items import CallItem
from dsh_hookspecs.terminal import Text
from dsh_plugins.apps.terminal import text
from dsh_plugins.apps.terminal.drawing import call_drawing
from dsh_plugins.apps.terminal.service import TerminalService
from dsh_plugins.apps.terminal.text import ACCENT, DIM, WARN
from dsh_plugins.kit import Agent
from dsh_plugins.kit.processes import as_text

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_WRITING = {"reasoning": "Thinking", "text": "Writing", "call": "Writing a call"}
_UNNOTICED_SECONDS = 0.3
_TAIL_BYTES = 4000
_TAIL_ROWS = 5


class WorkPanel:
    def __init__(self, terminal: TerminalService) -> None:
        self._terminal = terminal
        self.since: float | None = None
        self.own_command = ""
        """The line of the user's own that is running, such as `!make` or `/compact`."""
        self.own_output = b""

    def add_own_output(self, chunk: bytes) -> None:
        self.own_output = (self.own_output + chunk[-_TAIL_BYTES:])[-_TAIL_BYTES:]

    def calls(self, agent: Agent) -> list[Text]:
        terminal = self._terminal
        running = terminal.conversation.transcript.running()
        calls = [c for c in running if isinstance(c, CallItem) and c.action.kind != "delegate"]
        rows = [row for call in calls for row in call_drawing(terminal, call)(terminal.width)]
        own = text.last_lines(as_text(self.own_output), _TAIL_ROWS)
        return [*rows, *([(DIM, f"    {line}")] for line in own)]

    def spinner(self, agent: Agent) -> list[Text]:
        if self.since is None:
            return []
        seconds = time.monotonic() - self.since
        if seconds < _UNNOTICED_SECONDS and not agent.working:
            return []
        frame = _SPINNER[int(seconds * 10) % len(_SPINNER)]
        hint = f" ({text.elapsed(seconds)} · Esc interrupts)"
        activity, *details = self._retry(agent) or [self._activity(agent)]
        rows = [
            row
            for line in details
            for row in text.wrap_indented([(WARN, f"  {line}")], self._terminal.width - 1)
        ]
        return [[(ACCENT, f"{frame} "), ("", activity), (DIM, hint)], *rows]

    def _retry(self, agent: Agent) -> list[str]:
        """Count down to the next attempt, and say why the last one failed."""
        reply = self._terminal.conversation.transcript.reply
        is_current = reply and agent.status == "running" and reply.turn == agent.session.turn
        if not (is_current and reply and reply.retry and reply.failure and reply.end):
            return []
        seconds = math.ceil((reply.end + (reply.retry_in_ms or 0)) / 1000 - time.time())
        wait = f" in {text.elapsed(seconds)}" if seconds > 0 else ""
        number, most = reply.retry
        return [f"Retry {number} of {most}{wait}", text.one_line(reply.failure.message)]

    def _activity(self, agent: Agent) -> str:
        transcript = self._terminal.conversation.transcript
        running, reply = transcript.running(), transcript.reply
        if any(isinstance(item, items.CompactionItem) for item in running):
            return "Shortening the conversation"
        if agent.status != "running":
            return text.one_line(self.own_command)[:30] or "Waiting for background work"
        if reply and reply.end is None and reply.pieces:
            return _WRITING.get(reply.pieces[-1].kind, "Writing")
        if hook := next((item for item in running if isinstance(item, items.HookItem)), None):
            return text.one_line(hook.began.status or "Running a hook")
        is_calling = any(isinstance(item, CallItem) for item in running)
        return "Working" if is_calling else "Waiting for the model"
