"""Writes one line of JSON for every tool call: those that ran, were denied or were cut short."""

import os
from collections.abc import Generator
from datetime import UTC, datetime
from pathlib import Path

import trio

from dsh_hookspecs.execution import SandboxPolicy
from dsh_hookspecs.models import Credentials
from dsh_plugins.kit import Context, ToolCall, ToolResult, inject, json, plugin


@plugin
class AuditLog:
    credentials: Credentials = inject()
    sandbox_policy: SandboxPolicy = inject()
    path: Path | None = None
    """The file to append to. A relative path starts at `$DSH_HOME`."""

    async def apply(self, ctx: Context) -> None:
        if self.path is None:
            return
        path = ctx.launch.home / self.path
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._file = await ctx.enter(os.fdopen(descriptor, "ab", buffering=0))
        self.sandbox_policy.protect(str(path))
        ctx.on("tools_result", lambda call, result: self._write(call, result.error or "ok"))
        ctx.on("tools_execute", self._note_interruption, wrapper=True)

    def _note_interruption(self, call: ToolCall) -> Generator[None, ToolResult, ToolResult]:
        try:
            return (yield)
        except trio.Cancelled:
            self._write(call, "interrupted")
            raise

    def _write(self, call: ToolCall, outcome: str) -> None:
        record = {
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "session": call.agent.id,
            "call": call.id,
            "tool": call.name,
            "arguments": call.arguments,
            "outcome": outcome,
        }
        self._file.write(f"{self.credentials.redact(json.dumps(record).decode())}\n".encode())
