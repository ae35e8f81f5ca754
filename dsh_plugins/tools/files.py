"""The `read`, `read_image`, `write` and `edit` tools."""

from typing import Annotated

from dsh_hookspecs import Json, Next
from dsh_hookspecs.execution import FileInfo, FileReader, Fs, Policy, SandboxPolicy
from dsh_hookspecs.tools import Action, Tools
from dsh_plugins.kit import ToolCall, ToolError, ToolResult, hookimpl, inject, plugin, tool
from dsh_plugins.kit.calls import guess_action, text_of
from dsh_plugins.tools import WiderMode
from dsh_plugins.tools.line_reader import LineReader, require_text

MAX_READ_LINES = 2000
MAX_READ_BYTES = 51_200
MAX_WHOLE_BYTES = 64 * 1024 * 1024
_NUMBERING_BYTES = 8
Change = Annotated[ToolResult, "{path, created, diff}"]


def _describe_write(arguments: Json) -> Action:
    return guess_action(arguments, "edit")._replace(new_text=text_of(arguments, "content"))


def _describe_edit(arguments: Json) -> Action:
    old, new = text_of(arguments, "old_string"), text_of(arguments, "new_string")
    return guess_action(arguments, "edit")._replace(old_text=old, new_text=new)


@plugin
class Files:
    fs: Fs = inject()
    sandbox_policy: SandboxPolicy = inject()

    @tool(concurrent=True, read_only=True, kind="read")
    async def read(
        self,
        call: ToolCall,
        file_path: str,
        offset: Annotated[int, "First line, from 1"] = 1,
        limit: int = MAX_READ_LINES,
    ) -> Annotated[ToolResult, "{path, content, offset, lines, more}"]:
        """Read a text file as numbered lines, at most 2000 at a time."""
        path, policy = await self.locate(call, file_path)
        first, limit = max(1, offset), min(limit, MAX_READ_LINES) if limit > 0 else MAX_READ_LINES
        lines: list[str] = []
        size = 0
        async with self.fs.open(path, policy) as file:
            reader = LineReader(file)
            skipped = await reader.skip(first - 1)
            while len(lines) < limit and size < MAX_READ_BYTES and await reader.has_more():
                lines.append(await reader.line())
                size += len(lines[-1].encode()) + _NUMBERING_BYTES
            more = await reader.has_more()
        if not lines and first > 1:
            raise ToolError(f"{path} has only {skipped} lines.", "INVALID_ARGS")
        last = skipped + len(lines)
        footer = (
            f"(More follows: use offset={last + 1})" if more else f"(End of file: {last} lines)"
        )
        text = "\n".join([*(f"{n}: {line}" for n, line in enumerate(lines, first)), footer])
        value = {"path": path, "content": "\n".join(lines), "offset": first, "lines": len(lines)}
        return ToolResult(text, {**value, "more": more}, meta=_observed(file.info))

    @tool(concurrent=True, read_only=True, kind="read")
    async def read_image(self, call: ToolCall, file_path: str) -> ToolResult:
        """Look at a PNG, JPEG, WebP or GIF file."""
        from dsh_plugins.kit import images

        images.require_sight(call.agent)
        path, policy = await self.locate(call, file_path)
        async with self.fs.open(path, policy) as file:
            data = await _whole(file, "Scale it down first.")
        image, note = await images.prepare(data, path)
        value = {"path": path, "mediaType": image.media_type}
        return ToolResult(f"{path}: {note}", value, images=(image,))

    @tool(describe=_describe_write)
    async def write(
        self,
        call: ToolCall,
        file_path: str,
        content: str,
        sandbox_permissions: WiderMode = None,
        justification: str = "",
    ) -> Change:
        """Create a file, or replace one that you have read."""
        from dsh_plugins.tools.changes import rewritten

        path, policy = await self.locate(call, file_path)
        before, version = b"", None
        if await self.fs.stat(path, policy):
            before, version = await self.content(call, path, policy)
        after = rewritten(before, content)
        info = await self.fs.write(path, after, policy, version)
        text = f"{'Updated' if version else 'Created'} {path}"
        if after != content.encode():
            text += ", keeping its BOM or CRLF line ends"
        return changed(text, info, before, after, created=version is None)

    @tool(describe=_describe_edit)
    async def edit(
        self,
        call: ToolCall,
        file_path: str,
        old_string: str,
        new_string: str,
        replace_all: bool = False,
        sandbox_permissions: WiderMode = None,
        justification: str = "",
    ) -> Change:
        """Replace exact text in a file that you have read. It must match once, or replace_all."""
        from dsh_plugins.tools.changes import replaced

        path, policy = await self.locate(call, file_path)
        before, version = await self.content(call, path, policy)
        require_text(before, path)
        after, count = replaced(before, old_string, new_string, everywhere=replace_all)
        info = await self.fs.write(path, after, policy, version)
        text = f"Edited {path}" + (f" in {count} places" if count > 1 else "")
        return changed(text, info, before, after, created=False)

    @hookimpl
    async def tools_execute(self, call: ToolCall, call_next: Next[ToolResult]) -> ToolResult | None:
        """Add a diff to the result of another plugin's editing tool, if it has none."""
        action = call.agent.ctx.require(Tools).describe(call.name, call.arguments, call.agent)
        if action.kind != "edit" or call.name in (self.write.name, self.edit.name):
            return None
        from dsh_plugins.tools.diffs import with_diff

        return await with_diff(self.fs, self.sandbox_policy.for_call(call), call, action, call_next)

    async def locate(self, call: ToolCall, file_path: str) -> tuple[str, Policy]:
        return await self.fs.resolve(file_path, call.agent.cwd), self.sandbox_policy.for_call(call)

    async def content(self, call: ToolCall, path: str, policy: Policy) -> tuple[bytes, str]:
        """Read the bytes and the version of a file that is about to change."""
        async with self.fs.open(path, policy) as file:
            version = file.info.version
            data = await _whole(file, "Change it with bash.")
        await call.agent.ctx.hooks.fs_write_intent(call=call, path=path, version=version)
        return data, version


async def _whole(file: FileReader, way_out: str) -> bytes:
    if file.info.size > MAX_WHOLE_BYTES:
        raise ToolError(f"{file.info.path} is over 64 MiB. {way_out}", "FS_TOO_LARGE")
    parts = []
    while part := await file.read(1 << 20):
        parts.append(part)
    return b"".join(parts)


def _observed(info: FileInfo) -> Json:
    return {"observed": {"path": info.path, "version": info.version}}


def changed(text: str, info: FileInfo, before: bytes, after: bytes, *, created: bool) -> ToolResult:
    from dsh_plugins.tools.diffs import unified_diff

    change = {"path": info.path, "created": created, "diff": unified_diff(before, after)}
    return ToolResult(text, change, meta=_observed(info) | {"change": change})
