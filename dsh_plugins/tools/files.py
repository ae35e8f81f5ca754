"""The `read`, `read_image`, `write`, `edit` and `apply_patch` tools."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Annotated

from dsh_hookspecs import Json, Next
from dsh_hookspecs.execution import Fs, Policy, SandboxPolicy
from dsh_hookspecs.models import Models, ToolSchema
from dsh_hookspecs.tools import Action, Tools
from dsh_plugins.kit import Agent, ToolCall, ToolError, ToolResult, hookimpl, inject, plugin, tool
from dsh_plugins.kit.calls import guess_action, text_of
from dsh_plugins.tools import WiderMode, other_forms
from dsh_plugins.tools.editing import JOURNAL_FOLDER

if TYPE_CHECKING:
    from dsh_plugins.kit.patches import FilePatch
    from dsh_plugins.tools.editing.transaction import Transaction

Change = Annotated[ToolResult, "{path, created, diff}"]
_IMAGES = (".png", ".jpg", ".jpeg", ".webp", ".gif")
_ACCESS = ("sandbox_permissions", "justification")
_NOT_FOUND = r"(?m)apply_patch: (command )?not found$"
_TEXT = {"type": "string"}
_EDIT = {
    "type": "object",
    "properties": {"old_string": _TEXT, "new_string": _TEXT, "replace_all": {"type": "boolean"}},
    "required": ["old_string", "new_string"],
}


def _describe_write(arguments: Json) -> Action:
    return guess_action(arguments, "edit")._replace(new_text=text_of(arguments, "content"))


def _describe_edit(arguments: Json) -> Action:
    action = guess_action(arguments, "edit")
    if not isinstance(edits := arguments.get("edits"), list) or not edits:
        old, new = text_of(arguments, "old_string"), text_of(arguments, "new_string")
        return action._replace(old_text=old, new_text=new)
    lines = []
    for edit in (edit for edit in edits if isinstance(edit, dict)):
        lines.append("@@ wherever it is" if edit.get("replace_all") else "@@")
        for sign, name in (("-", "old_string"), ("+", "new_string")):
            lines += [sign + line for line in text_of(edit, name).split("\n")]
    return action._replace(code="\n".join(lines), language="diff")


def _split_edit(arguments: Json) -> list[tuple[str, Json]]:
    if not (edits := arguments.get("edits")):
        if missing := [name for name in ("old_string", "new_string") if name not in arguments]:
            raise ToolError(f"edit needs {' and '.join(missing)}, or edits.", "INVALID_ARGS")
        return []
    shared = {key: value for key, value in arguments.items() if key != "edits"}
    if any(edit.keys() - _EDIT["properties"] for edit in edits):
        problem = "each of the edits takes only old_string, new_string and replace_all."
        raise ToolError(f"{problem} Another file needs a call of its own.", "INVALID_ARGS")
    return [("edit", shared | edit) for edit in edits]


def _files_of(arguments: Json) -> list[FilePatch]:
    from dsh_plugins.kit.patches import parse

    return parse(text_of(arguments, "patch"), text_of(arguments, "workdir"))


def describe_patch(arguments: Json) -> Action:
    paths: tuple[str, ...] = ()
    with suppress(ToolError):  # such a patch is refused before anything judges it
        files = _files_of(arguments)
        paths = tuple(dict.fromkeys(p for file in files for p in (file.path, file.move_to) if p))
    patch = text_of(arguments, "patch")
    return Action("edit", ", ".join(paths), paths, code=patch, language="diff")


def split_patch(arguments: Json) -> list[tuple[str, Json]]:
    from dsh_plugins.tools.editing.patching import parts_of

    access = {name: arguments[name] for name in _ACCESS if name in arguments}
    return [(name, part | access) for file in _files_of(arguments) for name, part in parts_of(file)]


@plugin
class Files:
    fs: Fs = inject()
    sandbox_policy: SandboxPolicy = inject()
    patch_models: Sequence[str] = ("*codex*", "*gpt-[5-9]*", "*gpt-4.1*", "*gpt-oss*", "*/o[34]*")
    """Patterns of the models that are offered `apply_patch`. It works for the others too."""

    @tool(concurrent=True, read_only=True, kind="read", normalize=other_forms.read)
    async def read(
        self,
        call: ToolCall,
        file_path: str,
        offset: Annotated[int, "First line, from 1"] = 1,
        limit: int = 2000,
    ) -> Annotated[ToolResult, "{path, content, offset, lines, more}"]:
        """Read up to 2000 numbered lines of a file. Also shows a folder, image, PDF or notebook."""
        from dsh_plugins.tools.reading import read

        path, policy = await self.locate(call, file_path)
        tools = call.agent.ctx.require(Tools)
        may_see = path.lower().endswith(_IMAGES) and "read_image" in tools.available(call.agent)
        if may_see and await self.fs.stat(path, policy):
            image: ToolResult = await self.read_image(call, file_path)
            return image
        return await read(call, self.fs, path, policy, offset, limit)

    @tool(concurrent=True, read_only=True, kind="read", on_demand=True)
    async def read_image(self, call: ToolCall, file_path: str) -> ToolResult:
        """Look at a PNG, JPEG, WebP or GIF file."""
        from dsh_plugins.kit import images
        from dsh_plugins.tools.text_files import read_whole

        images.require_sight(call.agent)
        path, policy = await self.locate(call, file_path)
        async with self.fs.open(path, policy) as file:
            data = await read_whole(file, "Scale it down first.")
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
        transaction = self.transaction(call)
        draft = await transaction.write(call, file_path, content)
        return (await transaction.commit())[draft]

    @tool(describe=_describe_edit, normalize=other_forms.edit, split=_split_edit)
    async def edit(
        self,
        call: ToolCall,
        file_path: str,
        old_string: str = "",
        new_string: str = "",
        replace_all: bool = False,
        edits: Annotated[list[Json] | None, {"items": _EDIT, "maxItems": 1000}] = None,
        sandbox_permissions: WiderMode = None,
        justification: str = "",
    ) -> Change:
        """Replace text that matches once in a file, or replace_all. For several changes give
        `edits`: they apply in order, all or none."""
        transaction = self.transaction(call)
        single = {"old_string": old_string, "new_string": new_string}
        for number, given in enumerate(edits or [single], 1):
            old, new = given["old_string"], given["new_string"]
            part = call._replace(arguments={"file_path": file_path, **given}) if edits else call
            try:
                everywhere = given.get("replace_all", replace_all)
                draft = await transaction.edit(part, file_path, old, new, everywhere)
            except ToolError as error:
                if not edits:
                    raise
                problem = f"nothing was changed. Edit {number} of {len(edits)}: {error}"
                raise ToolError(problem, error.code) from None
        return (await transaction.commit())[draft]

    @tool(describe=describe_patch, normalize=other_forms.patch, split=split_patch)
    async def apply_patch(
        self,
        call: ToolCall,
        patch: str,
        workdir: str = "",
        sandbox_permissions: WiderMode = None,
        justification: str = "",
    ) -> Annotated[ToolResult, "list[{path, created, diff}]"]:
        """Change files, all or none. Between the lines `*** Begin Patch` and `*** End Patch`, put
        `*** Add File: PATH` with + lines, `*** Delete File: PATH`, or `*** Update File: PATH` with
        an optional `*** Move to: PATH` and hunks: `@@`, then context, - and + lines."""
        from dsh_plugins.tools.editing.patching import apply

        files = _files_of({"patch": patch, "workdir": workdir})
        return await apply(call, files, self.fs, self.sandbox_policy.for_call(call))

    @hookimpl
    async def agent_session_start(self, agent: Agent) -> None:
        await recover_from_crash(agent, self.fs, self.sandbox_policy)

    @hookimpl
    async def tools_offer(
        self, agent: Agent, call_next: Next[Sequence[ToolSchema]]
    ) -> Sequence[ToolSchema]:
        """Offer `apply_patch` only to models that were trained on it, and that may edit."""
        schemas, models = await call_next(), agent.ctx.get(Models)
        model = models.current(agent).name.lower() if models else ""
        knows_it = any(fnmatchcase(model, pattern.lower()) for pattern in self.patch_models)
        if knows_it and any(schema.name == self.edit.name for schema in schemas):
            return schemas
        ours = self.apply_patch
        return [s for s in schemas if (s.name, s.description) != (ours.name, ours.description)]

    @hookimpl
    async def tools_execute(self, call: ToolCall, call_next: Next[ToolResult]) -> ToolResult | None:
        """Apply a patch that is typed in the shell, and add a diff to another plugin's edit."""
        if call.name == "bash":
            return await _run_with_patches(call, call_next)
        if call.name in (self.write.name, self.edit.name, self.apply_patch.name):
            return None
        action = call.agent.ctx.require(Tools).describe(call.name, call.arguments, call.agent)
        if action.kind != "edit":
            return None
        from dsh_plugins.tools.diffs import with_diff

        return await with_diff(self.fs, self.sandbox_policy.for_call(call), call, action, call_next)

    async def locate(self, call: ToolCall, file_path: str) -> tuple[str, Policy]:
        return await self.fs.resolve(file_path, call.agent.cwd), self.sandbox_policy.for_call(call)

    def transaction(self, call: ToolCall) -> Transaction:
        from dsh_plugins.tools.editing.transaction import Transaction

        return Transaction(call, self.fs, self.sandbox_policy.for_call(call))


async def _run_with_patches(call: ToolCall, run_shell: Next[ToolResult]) -> ToolResult:
    if "apply_patch" in text_of(call.arguments, "command"):
        from dsh_plugins.tools.editing.typed_patches import run_command

        result = await run_command(call, run_shell)
    else:
        result = await run_shell()
    if "apply_patch: " in result.text and re.search(_NOT_FOUND, result.text):
        from dsh_plugins.tools.editing.typed_patches import with_advice

        return with_advice(call, result)
    return result


async def recover_from_crash(agent: Agent, fs: Fs, policies: SandboxPolicy) -> None:
    """Take back a patch that a crash has left half applied in the agent's workspace."""
    folder = agent.ctx.launch.home / JOURNAL_FOLDER
    has_records = os.path.isdir(folder) and os.listdir(folder)
    if has_records and (policy := policies.for_agent(agent)).mode != "read-only":
        from dsh_plugins.tools.editing.journal import recover

        await recover(folder, agent, fs, policy)
