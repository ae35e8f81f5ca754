"""What the user is shown of a call that waits for approval. Nothing is left out."""

import json
import shlex

from dsh_hookspecs.approval import DetailKind
from dsh_hookspecs.execution import Fs, SandboxPolicy
from dsh_hookspecs.tools import Tools
from dsh_plugins.governance.rules import family_of
from dsh_plugins.kit import ToolCall
from dsh_plugins.kit.diffs import comparable_content, hunks

_COMMAND_OPTIONS = {"description", "timeout_ms", "workdir", "run_in_background", "session_id"}
_COMMAND_OPTIONS |= {"submit", "sandbox_permissions", "sandbox_path", "justification"}
"""Arguments that need no place of their own beside a command."""


async def detail_of(call: ToolCall) -> tuple[DetailKind, str]:
    """Show a call as a command or a diff if that says it all, and else as its arguments."""
    arguments, ctx = call.arguments, call.agent.ctx
    action = ctx.require(Tools).describe(call.name, arguments, call.agent)

    async def real(path: str) -> str:  # a link's name says nothing of where it leads
        return await ctx.require(Fs).resolve(path, call.agent.cwd)

    others = [value for name, value in arguments.items() if name not in _COMMAND_OPTIONS]
    if others == [command := action.command]:
        if workdir := arguments.get("workdir"):
            command = f"cd {shlex.quote(await real(workdir))}\n{command}"
        return "command", command
    if action.kind == "edit" and action.language == "diff":
        files = [f"+++ {await real(path)}" for path in action.paths]
        return "diff", "\n".join([*files, action.code])
    if action.new_text is not None and len(action.paths) == 1:
        path = await real(action.paths[0])
        return "diff", await _diff(call, path, action.old_text, action.new_text)
    if family_of(call.name, action) in ("read", "edit"):
        arguments = {k: await real(v) if v in action.paths else v for k, v in arguments.items()}
    return "arguments", json.dumps(arguments, indent=2, ensure_ascii=False)


async def _diff(call: ToolCall, path: str, old_text: str | None, after: str) -> str:
    # With the agent's present rights, so that asking puts no secret into the log.
    ctx, remark = call.agent.ctx, ""
    policy = ctx.require(SandboxPolicy).for_agent(call.agent)
    content = await comparable_content(ctx.require(Fs), path, policy)
    before = content.decode(errors="replace") if content else ""
    if old_text is None:
        remark = "replaces all that the file holds" if content is None else ""
    elif old_text and old_text in before:
        after = before.replace(old_text, after)
    else:
        before = old_text
        remark = "wherever it is" if call.arguments.get("replace_all") else "part of the file"
    old, new = (text.removesuffix("\n").split("\n") if text else [] for text in (before, after))
    heading = f"+++ {path}\t{remark}" if remark else f"+++ {path}"
    return "\n".join([f"--- {path}", heading, *hunks(old, new)])
