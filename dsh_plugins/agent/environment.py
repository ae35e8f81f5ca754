"""Tells the model where it is: the date, the system, the repository, and who can approve."""

import os
import time
from contextlib import suppress

import trio

from dsh_hookspecs.errors import DshError
from dsh_hookspecs.execution import Command, Fs, Policy, SandboxPolicy, Subprocess
from dsh_plugins.kit import Agent, Context, ToolCall
from dsh_plugins.kit.lineage import ancestry
from dsh_plugins.kit.repositories import git_entry

_STATUS = ["git", "--no-optional-locks", "-c", "core.quotePath=false", "status", "--short"]
_STATUS_SECONDS = 60
_MAX_CHANGES = 15
_MAX_LINE_CHARS = 100
_LARGE_INDEX_BYTES = 300_000
"""About 3,000 files. The first request does not wait for the status of a larger repository."""
_WAIT_SECONDS = 0.25
"""How long it waits for git in a smaller one, where a few milliseconds are usual."""
_MAX_SANDBOX_SECONDS = 1


class Environment:
    """The facts for one agent. Those of the repository are read once in a turn at most."""

    def __init__(self, ctx: Context, agent: Agent) -> None:
        self._ctx, self._agent = ctx, agent
        self._turn: int | None = None
        self._system = self._branch = self._changes = ""
        self._has_asked_git = False
        self._waiting = trio.CancelScope()

    async def facts(self) -> dict[str, str]:
        if self._turn != self._agent.session.turn:
            self._turn = self._agent.session.turn
            with suppress(DshError):
                await self._look_at_repository()
        overview = [f"Date: {time.strftime('%Y-%m-%d (%A)')}", self._system, self._branch]
        overview.append(_approval(self._agent))
        return {"overview": "\n".join(filter(None, overview)), "changes": self._changes}

    async def _look_at_repository(self) -> None:
        ctx = self._agent.ctx
        fs, policies = ctx.get(Fs), ctx.get(SandboxPolicy)
        if not (fs and policies):
            return
        policy = policies.for_agent(self._agent)
        if policy.workspace == self._agent.session.info.cwd:  # or else the tools run elsewhere
            system = os.uname()
            self._system = f"System: {system.sysname.replace('Darwin', 'macOS')} {system.machine}"
        if (entry := await git_entry(fs, policy.workspace, policy)) is None:
            self._branch = "Git: not a repository"
            return
        folder = entry.path
        if entry.kind == "file":
            named = (await _first_line(fs, folder, policy)).removeprefix("gitdir:").strip()
            folder = await fs.resolve(named, folder.rpartition("/")[0])
        head = await _first_line(fs, f"{folder}/HEAD", policy)
        branch = head.removeprefix("ref: refs/heads/")[:_MAX_LINE_CHARS]
        self._branch = f"Git branch: {branch}" if head[:4] == "ref:" else "Git: detached HEAD"
        # A subagent would take its parent's changes for the user's.
        if not self._has_asked_git and not self._agent.options.parent:
            self._has_asked_git = True
            index = await fs.stat(f"{folder}/index", policy)
            self._ctx.spawn(self._ask_git, policy)
            if index is None or index.size <= _LARGE_INDEX_BYTES:
                with self._waiting:
                    await trio.sleep(_MAX_SANDBOX_SECONDS)

    async def _ask_git(self, policy: Policy) -> None:
        """Run `git status` in the sandbox, since a repository's config can name programs."""
        output, in_time = bytearray(), trio.CancelScope()

        def give_up(call: ToolCall) -> None:
            """Stop git, whose answer could now list the agent's own changes as the user's."""
            tool = call.agent.ctx.tools.available(call.agent).get(call.name)
            if tool and not tool.read_only:
                in_time.cancel()

        stop_listening = self._agent.ctx.on("tools/guard", give_up)
        try:
            if (subprocess := self._agent.ctx.get(Subprocess)) is None:
                return
            with suppress(DshError, OSError), trio.move_on_after(_STATUS_SECONDS):
                command = Command([*_STATUS, "--no-branch", "--", "."], policy.workspace)
                async with subprocess.spawn(command, policy) as git:
                    self._waiting.deadline = trio.current_time() + _WAIT_SECONDS
                    with in_time:
                        while chunk := await git.stdout.receive_some():
                            output += chunk
                        if await git.wait() == 0:
                            self._changes = _changes(output.decode(errors="replace").splitlines())
        finally:
            stop_listening()
            self._waiting.cancel()


async def _first_line(fs: Fs, path: str, policy: Policy) -> str:
    async with fs.open(path, policy) as file:
        return (await file.read(4096)).decode(errors="replace").partition("\n")[0].strip()


def _changes(lines: list[str]) -> str:
    if not lines:
        return "Git had no uncommitted changes when this run began."
    shown = [line[:_MAX_LINE_CHARS] for line in lines[:_MAX_CHANGES]]
    rest = [f"and {len(lines) - len(shown):,} more"] if len(lines) > len(shown) else []
    return "\n".join(["Uncommitted changes when this run began:", *shown, *rest])


def _approval(agent: Agent) -> str:
    ctx = ancestry(agent)[-1].ctx
    if not ctx.has_listeners("approval_request"):
        return "Nobody can approve calls or answer questions in this run."
    if ctx.has_listeners("user_questions"):
        return "The user is there to approve calls that need it."
    return "A call that needs approval goes to the user's program or hooks, which may refuse it."
