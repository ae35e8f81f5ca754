"""Lists a folder, and suggests the file that a wrong path probably meant."""

import posixpath
from contextlib import suppress
from difflib import SequenceMatcher, get_close_matches

from dsh_hookspecs.approval import Permission
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.execution import Command, Policy, Subprocess
from dsh_plugins.kit import ToolCall, ToolError

_MAX_LISTING_BYTES = 4_000_000
_MAX_SUGGESTIONS = 5
_MAX_COMPARED_NAMES = 20_000
_SEARCH_SECONDS = 3


async def entries(call: ToolCall, folder: str, policy: Policy) -> list[str]:
    """Return the names in a folder, sorted. Those of folders end with a slash."""
    command = Command(["ls", "-Ap"], folder, {"LC_ALL": "C", "QUOTING_STYLE": "literal"})
    subprocess = call.agent.ctx.require(Subprocess)
    done = await subprocess.run(command, policy, timeout=30, max_bytes=_MAX_LISTING_BYTES)
    if done.code:
        raise ToolError(f"{folder} cannot be listed: {done.stderr.strip()}", "FS_IO")
    return done.stdout.splitlines()


async def not_found(call: ToolCall, path: str, policy: Policy) -> ToolError:
    """Make the error for a missing path, with the workspace's paths that are most like it."""
    similar: list[str] = []
    with suppress(DshError):
        similar = _most_like(path, await _workspace_paths(call, policy))
    shown = [other.removeprefix(f"{call.agent.cwd}/") for other in similar]
    hint = f" Did you mean {' or '.join(shown)}?" if shown else ""
    return ToolError(f"{path} does not exist.{hint}", "FS_NOT_FOUND")


async def _workspace_paths(call: ToolCall, policy: Policy) -> set[str]:
    if (subprocess := call.agent.ctx.get(Subprocess)) is None:
        return set()
    flags = ["--no-config", "--files", "--hidden", "--no-require-git", "--glob=!.git/"]
    command = Command([subprocess.program("rg"), *flags], policy.workspace)
    done = await subprocess.run(
        command, policy, timeout=_SEARCH_SECONDS, max_bytes=_MAX_LISTING_BYTES
    )
    files, permission = done.stdout.splitlines(), call.agent.ctx.get(Permission)
    if permission and (is_unreadable := await permission.unreadable(call)):
        files = [name for name in files if not is_unreadable(f"{policy.workspace}/{name}")]
    folders = {name.rpartition("/")[0] for name in files} - {""}
    return {f"{policy.workspace}/{name}" for name in (*files, *folders)}


def _most_like(path: str, paths: set[str]) -> list[str]:
    """Prefer the same name in another folder, then another extension, then a mistyped name."""
    by_name: dict[str, list[str]] = {}
    for other in sorted(paths):
        by_name.setdefault(posixpath.basename(other).casefold(), []).append(other)
    name = posixpath.basename(path).casefold()
    stem = posixpath.splitext(name)[0]
    names = [name] if name in by_name else []
    names = names or [other for other in by_name if posixpath.splitext(other)[0] == stem]
    names = names or get_close_matches(name, list(by_name)[:_MAX_COMPARED_NAMES], cutoff=0.8)
    found = [other for name in names for other in by_name[name]][:_MAX_COMPARED_NAMES]
    parts = path.casefold().split("/")

    def likeness(other: str) -> float:
        return SequenceMatcher(None, parts, other.casefold().split("/")).ratio()

    return sorted(found, key=likeness, reverse=True)[:_MAX_SUGGESTIONS]
