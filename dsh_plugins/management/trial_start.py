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
TIMEOUT_SECONDS = 60


class Trial(NamedTuple):
    error: str
    """Why the profile does not start, if it does not."""
    rows: dict[str, tuple[str, str]]
    """The state and the problem of each row."""


@asynccontextmanager
async def lenient_boot(
    name: str, patches: Sequence[Path], installed: Installed, launch: Launch
) -> AsyncIterator[tuple[Loader, str]]:
    """Load as much of the tree as possible, and yield any error that would stop a start."""
    profile = find_profile(name, launch, installed)
    async with open_kernel(launch) as kernel:
        loader, problem = Loader(kernel, profile, patches, installed), ""
        try:
            await loader.load(quiet=True)
        except ConfigError as error:
            problem = str(error)
        yield loader, problem


async def discard_session(ctx: Context, id: str) -> None:
    """Delete a session, so that `--continue` does not take it for the user's newest."""
    if query := ctx.get(SessionQuery):
        with trio.CancelScope(shield=True):
            await query.delete(id)


async def try_start(
    name: str, patches: Sequence[Path], sites: Sequence[Path], launch: Launch
) -> Trial:
    """Start with the plugins in `sites`, in another process, where a crash does no harm."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        job = json.dumps([name, report, [*patches], sites], default=str)
        with trio.move_on_after(TIMEOUT_SECONDS):
            done = await trio.run_process(
                [sys.executable, "-P", "-m", __name__, job],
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
    return Trial(f"the start took more than {TIMEOUT_SECONDS} s. A plugin hangs.", {})


async def _report(name: str, report: str, patches: list[str], sites: list[str]) -> None:
    installed = Installed([*map(Path, sites)])
    booting = lenient_boot(name, [*map(Path, patches)], installed, launch_from())
    async with booting as (loader, problem):
        rows = {row.id: (row.state, row.problem) for row in loader.inventory()}
    Path(report).write_text(json.dumps(Trial(problem, rows)))


if __name__ == "__main__":
    trio.run(_report, *json.loads(sys.argv[1]))
