"""Refuses to change a file that the session has not seen as it is now.

A tool records the version that it saw in `meta["observed"]`. That survives a resume.
"""

from dsh_hookspecs import Json, events
from dsh_hookspecs.events import Event
from dsh_plugins.kit import Context, ToolCall, ToolError, ToolResult
from dsh_plugins.kit.folds import EventFold


def apply(ctx: Context) -> None:
    def note(versions: dict[str, str], meta: Json | None) -> None:
        if meta and (observed := meta.get("observed")):
            versions[observed["path"]] = observed["version"]

    def note_event(versions: dict[str, str], event: Event) -> None:
        if result := event.read(events.ToolMessage):
            note(versions, result.meta)

    seen = EventFold(dict[str, str], note_event)

    def note_result(call: ToolCall, result: ToolResult) -> None:
        """Calls made from code have no `tool/result` of their own."""
        note(seen(call.agent.session), result.meta)

    async def check(call: ToolCall, path: str, version: str) -> None:
        known = seen(call.agent.session).get(path)
        if known is None:
            raise ToolError(
                f"{path} exists and you have not read it. Read it first.", "FS_NOT_OBSERVED"
            )
        if known != version:
            raise ToolError(
                f"{path} has changed since you read it. Read it again.", "FS_STALE_VERSION"
            )

    ctx.on("tools/result", note_result)
    ctx.on("fs/write-intent", check)
