"""The edits to files that git ignores. Checkpoints keep no copy of those, but the log has them."""

import os
from collections import defaultdict
from collections.abc import Container

from dsh_core.secrets import is_secret_file
from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.items import CallItem, Change
from dsh_plugins.apps.web.session_views import SessionView
from dsh_plugins.kit.user_git import UserGit


async def ignored_edits(
    view: SessionView, git: UserGit, known: Container[str], turn: int | None
) -> list[Json]:
    """Describe each such file that an editing tool changed, with the hunks of each edit in turn."""
    cwd, edits = view.info.cwd, defaultdict[str, list[Change]](list)
    for item in view.transcript.standing():
        if isinstance(item, CallItem) and (change := item.change) and turn in (None, item.turn):
            path = os.path.relpath(os.path.join(cwd, change.path), cwd)
            if path not in known and not path.startswith("../"):
                edits[path].append(change)
    present = [path for path in edits if os.path.lexists(os.path.join(cwd, path))]
    if not present:
        return []
    try:
        asked = "\0".join(f"./{path}" for path in present)
        _, ignored, _ = await git.attempt("check-ignore", "-z", "--stdin", input=asked)
    except DshError:
        return []
    return [
        {
            "path": path,
            "kind": "added" if edits[path][0].created else "changed",
            "diff": "" if is_secret_file(path) else _joined(edits[path]),
            "ignored": True,
        }
        for path in sorted(present)
        if f"./{path}" in ignored.split("\0")
    ]


def _joined(edits: list[Change]) -> str:
    return "".join(edit.diff.removesuffix("\n") + "\n" for edit in edits)
