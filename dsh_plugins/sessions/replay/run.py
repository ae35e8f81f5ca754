"""Sets up a second tree of plugins for a replay, in which nothing that is written lasts."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from dsh_core import Context, Loader, boot
from dsh_core.profiles import Installed, Profile, compose, find_profile, profile_files, walk
from dsh_hookspecs.errors import SessionError
from dsh_hookspecs.events import Event
from dsh_hookspecs.execution import SandboxPolicy
from dsh_hookspecs.sessions import SessionInfo
from dsh_plugins.kit import json
from dsh_plugins.kit.extras import install_advice
from dsh_plugins.sessions.checkpoints.applying import set_back_copy
from dsh_plugins.sessions.checkpoints.workspace import secret_places
from dsh_plugins.sessions.replay.player import Player
from dsh_plugins.sessions.replay.recording import Recording

_LEFT_OUT = ("hmr", "hooks", "session-telemetry", "session-title")
"""The beginnings of the ids of rows that act on the world."""
_CLOCK_ADVICE = "If only a date or time differs, an extra lets plugins see the recorded time."


class Options(NamedTuple):
    folder: str | None
    run_tools: bool
    trust: bool


async def replay(
    ctx: Context, info: SessionInfo, events: Sequence[Event], options: Options
) -> tuple[int, str]:
    """Return how many requests were the same, and the first difference in words, if any."""
    if info.origin == "subagent":
        problem = f"a subagent is set up by its parent. Replay {info.parent} instead."
        raise SessionError(problem, "INVALID_ARGS")
    recording = Recording(events)
    if not any(step.reply for step in recording.steps):
        raise SessionError(f"{info.path} holds no answered request to replay.", "INVALID_ARGS")
    usual = info.cwd if os.path.isdir(info.cwd) else ctx.launch.cwd
    source = os.path.realpath(options.folder or usual)
    if not os.path.isdir(source):
        raise SessionError(f"{source} is not a folder.", "INVALID_ARGS")
    with tempfile.TemporaryDirectory(prefix="dsh-replay-") as temporary:
        scratch = Path(temporary).resolve()
        cwd = _copy(ctx, info, events, source, scratch) if options.run_tools else source
        launch = ctx.launch._replace(cwd=Path(source))
        name = info.profile or "headless"
        installed = Installed.for_profile(name, launch)
        is_known = name in profile_files(launch, installed)
        profile = find_profile(name, launch, installed) if is_known else Profile(name, ["base"])
        patches = [ctx.launch.cwd / patch for patch in ctx.require(Loader).patches]
        ids = [row.id for row in walk(compose(profile, patches, launch, installed).rows)]
        changes = [{"id": id, "disabled": True} for id in ids if id.startswith(_LEFT_OUT)]
        changes += [{"id": id, "merge": {"maxFiles": 0}} for id in ids if id == "checkpoints"]
        changes.append({"id": "session", "merge": {"root": str(scratch / "sessions")}})
        patches.append(scratch / "replay.patch.yml")
        patches[-1].write_bytes(json.dumps(changes))
        flags = ["--trust"] if options.trust else []
        with _movable_clock(info.created_at / 1000) as set_clock:
            player = Player(
                recording, info.cwd, cwd, set_clock or (lambda _: None), options.run_tools
            )
            async with boot(
                profile, patches, launch=launch, installed=installed, arguments=flags
            ) as tree:
                difference = await player.play(tree)
    if difference and not set_clock:
        difference += f"\n{_CLOCK_ADVICE}\n{install_advice('replay-clock')}"
    return player.compared, difference


@contextlib.contextmanager
def _movable_clock(start: float) -> Iterator[Callable[[float], None] | None]:
    try:
        import time_machine
    except ImportError:
        yield None
    else:
        with time_machine.travel(start) as clock:
            yield clock.move_to


def _copy(
    ctx: Context, info: SessionInfo, events: Sequence[Event], source: str, scratch: Path
) -> str:
    """Copy the folder as it was when the session began, as far as its checkpoints know."""
    copy = scratch / "folder" / os.path.basename(source)
    policies = ctx.get(SandboxPolicy)
    # The sandbox would not know a secret at its new place.
    closed = {str(scratch), *secret_places(ctx.launch, policies.secret_paths() if policies else ())}

    def left_out(folder: str, names: list[str]) -> list[str]:
        paths = {name: Path(folder, name) for name in names}
        return [
            name
            for name, path in paths.items()
            if str(path) in closed or not (path.is_symlink() or path.is_file() or path.is_dir())
        ]

    try:
        shutil.copytree(source, copy, symlinks=True, ignore=left_out)
    except OSError as error:
        raise SessionError(f"{source} cannot be copied: {error}", "SESSION_IO") from error
    set_back_copy(info, events, ctx.launch.home, str(copy))
    return str(copy)
