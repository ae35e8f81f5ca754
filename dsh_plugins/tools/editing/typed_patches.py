"""Runs a shell command that has `apply_patch` among other commands.

A command that is nothing but a patch is usually normalized into a call of the tool instead.
"""

import os

from dsh_hookspecs import Next
from dsh_hookspecs.tools import Tools
from dsh_plugins.kit import ToolCall, ToolError, ToolResult
from dsh_plugins.kit.typed_patches import (
    as_tool_arguments,
    has_misplaced_patch,
    keeps_state,
    typed_patch,
)

_INSTEAD = (
    "Call the apply_patch tool with the patch written out in `patch`, for all files at once."
    " Then run any other commands in a call of their own."
)
_NOT_RUN = "[the rest of the command was not run]"


async def run_command(call: ToolCall, run_shell: Next[ToolResult]) -> ToolResult:
    """Apply each patch as a call of its own, and give the commands around it to the shell."""
    tools, command = call.agent.ctx.require(Tools), call.arguments["command"]
    available, texts = tools.available(call.agent), list[str]()
    can_patch, is_lasting = "apply_patch" in available, keeps_state(available[call.name])
    foreground = {k: v for k, v in call.arguments.items() if k != "run_in_background"}

    async def run_and_wait(line: str) -> ToolResult:
        return await run_shell(call=call._replace(arguments={**foreground, "command": line}))

    if can_patch and has_misplaced_patch(command):
        raise ToolError(
            "nothing was run. apply_patch is not a program, so it cannot be in a script, loop or"
            f" condition, read a file, or follow a pipe, a redirection or `$`. {_INSTEAD}",
            "INVALID_ARGS",
        )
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
    return result._replace(text=_joined([*texts, result.text]))


def with_advice(call: ToolCall, result: ToolResult) -> ToolResult:
    """Tell the model what to do, after a script has failed to find `apply_patch`."""
    can_patch = "apply_patch" in call.agent.ctx.require(Tools).available(call.agent)
    note = "apply_patch is not a program, so that patch was not applied. Other commands did run."
    advice = _INSTEAD if can_patch else "Use your own tools to edit files."
    return result._replace(text=f"{result.text}\n[{note} {advice}]")


def _joined(texts: list[str]) -> str:
    return "\n".join(filter(None, texts))
