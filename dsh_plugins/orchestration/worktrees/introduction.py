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
    advice = (
        f" The agent is told to install what it needs, or list files to copy in {INCLUDE_FILE}."
    )
    agent.ctx.notice(f"the worktree starts from the last commit. {told}{advice if missing else ''}")
    advice = " Install or build what the task needs of those, as the project's own docs say."
    opening = "This workspace is a new git worktree of the user's checkout."
    agent.inject(Message.user(f"{opening} {told}{advice if missing else ''}", "worktree"))


def _some(paths: Sequence[str]) -> str:
    """Name the first paths, and those near the top before those in folders."""
    first = sorted(paths, key=lambda path: path.rstrip("/").count("/"))[:_NAMED]
    rest = f" (+{len(paths) - _NAMED})" if len(paths) > _NAMED else ""
    return well_formed(", ".join(first) + rest)
