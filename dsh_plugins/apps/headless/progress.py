"""A line for each thing that an agent does, for a person who is watching."""

import time
from typing import TextIO

from dsh_core.wording import printable
from dsh_hookspecs import events
from dsh_hookspecs.items import CallItem, HookItem, Notice, ReplyItem, Update
from dsh_plugins.apps.headless.outlets import Outlet
from dsh_plugins.kit import Agent

_WIDTH = 100
_QUIET_SECONDS = 2
"""A running command's last line is shown only after this much silence."""


class Progress:
    def __init__(self, out: Outlet | TextIO) -> None:
        self._out, self._printed_at = out, 0.0

    def show(self, agent: Agent, update: Update) -> None:
        for line in self._lines(update):
            line = printable(f"    | {line}" if agent.options.parent else line)
            line = line if len(line) <= _WIDTH else f"{line[: _WIDTH - 1]}…"
            self._printed_at = time.monotonic()
            self._out.write(f"{line}\n")

    def _lines(self, update: Update) -> list[str]:
        match update.phase, update.item:
            case "ended", ReplyItem(message=message) if message and message.calls:
                return message.text.strip().splitlines()[:3]
            case "ended", ReplyItem(failure=failure, retry_in_ms=ms) if failure and ms is not None:
                return [f"  retrying in {ms / 1000:.1f} s: {failure.message}"]
            case "began", CallItem(started=True) as call:
                return [f"  > {call.name} {' '.join(call.action.subject.split())}"]
            case "changed", CallItem() as call if (
                time.monotonic() > self._printed_at + _QUIET_SECONDS
            ):
                return [f"    {line}" for line in call.output.strip().splitlines()[-1:]]
            case "ended", CallItem() as call:
                return [f"    {line}" for line in _result(call) if line]
            case "began", HookItem(began=hook) if hook.status:
                return [f"  {hook.status}"]
            case "ended", Notice(payload=events.Verified() as check):
                return [f"  verify: {'passed' if check.passed else 'failed'}: {check.command}"]
        return []


def _result(call: CallItem) -> list[str]:
    if call.change:
        return call.change.diff.splitlines()[1:13]
    lines = call.text.strip().splitlines()
    return lines[:1] if call.error else lines[-2:] if call.action.command else []
