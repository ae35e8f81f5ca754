"""Finds the git repository around a folder, on the machine where the tools run."""

import posixpath
from contextlib import suppress

from dsh_hookspecs.errors import ToolError
from dsh_hookspecs.execution import FileInfo, Fs, Policy

SUBAGENT_WORKTREES = ".dsh-worktrees"
"""The folder of a workspace that holds the git worktrees of its subagents."""


async def git_entry(fs: Fs, folder: str, policy: Policy) -> FileInfo | None:
    """Return the `.git` of a folder or the nearest one above it. In a worktree that is a file."""
    with suppress(ToolError):  # a folder that is closed ends the search
        while folder != "/":
            if entry := await fs.stat(f"{folder}/.git", policy):
                return entry
            folder = posixpath.dirname(folder)
    return None
