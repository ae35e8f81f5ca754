"""Runs a shell command in which `apply_patch` is followed by other commands.

A command that is nothing but a patch never gets here: it is normalized into a call of the tool.
"""

import os

from dsh_hookspecs import Next
from dsh_hookspecs.tools import Tools
from dsh_plugins.kit import ToolCall, ToolResult
from dsh_plugins.kit.patches import as_tool_arguments, typed_patch

_NOT_FOUND = "apply_patch: command not found"
_HINT = "[apply_patch works only at the start of a command, with its patch in a here-document]"


async def run_command(call: ToolCall, run_shell: Next[ToolResult]) -> ToolResult:
    """Apply the patches at the start of a command, each as a call of its own, and run the rest."""
    tools, command = call.agent.ctx.require(Tools), call.arguments["command"]
    can_patch, texts = "apply_patch" in tools.available(call.agent), list[str]()
    while can_patch and (typed := typed_patch(command)):
        arguments, command = as_tool_arguments(typed, call.arguments), typed.rest
        id = f"{call.id}:{os.urandom(4).hex()}"
        result = await tools.execute(ToolCall(id, "apply_patch", arguments, call.agent))
        texts.append(result.text)
        if result.error:
            texts += ["[the rest of the command was not run]"] * bool(command)
            return result._replace(text="\n".join(texts))
    if not command:
        return ToolResult("\n".join(texts))
    result = await run_shell(call=call._replace(arguments={**call.arguments, "command": command}))
    texts.append(result.text)
    if _NOT_FOUND in result.text:
        texts.append(_HINT if can_patch else "[use your own tools to edit files]")
    return result._replace(text="\n".join(filter(None, texts)))
