"""`!COMMAND`: runs the user's own command, outside the sandbox."""

import math
from collections.abc import Callable

import trio

from dsh_hookspecs.execution import Command, Fs, SandboxPolicy, Subprocess
from dsh_plugins.kit import Agent, Message, processes

_MAX_OUTPUT_BYTES = 30_000


async def run_for_user(
    agent: Agent, line: str, on_output: Callable[[bytes], None], show: Callable[[str], None]
) -> None:
    """Run a line and show its output. The model gets that too, unless the line starts `!!`."""
    script, is_shared = line.lstrip("!").strip(), not line.startswith("!!")
    policy = agent.ctx.require(SandboxPolicy).for_agent(agent)
    mask: Callable[[str], str] = str
    if is_shared and not (policy.reveals_secrets or policy.mode == "danger-full-access"):
        from dsh_plugins.apps.terminal.shell_secrets import OutputMask

        mask = (await trio.to_thread.run_sync(OutputMask, agent.cwd, abandon_on_cancel=True)).apply
    policy = policy._replace(mode="danger-full-access")
    command = Command(["bash", "-c", script], agent.cwd, {"PAGER": "cat", "GIT_PAGER": "cat"})
    subprocess, unfinished, ending = agent.ctx.require(Subprocess), b"", "[stopped]"

    def masked(data: bytes) -> bytes:
        return mask(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    async def keep(chunk: bytes) -> None:
        """Mask whole lines as they come, since the model can also read a long output's file."""
        nonlocal unfinished
        on_output(chunk)
        data = unfinished + chunk
        end = data.rfind(b"\n") + 1 or (len(data) if len(data) > _MAX_OUTPUT_BYTES else 0)
        unfinished = data[end:]
        await capture.add(masked(data[:end]))

    async with processes.Capture(agent.ctx.require(Fs), _MAX_OUTPUT_BYTES) as capture:
        try:
            exit = await processes.run(subprocess, command, policy, keep, keep, math.inf)
            ending = f"[exit code: {exit.code}]" if exit.code else ""
        finally:  # after Esc too, the user wants to read what it has printed
            with trio.CancelScope(shield=True):
                await capture.add(masked(unfinished))
            output = "\n".join(filter(None, [capture.text().strip("\n"), ending]))
            show(output)
    if is_shared and agent.ctx.loaded:  # the user may have left the session meanwhile
        agent.inject(Message.user(f"The user ran `{mask(script)}`:\n{output}", "shell"))
