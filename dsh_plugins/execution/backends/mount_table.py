"""Checks a sandbox's mounts. They are made by name, and a running command can swap in a link."""

import os
import re
from collections.abc import Iterable

from dsh_hookspecs.errors import ToolError
from dsh_plugins.execution.access import upwards
from dsh_plugins.execution.helper_client import Helper


async def verify_mounts(helper: Helper) -> None:
    """End a new helper, and raise `ToolError`, if its mounts are not as they were planned."""
    table = helper.mount_table
    if table is not None and (path := _misplaced(table, helper.confinement.binds)):
        await helper.aclose()
        problem = f"{path} was moved while the sandbox started. Try again, or stop what is running."
        raise ToolError(problem, "SANDBOX_UNAVAILABLE")


def _misplaced(table: int, binds: Iterable[str]) -> str | None:
    """Return the first of these paths that an open `mountinfo` does not show on itself."""
    ours, theirs = _mounts("/proc/self/mountinfo"), _mounts(os.dup(table))
    for path in binds:
        if point := next((folder for folder in upwards(path) if folder in ours), None):
            device, root = ours[point]
            source = os.path.normpath(os.path.join(root, os.path.relpath(path, point)))
            if theirs.get(path) != (device, source):
                return path
    return None


def _mounts(table: str | int) -> dict[str, tuple[str, str]]:
    """Map each mount point to the device, and the folder of that, which shows there."""

    def text(field: bytes) -> str:
        return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), field))

    with open(table, "rb") as file:
        rows = [map(text, line.split(b" ")[2:5]) for line in file]
    return {point: (device, root) for device, root, point in rows}
