"""`apply_patch` for a mode whose only file tool is `str_replace_editor`.

No request offers it. It is there for models that type it in the shell or call it from habit.
"""

from collections.abc import Sequence

from dsh_hookspecs import Json, Next
from dsh_hookspecs.execution import Fs, SandboxPolicy
from dsh_hookspecs.models import ToolSchema
from dsh_plugins.kit import Agent, ToolCall, ToolResult, hookimpl, inject, plugin, tool
from dsh_plugins.tools import other_forms
from dsh_plugins.tools.files import Files, describe_patch, recover_from_crash, split_patch


def _split(arguments: Json) -> list[tuple[str, Json]]:
    """Present a patch to rules, guards and hooks as calls of `str_replace_editor`."""
    parts: list[tuple[str, Json]] = []
    for name, part in split_patch(arguments):
        if name == "write":
            change = {"command": "create", "file_text": part["content"]}
        else:
            old, new = part["old_string"], part["new_string"]
            change = {"command": "str_replace", "old_str": old, "new_str": new}
        parts.append(("str_replace_editor", {"path": part["file_path"], **change}))
    return parts


@plugin
class EditorPatches:
    fs: Fs = inject()
    sandbox_policy: SandboxPolicy = inject()

    @tool(sandboxed=True, describe=describe_patch, normalize=other_forms.patch, split=_split)
    async def apply_patch(self, call: ToolCall, patch: str, workdir: str = "") -> ToolResult:
        """Change files, all or none, with a patch in the format of Codex."""
        files = Files(fs=self.fs, sandbox_policy=self.sandbox_policy)
        result: ToolResult = await files.apply_patch(call, patch, workdir)
        return result

    @hookimpl
    async def agent_session_start(self, agent: Agent) -> None:
        await recover_from_crash(agent, self.fs, self.sandbox_policy)

    @hookimpl
    async def tools_offer(self, call_next: Next[Sequence[ToolSchema]]) -> Sequence[ToolSchema]:
        return [schema for schema in await call_next() if schema.name != self.apply_patch.name]
