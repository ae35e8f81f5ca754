"""Saves what a run did to its copy of the workspace, which is then deleted."""

import contextlib
import os
import stat
from collections.abc import Sequence

from dsh_core.secrets import is_env_file
from dsh_hookspecs.session_query import Checkpoints, FileChange
from dsh_plugins.kit import Agent, Context, ToolError
from dsh_plugins.kit.redaction import redacted

MAX_FILE_BYTES = 64 * 1024 * 1024
_SPOILED = ("\ufffd", "[redacted]")
"""These stand for bytes that a diff has lost. To apply it would damage the file."""


async def saved_changes(ctx: Context, agent: Agent, changed: Sequence[str]) -> dict[str, bytes]:
    """`changes.diff`, and below `files/` each file that a diff cannot show."""
    checkpoints, policy = ctx.get(Checkpoints), ctx.sandbox_policy.for_agent(agent)
    changes = await checkpoints.changes(agent.id) if checkpoints and changed else ()
    diffs = {
        change.path: _header(change, policy.workspace) + change.diff
        for change in changes
        if _can_be_applied(change._replace(diff=redacted(ctx, change.diff)))
    }
    files = {"changes.diff": "".join(diffs.values()).encode()} if diffs else {}
    for path in changed:
        if path in diffs or os.path.isabs(path) or is_env_file(path):
            continue
        with contextlib.suppress(ToolError):  # it was deleted, or is no regular file
            async with ctx.fs.open(f"{policy.workspace}/{path}", policy) as file:
                if file.info.size <= MAX_FILE_BYTES:
                    text = (await file.read(file.info.size)).decode("latin-1")  # every byte stays
                    files[f"files/{path}"] = redacted(ctx, text).encode("latin-1")
    return files


def _can_be_applied(change: FileChange) -> bool:
    is_whole = bool(change.diff) and not any(mark in change.diff for mark in _SPOILED)
    return is_whole and change.path.isprintable() and not is_env_file(change.path)


def _header(change: FileChange, workspace: str) -> str:
    """Without git's own header, a new script or link would come out as a plain file."""
    if change.kind != "added":
        return ""
    try:
        mode = os.lstat(f"{workspace}/{change.path}").st_mode
    except OSError:
        return ""
    kind = "120000" if stat.S_ISLNK(mode) else "100755" if mode & stat.S_IXUSR else "100644"
    return f"diff --git a/{change.path} b/{change.path}\nnew file mode {kind}\n"
