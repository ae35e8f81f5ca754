"""Runs a shell command that has `apply_patch` among other commands.

A command that is nothing but a patch is usually normalized into a call of the tool instead.
"""

import os

from dsh_hookspecs import Next
from dsh_hookspecs.tools import Tools
from dsh_plugins.kit import ToolCall, ToolResult
from dsh_plugins.kit.typed_patches import as_tool_arguments, keeps_state, typed_patch

_NOT_FOUND = "apply_patch: command not found"
_HINT = "[apply_patch works only after plain commands, with its patch in a here-document]"
_NOT_RUN = "[the rest of the command was not run]"


async def run_command(call: ToolCall, run_shell: Next[ToolResult]) -> ToolResult:
    """Apply each patch as a call of its own, and give the commands around it to the shell."""
    tools, command = call.agent.ctx.require(Tools), call.arguments["command"]
    available, texts = tools.available(call.agent), list[str]()
    can_patch, is_lasting = "apply_patch" in available, keeps_state(available[call.name])
    foreground = {k: v for k, v in call.arguments.items() if k != "run_in_background"}

    async def run_and_wait(line: str) -> ToolResult:
        return await run_shell(call=call._replace(arguments={**foreground, "command": line}))

    while can_patch and (typed := typed_patch(command)):
        if typed.before and (typed.has_effects or is_lasting):
            result = await run_and_wait(typed.before)
            texts.append(result.text)
            if result.error or (result.meta or {}).get("exitCode"):
                return result._replace(text=_joined([*texts, "[the patch was not applied]"]))
        if is_lasting:  # only the shell knows where earlier calls have left it
            where = await run_and_wait("builtin pwd")
            if where.error or not (folder := where.value["stdout"].removesuffix("\n")):
                return where
            typed = typed._replace(folder=folder.rpartition("\n")[2], setup="")
        arguments = as_tool_arguments(typed, call.arguments)
        id = f"{call.id}:{os.urandom(4).hex()}"
        result = await tools.execute(ToolCall(id, "apply_patch", arguments, call.agent))
        texts.append(result.text)
        if result.error or not typed.rest:
            return result._replace(text=_joined([*texts, _NOT_RUN if typed.rest else ""]))
        command = typed.setup + typed.rest
    result = await run_shell(call=call._replace(arguments={**call.arguments, "command": command}))
    texts.append(result.text)
    if _NOT_FOUND in result.text:
        texts.append(_HINT if can_patch else "[use your own tools to edit files]")
    return result._replace(text=_joined(texts))


def _joined(texts: list[str]) -> str:
    return "\n".join(filter(None, texts))
