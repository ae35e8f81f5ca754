"""Tells the user and the agent how a new worktree differs from the checkout."""

from collections.abc import Sequence

from dsh_plugins.kit import Agent, Message
from dsh_plugins.kit.json import well_formed
from dsh_plugins.orchestration.worktrees.local_files import INCLUDE_FILE, Differences

_NAMED = 8


def introduce(agent: Agent, differences: Differences) -> None:
    copied, missing, uncommitted = map(_some, differences)
    facts = [
        copied and f"Copied from the checkout: {copied}.",
        uncommitted and f"Left out, because the changes are not committed: {uncommitted}.",
        missing and f"Not in the worktree: {missing}.",
    ]
    if not any(facts):
        return
    told = " ".join(filter(None, facts))
    for_user = f"the worktree starts from the last commit. {told}"
    for_agent = f"This workspace is a new git worktree of the user's checkout. {told}"
    if missing:
        for_user += " The agent is told to install what it needs."
        for_user += f" To have more files copied, list them in {INCLUDE_FILE}."
        for_agent += " If the task needs any of those, install or build them as the project does."
    agent.ctx.notice(for_user)
    agent.inject(Message.user(for_agent, "worktree"))


def _some(paths: Sequence[str]) -> str:
    """Name the first paths, and those near the top before those in folders."""
    first = sorted(paths, key=lambda path: path.rstrip("/").count("/"))[:_NAMED]
    rest = f" (+{len(paths) - _NAMED})" if len(paths) > _NAMED else ""
    names: str = well_formed(", ".join(first))
    return names + rest
