"""`!COMMAND`: runs the user's own command, outside the sandbox."""

import math
from collections.abc import Callable

from dsh_hookspecs.execution import Command, Fs, SandboxPolicy, Subprocess
from dsh_plugins.kit import Agent, Message, processes

_MAX_OUTPUT_BYTES = 30_000


async def run_for_user(agent: Agent, line: str, on_output: Callable[[bytes], None]) -> str:
    """Run a line and return its output. The model gets that too, unless the line starts `!!`."""
    script = line.lstrip("!").strip()
    policy = agent.ctx.require(SandboxPolicy).for_agent(agent)._replace(mode="danger-full-access")
    command = Command(["bash", "-c", script], agent.cwd, {"PAGER": "cat", "GIT_PAGER": "cat"})
    fs = agent.ctx.require(Fs)
    async with processes.Capture(fs, _MAX_OUTPUT_BYTES, on_output=on_output) as capture:
        subprocess, keep = agent.ctx.require(Subprocess), capture.add
        exit = await processes.run(subprocess, command, policy, keep, keep, math.inf)
    output = capture.text().strip("\n")
    if exit.code:
        output = f"{output}\n[exit code: {exit.code}]".lstrip("\n")
    if not line.startswith("!!"):
        agent.inject(Message.user(f"The user ran `{script}`:\n{output}", "shell"))
    return output
