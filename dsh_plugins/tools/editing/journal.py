"""Records a change to several files before it is made, so that a crash cannot leave half of it.

The record is a private file in dsh's home, which its writer keeps locked. One that nobody has
locked was left by a crash, and the next session in that workspace takes its change back.
"""

import contextlib
import fcntl
import json
import os
import re
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from dsh_hookspecs import Json
from dsh_hookspecs.execution import Command, Fs, Policy, Subprocess
from dsh_plugins.kit import Agent, ToolError
from dsh_plugins.kit.observations import digest
from dsh_plugins.tools.text_files import read_whole

_MOVE = '[ ! -e "$2" ] && [ ! -L "$2" ] && mkdir -p -- "${2%/*}/" && mv -- "$1" "$2"'
_IS_GONE = '[ ! -e "$1" ] && [ ! -L "$1" ]'
_IS_MOVED = _IS_GONE + ' && { [ -e "$2" ] || [ -L "$2" ]; }'
_SET_ASIDE = re.compile(r".*/\.dsh-[0-9a-f]{12}\.tmp", re.DOTALL)


class Write(NamedTuple):
    path: str
    before: bytes | None
    """None if the file is new."""
    after: bytes


class Move(NamedTuple):
    source: str
    target: str

    @classmethod
    def aside(cls, path: str) -> "Move":
        """Make the first half of a removal. The file is deleted once all else is done."""
        return cls(path, f"{path.rpartition('/')[0]}/.dsh-{os.urandom(6).hex()}.tmp")

    @property
    def is_removal(self) -> bool:
        return bool(_SET_ASIDE.fullmatch(self.target))


class Steps:
    """Makes and takes back the single steps of a change, within what a policy allows."""

    def __init__(self, agent: Agent, fs: Fs, policy: Policy) -> None:
        self._agent, self._fs, self._policy = agent, fs, policy

    async def move(self, source: str, target: str) -> None:
        await self._run("sh", "-c", _MOVE, "sh", source, target)

    async def remove(self, *paths: str) -> None:
        await self._run("rm", "-f", "--", *paths)

    async def finish(self, moves: Sequence[Move]) -> None:
        """Delete the files that were set aside."""
        if targets := [move.target for move in moves if move.is_removal]:
            await self.remove(*targets)

    async def undo(self, step: Write | Move, version: str | None) -> None:
        """Take a step back. `version` is that of the file which a `Write` has left."""
        if isinstance(step, Move):
            await self.move(step.target, step.source)
        elif step.before is None:
            await self.remove(step.path)
        else:
            await self._fs.write(step.path, step.before, self._policy, version)

    async def take_back(self, writes: Sequence[Write], moves: Sequence[Move]) -> bool:
        """Undo a change if it was begun and not finished, and say whether it was.

        Raises ToolError before touching anything if a file has been changed again since.
        """
        moved = [move for move in moves if await self._is(_IS_MOVED, move)]
        deleted = [move for move in moves if move.is_removal and await self._is(_IS_GONE, move)]
        places, written = dict(moved), []
        for write in writes:
            content, version = await self._content(places.get(write.path, write.path))
            if content == write.after:
                written.append((write, version))
            elif content != write.before:
                raise ToolError(f"{write.path} has been changed since.", "FS_STALE_VERSION")
        if len({*moved, *deleted}) == len(moves) and len(written) == len(writes):
            await self.finish(moves)
            return False
        for move in reversed(moved):
            await self.undo(move, None)
        for write, version in reversed(written):
            await self.undo(write, version)
        return bool(moved or written)

    async def _is(self, test: str, move: Move) -> bool:
        with contextlib.suppress(ToolError):  # `fs` would follow a symbolic link that was moved
            await self._run("sh", "-c", test, "sh", *move)
            return True
        return False

    async def _content(self, path: str) -> tuple[bytes | None, str | None]:
        if await self._fs.stat(path, self._policy) is None:
            return None, None
        async with self._fs.open(path, self._policy) as file:
            return await read_whole(file, ""), file.info.version

    async def _run(self, *argv: str) -> None:
        subprocess = self._agent.ctx.require(Subprocess)
        done = await subprocess.run(Command(argv, "/"), self._policy, timeout=30)
        if done.code or done.notices:
            cause = " ".join([*done.notices, done.stderr.strip()]) or f"{argv[-1]} exists."
            raise ToolError(f"a file could not be moved or removed: {cause}", "FS_IO")


@contextlib.contextmanager
def recorded(
    folder: Path, workspace: str, writes: Sequence[Write], moves: Sequence[Move]
) -> Iterator[None]:
    """Keep a change on record while the block makes it, or undoes it after an error."""
    path = folder / f"{_prefix(workspace)}{os.urandom(6).hex()}.json"
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            path.touch(0o600)
            file = stack.enter_context(path.open("w"))
            stack.callback(path.unlink, missing_ok=True)
            fcntl.flock(file, fcntl.LOCK_EX)
            record = {"writes": writes, "moves": moves}
            json.dump(record, file, default=lambda data: b64encode(data).decode())
            file.flush()
            os.fsync(file.fileno())
        except OSError as error:
            problem = f"no file was changed, since {path} cannot be written: {error.strerror}."
            raise ToolError(problem, "FS_IO") from error
        yield


async def recover(folder: Path, agent: Agent, fs: Fs, policy: Policy) -> None:
    """Take back each change that a crash has left half made in a workspace, and tell the user."""
    for path in folder.glob(f"{_prefix(policy.workspace)}*.json"):
        with contextlib.suppress(OSError), path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # raises while its writer lives
            if not (path.exists() and (data := file.read())):
                continue  # its writer has just finished, or has yet to lock it
            with contextlib.suppress(ValueError):  # if it is torn, no file was changed yet
                await _recover(json.loads(data), agent, Steps(agent, fs, policy))
            path.unlink()


async def _recover(record: Json, agent: Agent, steps: Steps) -> None:
    writes = [
        Write(path, None if before is None else b64decode(before), b64decode(after))
        for path, before, after in record["writes"]
    ]
    moves = [Move(*move) for move in record["moves"]]
    names = ", ".join(dict.fromkeys(step[0] for step in (*record["writes"], *record["moves"])))
    opening = f"An earlier run stopped in the middle of a patch to {names}."
    try:
        if await steps.take_back(writes, moves):
            agent.ctx.notice(f"{opening} That patch has been taken back.")
    except ToolError as error:
        agent.ctx.notice(f"{opening} Check those files, since it could not be taken back: {error}")


def _prefix(workspace: str) -> str:
    return f"{digest(os.fsencode(workspace))}-"
