"""Starts a profile's rows, without its app, to see what works."""

import json
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import trio

from dsh_core import Context, Loader, launch_from, open_kernel
from dsh_core.profiles import Installed, find_profile
from dsh_hookspecs.errors import ConfigError
from dsh_hookspecs.launch import Launch
from dsh_hookspecs.session_query import SessionQuery

DEFAULT_PROFILE = "headless"
PATIENCE_SECONDS = 60


class Trial(NamedTuple):
    error: str
    """Why the profile does not start, if it does not."""
    rows: dict[str, tuple[str, str]]
    """The state and the problem of each row."""


@asynccontextmanager
async def lenient_boot(
    name: str, patches: Sequence[Path], launch: Launch
) -> AsyncIterator[tuple[Loader, str]]:
    """As much of the tree as will come up, and the error that would have stopped a start."""
    installed = Installed.for_profile(name, launch)
    profile = find_profile(name, launch, installed)
    async with open_kernel(launch) as kernel:
        loader, problem = Loader(kernel, profile, patches, installed), ""
        try:
            await loader.load(quiet=True)
        except ConfigError as error:
            problem = str(error)
        yield loader, problem


async def discard_session(ctx: Context, id: str) -> None:
    """Or `--continue` would take it for the user's newest."""
    if query := ctx.get(SessionQuery):
        with trio.CancelScope(shield=True):
            await query.delete(id)


async def try_start(name: str, patches: Sequence[Path], launch: Launch) -> Trial:
    """In another process, where a plugin that hangs or crashes does no harm."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [sys.executable, "-P", "-m", __name__, name, str(report), *map(str, patches)]
        with trio.move_on_after(PATIENCE_SECONDS):
            done = await trio.run_process(
                command,
                cwd=launch.cwd,
                env=launch.env,
                check=False,
                capture_stdout=True,
                stderr=subprocess.STDOUT,
            )
            if report.exists():
                return Trial(*json.loads(report.read_bytes()))
            output = done.stdout.decode(errors="replace").strip().rpartition("\n")[2]
            return Trial(f"the start ended with exit code {done.returncode}. {output}", {})
    return Trial(f"the start took more than {PATIENCE_SECONDS} s. A plugin hangs.", {})


async def _report(name: str, report: str, patches: list[str]) -> None:
    async with lenient_boot(name, [*map(Path, patches)], launch_from()) as (loader, problem):
        rows = {row.id: (row.state, row.problem) for row in loader.inventory()}
    Path(report).write_text(json.dumps(Trial(problem, rows)))


if __name__ == "__main__":
    trio.run(_report, sys.argv[1], sys.argv[2], sys.argv[3:])
