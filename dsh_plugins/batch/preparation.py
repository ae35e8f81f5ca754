"""Gets a task ready for its agent: the files, hidden tests, dependencies and `setup`."""

import os
from collections.abc import Mapping
from pathlib import Path

import trio

from dsh_hookspecs.agents import Choices
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.execution import Command, Completed, Policy, Subprocess
from dsh_plugins.batch.cluster.archives import PackedOrigin, unpack
from dsh_plugins.batch.copies import dependencies
from dsh_plugins.batch.copies.snapshots import Origin
from dsh_plugins.batch.tasks import Repository
from dsh_plugins.kit import Agent, Context
from dsh_plugins.kit.git import find_repository
from dsh_plugins.kit.plain_output import plain_text
from dsh_plugins.kit.redaction import redacted
from dsh_plugins.kit.user_git import UserGit

SETUP_SECONDS = 1800
_SHOWN_LINES = 15
Source = Origin | PackedOrigin | Repository
"""A snapshot on this machine, one that was sent from another, or a repository."""


async def as_origin(source: Source, top: Path, env: Mapping[str, str]) -> Origin:
    """Return a snapshot as it is, and unpack or fetch any other source into a new folder."""
    if isinstance(source, Origin):
        return source
    if isinstance(source, Repository):
        await _fetch(source, top, env)
        return await Origin.of(top)
    await trio.to_thread.run_sync(unpack, source.archive, top)
    return await Origin.of(top, source.subfolder)


async def _fetch(repository: Repository, folder: Path, env: Mapping[str, str]) -> None:
    """Fetch only that commit, so that no later one gives a solution away."""
    folder.mkdir()
    git, (url, ref) = UserGit(str(folder), env), repository
    await git.run("init", "--quiet")
    try:
        await git.run("fetch", "--quiet", "--depth=1", "--no-tags", "--", url, ref)
        await git.run("checkout", "--quiet", "--detach", "FETCH_HEAD")
    except DshError as error:
        advice = "The ref must be a branch, a tag or a commit's whole hash."
        raise DshError(f"git could not fetch {ref}: {error}\n{advice}", "GIT") from error
    (folder / ".git/FETCH_HEAD").unlink()  # it holds the URL


async def hide_tests(ctx: Context, source: Repository, ref: str) -> Choices:
    """Fetch the commit that holds a task's tests, where the agent cannot read it."""
    folder = Path(ctx.scratch.output, "tests")
    await _fetch(source._replace(ref=ref), folder, ctx.launch.env)
    hidden = [str(folder)]
    if os.path.isdir(source.url):  # it holds the solution, in its files and in its history
        hidden.append(source.url)
        if repository := find_repository(source.url):
            common = repository.common_folder.resolve()
            main = [common.parent] if common.name == ".git" else []
            hidden += map(os.path.realpath, [*repository, *main, *repository.linked_worktrees()])
    ctx.sandbox_policy.adjust(lambda _, own: own._replace(secrets=(*own.secrets, *hidden)))
    return Choices(protect_from=str(folder))


async def borrow_dependencies(ctx: Context, original: Path, copy: Path, *, link: bool) -> None:
    """Have the copy's commands use what is installed in the original, with the copy's own code.

    Without `link`, the copy is taken to hold its own folders of dependencies.
    """
    installed = await trio.to_thread.run_sync(dependencies.installed_in, original)
    if link:
        await trio.to_thread.run_sync(dependencies.link, installed, original, copy)
    env = await trio.to_thread.run_sync(
        dependencies.environment, installed, original, copy, ctx.launch.env
    )
    if not link:
        env.pop("UV_NO_SYNC", None)

    def adjust(agent: Agent, policy: Policy) -> Policy:
        readable = (*policy.readable, *map(str, installed))
        variables = (*map("=".join, env.items()), *policy.variables)
        return policy._replace(readable=readable, variables=variables)

    ctx.sandbox_policy.adjust(adjust)


async def set_up(ctx: Context, agent: Agent, command: str) -> None:
    """Run a task's `setup` in the agent's sandbox."""
    done = await run_script(ctx, agent, command, SETUP_SECONDS)
    if done.code or done.timed_out:
        how = f"timed out after {SETUP_SECONDS} s" if done.timed_out else f"exit code {done.code}"
        problem = f"the setup `{command}` failed ({how}).{last_lines(done.stdout)}"
        raise DshError(redacted(ctx, problem), "SETUP")


async def run_script(ctx: Context, agent: Agent, script: str, seconds: float) -> Completed:
    """Run a shell script in an agent's workspace and sandbox, with all its output in `stdout`."""
    policy = ctx.sandbox_policy.for_agent(agent)
    command = Command(["bash", "-c", f"exec 2>&1; {script}"], policy.workspace, {"NO_COLOR": "1"})
    return await ctx.require(Subprocess).run(command, policy, timeout=seconds)


def last_lines(output: str) -> str:
    """Quote the end of a command's output, to follow a message."""
    lines = plain_text(output).strip().splitlines()
    return "".join(f"\n  | {line}" for line in lines[-_SHOWN_LINES:])
