"""The `str_replace_editor` tool: `read`, `write` and `edit` in the shape that some models know."""

from typing import Annotated, Literal

from dsh_hookspecs import Json
from dsh_hookspecs.execution import Command, Fs, Policy, SandboxPolicy, Subprocess
from dsh_hookspecs.tools import Action, ToolKind
from dsh_plugins.kit import (
    Context,
    ToolCall,
    ToolError,
    ToolResult,
    inject,
    plugin,
    processes,
    tool,
)
from dsh_plugins.kit.calls import guess_action, text_of
from dsh_plugins.tools.editing.encoding import inserted
from dsh_plugins.tools.editing.replacing import Edited
from dsh_plugins.tools.editor_patches import EditorPatches
from dsh_plugins.tools.files import Files

_LIST = "find . -mindepth 1 -maxdepth 2 -name '.*' -prune -o -print | cut -c3- | LC_ALL=C sort"
_NEEDS = {
    "view": (),
    "create": ("file_text",),
    "str_replace": ("old_str",),
    "insert": ("insert_line", "new_str"),
}


def _describe(arguments: Json) -> Action:
    kind: ToolKind = "read" if arguments.get("command") == "view" else "edit"
    action = guess_action(arguments, kind, "path")
    if arguments.get("command") != "str_replace":
        return action
    old, new = text_of(arguments, "old_str"), text_of(arguments, "new_str")
    return action._replace(old_text=old, new_text=new)


@plugin
class Editor:
    fs: Fs = inject()
    subprocess: Subprocess = inject()
    sandbox_policy: SandboxPolicy = inject()
    patches: bool = False
    """Also accept `apply_patch`, in a mode that lacks `edit` and `write`."""

    def apply(self, ctx: Context) -> None:
        if self.patches:
            ctx.plugin(EditorPatches)

    @tool(sandboxed=True, describe=_describe)
    async def str_replace_editor(
        self,
        call: ToolCall,
        command: Literal["view", "create", "str_replace", "insert"],
        path: str,
        file_text: str = "",
        old_str: str = "",
        new_str: str = "",
        insert_line: Annotated[int, "After this line; 0 is the start", {"minimum": 0}] = 0,
        view_range: Annotated[list[int] | None, "First and last line; -1 is the end"] = None,
    ) -> ToolResult:
        """View a file or folder, create a new file, or change one.
        old_str must match exactly once."""
        if missing := [name for name in _NEEDS[command] if name not in call.arguments]:
            raise ToolError(f"{command} needs {' and '.join(missing)}.", "INVALID_ARGS")
        files = Files(fs=self.fs, sandbox_policy=self.sandbox_policy)
        path, policy = await files.locate(call, path)
        info = await self.fs.stat(path, policy)
        result: ToolResult
        match command:
            case "view" if info and info.kind == "folder":
                result = await self._list(path, policy)
            case "view":
                result = await files.read(call, path, *_window(view_range))
            case "create" if info:
                raise ToolError(f"{path} exists. Change it with str_replace.", "FS_EXISTS")
            case "create":
                result = await files.write(call, path, file_text)
            case "str_replace":
                result = await files.edit(call, path, old_str, new_str)
            case "insert":
                transaction = files.transaction(call)
                draft = await transaction.change(
                    call, path, lambda data: Edited(inserted(data, insert_line, new_str))
                )
                result = (await transaction.commit())[draft]
        return result

    async def _list(self, folder: str, policy: Policy) -> ToolResult:
        command = Command(["sh", "-c", _LIST], folder)
        if not f"{folder}/".startswith(f"{policy.workspace}/"):
            policy = policy.for_browsing(folder)
        done = await processes.collect(
            self.subprocess, self.fs, command, policy, timeout=30, max_bytes=16_000
        )
        text = (done.stdout + done.stderr).rstrip()
        return ToolResult(f"{folder}, two levels deep, without hidden files:\n{text}", text)


def _window(view_range: list[int] | None) -> tuple[int, int]:
    """Convert a range to the offset and limit of `read`, where 0 means no limit."""
    match view_range or [1, -1]:
        case [first, -1] if first >= 1:
            return first, 0
        case [first, last] if 1 <= first <= last:
            return first, last - first + 1
    raise ToolError("view_range is [first, last], counted from 1.", "INVALID_ARGS")
