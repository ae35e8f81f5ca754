"""Keeps a huge tool result out of the conversation: the model gets both ends and a file."""

from dsh_hookspecs import Next
from dsh_hookspecs.checks import PositiveInt
from dsh_hookspecs.execution import Fs
from dsh_plugins.kit import ToolCall, ToolResult, hookimpl, inject, plugin

_MARKER_BYTES = 500


@plugin
class Spill:
    fs: Fs = inject()
    max_inline_bytes: PositiveInt = 50_000

    @hookimpl
    async def tools_post_execute(self, call: ToolCall, call_next: Next[ToolResult]) -> ToolResult:
        result = await call_next()
        data = result.text.encode(errors="replace")
        # `read` has its own limit, and is how a spilled result is read.
        if len(data) <= self.max_inline_bytes or call.name == "read":
            return result
        from dsh_plugins.kit.processes import Capture

        limit = max(self.max_inline_bytes - _MARKER_BYTES, _MARKER_BYTES)
        async with Capture(self.fs, limit, "result") as capture:
            await capture.add(data)
        return result._replace(text=capture.text())
