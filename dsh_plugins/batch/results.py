"""The results file: one line for each finished run, with its log and diff in a folder beside it."""

import contextlib
import fcntl
import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import trio

from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError
from dsh_plugins.batch.copies.changes import DIFF_NAME
from dsh_plugins.batch.copies.trees import remove_folder
from dsh_plugins.batch.job import PARTIAL_PREFIX, Result
from dsh_plugins.kit import ConfigError, json

_LINE_START = b'{"id":'


class Key(NamedTuple):
    """Identifies a run. Only a comparison has variants and repeats."""

    id: str
    variant: str | None = None
    repeat: int | None = None


class Score(NamedTuple):
    """The part of a result that reports need."""

    digest: str
    outcome: str
    cost: float | None
    steps: int
    time: float
    input_tokens: int
    cached_tokens: int
    inputs: Mapping[str, str] = {}
    """The fingerprints of the workspace and the plugins, which older results lack."""

    @property
    def passed(self) -> bool:
        return self.outcome == "completed"


class Results:
    """An open results file, with the scores that it holds."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path, self.folder = path, folder_of(path)
        self.scores: dict[Key, Score] = {}
        self._file = file
        self._writing = trio.Lock()
        self._read()

    async def add(self, key: Key, digest: str, result: Result) -> None:
        """Store a result. Its line is written last, so a run with a line has all its files."""
        with trio.CancelScope(shield=True):
            async with self._writing:
                try:
                    self._note(await trio.to_thread.run_sync(self._write, key, digest, result))
                except OSError as error:
                    place = error.filename or self.path
                    raise DshError(f"{place} cannot be written: {error.strerror}.") from error

    def _write(self, key: Key, digest: str, result: Result) -> Json:
        folder = self.folder / _folder_name(key)
        remove_folder(folder)
        if result.folder:
            result.folder.rename(folder)
        line: Json = {name: value for name, value in key._asdict().items() if value is not None}
        line |= result.fields
        for field, name in (("diff", DIFF_NAME), ("log", "session.jsonl")):
            path = (folder / name).relative_to(self.path.parent)
            line[field] = str(path) if (folder / name).exists() else None
        line["digest"] = digest
        self._file.write(json.line(line))
        self._file.flush()
        os.fsync(self._file.fileno())
        return line

    def _note(self, line: Json) -> None:
        key = Key(line["id"], line.get("variant"), line.get("repeat"))
        cost, usage = line["cost"], line["usage"]
        self.scores[key] = Score(
            line["digest"],
            str(line["outcome"]),
            None if cost is None else float(cost),
            int(line["steps"]),
            float(line["time"]),
            int(usage["inputTokens"]),
            int(usage["cachedTokens"]),
            dict(line.get("inputs", {})),
        )

    def _read(self) -> None:
        self._file.seek(0)
        text = b"\n"
        for number, text in enumerate(self._file, 1):
            try:
                if line := text.removeprefix(b"\xef\xbb\xbf").strip():
                    self._note(json.loads(line))
            except (ValueError, LookupError, TypeError) as error:
                if _is_torn(text):
                    self._file.truncate(self._file.tell() - len(text))
                    return
                advice = "Remove the line, or name another file with --out."
                raise ConfigError(f"{self.path}:{number} is not a result. {advice}") from error
        if not text.endswith(b"\n"):
            self._file.write(b"\n")


def _is_torn(line: bytes) -> bool:
    """Say whether a line is the beginning of a result that a kill has cut off."""
    if line.endswith(b"\n") or not _LINE_START.startswith(line[: len(_LINE_START)]):
        return False
    try:
        json.loads(line)
    except ValueError:
        return True
    return False


@contextlib.contextmanager
def open_results(path: Path) -> Iterator[Results]:
    if path.exists() and not path.is_file():
        raise ConfigError(f"{path} is not a regular file. Name one with --out.")
    with contextlib.ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(open(path, "a+b", opener=_private))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise ConfigError(f"another batch is writing {path}. Wait for it to end.") from error
        except OSError as error:
            raise ConfigError(f"{path} cannot be written: {error.strerror}. See --out.") from error
        try:
            yield Results(path, file)
        finally:
            for folder in folder_of(path).glob(f"{PARTIAL_PREFIX}*"):  # of runs that got no line
                remove_folder(folder)


def folder_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.d")


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _folder_name(key: Key) -> str:
    """Name a run's folder. It ends in a hash, since ids may differ only in case or punctuation."""
    words = "-".join(str(part) for part in key if part is not None)
    readable = re.sub(r"\W+", "-", words, flags=re.ASCII).strip("-")[:80] or "task"
    return f"{readable}-{hashlib.sha256(json.dumps(list(key))).hexdigest()[:10]}"


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:,.{2 if cost >= 1 else 4}f}"


def total_cost(scores: Sequence[Score]) -> float | None:
    costs = [score.cost for score in scores if score.cost is not None]
    return sum(costs) if len(costs) == len(scores) else None
