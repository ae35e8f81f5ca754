"""What the user is shown of a call that waits for approval. Nothing is left out."""

import contextlib
import json
import shlex

from dsh_hookspecs.approval import DetailKind
from dsh_hookspecs.execution import Fs, SandboxPolicy
from dsh_plugins.governance.rules import family_of
from dsh_plugins.kit import ToolCall, ToolError
from dsh_plugins.kit.diffs import hunks

_MAX_COMPARED_BYTES = 200_000


async def detail_of(call: ToolCall) -> tuple[DetailKind, str]:
    arguments, fs = call.arguments, call.agent.ctx.get(Fs)
    if family_of(call) == "bash" and (command := arguments.get("command") or arguments.get("text")):
        if workdir := arguments.get("workdir"):
            command = f"cd {shlex.quote(await fs.resolve(workdir, call.agent.cwd))}\n{command}"
        return "command", command
    if call.name in ("write", "edit") and "file_path" in arguments:
        return "diff", await _diff(call, fs)
    if family_of(call) in ("read", "edit"):  # a link's name says nothing of where it leads
        given = {name: arguments[name] for name in ("file_path", "path") if arguments.get(name)}
        real = {name: await fs.resolve(path, call.agent.cwd) for name, path in given.items()}
        arguments = {**arguments, **real}
    return "arguments", json.dumps(arguments, indent=2, ensure_ascii=False)


async def _diff(call: ToolCall, fs: Fs) -> str:
    arguments = call.arguments
    path = await fs.resolve(arguments["file_path"], call.agent.cwd)
    before, remark = await _content(call, fs, path), ""
    if call.name == "write":
        after = arguments["content"]
        remark = "replaces all that the file holds" if before is None else ""
    elif before and arguments["old_string"] in before:
        after = before.replace(arguments["old_string"], arguments["new_string"])
    else:
        before, after = arguments["old_string"], arguments["new_string"]
        remark = "wherever it is" if arguments.get("replace_all") else "part of the file"
    old, new = (text.removesuffix("\n").split("\n") if text else [] for text in (before, after))
    heading = f"+++ {path}\t{remark}" if remark else f"+++ {path}"
    return "\n".join([f"--- {path}", heading, *hunks(old, new)])


async def _content(call: ToolCall, fs: Fs, path: str) -> str | None:
    """Read with the agent's present rights, so that asking puts no secret into the log."""
    policy = call.agent.ctx.require(SandboxPolicy).for_agent(call.agent)
    with contextlib.suppress(ToolError):
        if (info := await fs.stat(path, policy)) is None:
            return ""
        if info.size <= _MAX_COMPARED_BYTES:
            async with fs.open(path, policy) as file:
                return (await file.read(_MAX_COMPARED_BYTES)).decode(errors="replace")
    return None
