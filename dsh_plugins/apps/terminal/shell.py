"""`!COMMAND`: the user's own command, and so not confined."""

import math

from dsh_hookspecs.execution import Command, Fs, SandboxPolicy, Subprocess
from dsh_plugins.kit import Agent, Message, processes

_MAX_OUTPUT_BYTES = 30_000


async def run_for_user(agent: Agent, line: str) -> str:
    """Returns the output. Unless the line starts with `!!`, the model gets it too."""
    script = line.lstrip("!").strip()
    policy = agent.ctx.require(SandboxPolicy).for_agent(agent)._replace(mode="danger-full-access")
    command = Command(["bash", "-c", script], agent.cwd, {"PAGER": "cat", "GIT_PAGER": "cat"})
    async with processes.Capture(agent.ctx.get(Fs), _MAX_OUTPUT_BYTES) as capture:
        subprocess, keep = agent.ctx.get(Subprocess), capture.add
        exit = await processes.run(subprocess, command, policy, keep, keep, math.inf)
    output = capture.text().strip("\n")
    if exit.code:
        output = f"{output}\n[exit code: {exit.code}]".lstrip("\n")
    if not line.startswith("!!"):
        agent.inject(Message.user(f"The user ran `{script}`:\n{output}", "shell"))
    return output
