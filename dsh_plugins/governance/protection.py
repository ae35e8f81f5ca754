"""`--protect`: puts the original content of some paths in place while the work is verified.

The agent's own versions are saved first, and come back afterwards. If dsh dies in between, a
small process that outlives it brings them back, or else the next agent in that workspace does.
"""

import base64
import contextlib
import fcntl
import hashlib
import json
import os
import re
import stat
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import trio

from dsh_core.files import replace_file
from dsh_core.secrets import MASK, is_secret_file
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.execution import Command, Process, SandboxPolicy, Subprocess
from dsh_plugins.governance import protected_files, runner_settings
from dsh_plugins.governance.acceptance import SET_ASIDE
from dsh_plugins.governance.protected_files import File, Replacement, digest_of
from dsh_plugins.governance.runner_files import runner_files
from dsh_plugins.kit import Agent, ConfigError, processes
from dsh_plugins.kit.lineage import ancestry
from dsh_plugins.kit.listing import listed
from dsh_plugins.kit.project_tests import is_test_file

_SECONDS = 600
_CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".cache"}
_LOCK_POLL_SECONDS = 0.1


class Protection(NamedTuple):
    """The protected paths of one agent, with their original content."""

    agent: Agent
    patterns: Sequence[str]
    originals: Mapping[str, File]
    shared: Sequence[str]
    """The paths that are protected only against changes to a test runner's settings in them."""
    runners: Sequence[str]
    """The files that are protected because the command runs through them, such as a Makefile."""
    exceptions: Sequence[str]
    """The patterns that the user has taken out with a leading `!`."""

    @contextlib.asynccontextmanager
    async def originals_in_place(self) -> AsyncIterator[Sequence[str]]:
        """Put the originals in place for the block, and yield the paths that had differed."""
        agent, originals = self.agent, self.originals
        journal = _journal(agent)
        async with _workspace_lock(agent) as lock:
            await _bring_back(agent, journal)
            now, differing = await self._compare()
            if not differing:
                yield ()
                return
            back = _replacements(differing, originals, now)
            journal.parent.mkdir(0o700, parents=True, exist_ok=True)
            replace_file(journal, json.dumps(back).encode())
            standby = _start_standby(agent, journal, lock)
            try:
                if left := await _ask(agent, "replace", _replacements(differing, now, originals)):
                    problem = f"the original content of {listed(left)} cannot be put in place."
                    advice = "Check that it can be written, and that nothing else writes there."
                    raise DshError(f"{problem} {advice}", "PROTECT")
                yield [path for path in differing if "__pycache__" not in path.split("/")]
            finally:
                with trio.CancelScope(shield=True):
                    try:
                        await _bring_back(agent, journal)
                    finally:
                        if standby:
                            await trio.to_thread.run_sync(standby.communicate)

    @contextlib.asynccontextmanager
    async def watch(self) -> AsyncIterator[list[str]]:
        """Yield a list that, after the block, holds the protected files that changed during it."""
        changed: list[str] = []
        async with _helper(self.agent, "watch", self.patterns) as process:
            await process.stdout.receive_some()
            _, early = await self._compare()  # a write may have come before the watch began
            yield changed
            written = await _answer(process)
        changed += sorted({*filter(self._decides_verdict, written), *filter(self._is_test, early)})

    def _decides_verdict(self, path: str) -> bool:
        if any(original.startswith(f"{path}/") for original in self.originals):
            return True  # a whole folder was swapped
        if not self._is_test(path):
            return False
        return _is_covered(path, self.patterns) and not _is_covered(path, self.exceptions)

    def _is_test(self, path: str) -> bool:
        """Tell tests and settings from the caches and new output that running them leaves."""
        if is_secret_file(path) or not _CACHES.isdisjoint(path.split("/")):
            return False
        is_named = path in self.originals or path in self.patterns
        return is_named or is_test_file(path) or runner_settings.is_settings_file(path)

    async def _compare(self) -> tuple[Mapping[str, File], list[str]]:
        """Return the files as they are now, and the paths that differ from the originals."""
        known = {path: file["digest"] for path, file in self.originals.items()}
        now = await _ask(self.agent, "read", self.patterns, known)
        changed = {path for path in now if now[path]} | (known.keys() - now.keys())
        return now, sorted(path for path in changed if self._must_replace(path, now.get(path)))

    def _must_replace(self, path: str, now: File | None) -> bool:
        versions = self.originals.get(path), now
        if _is_covered(path, self.exceptions):
            return False
        if is_secret_file(path) and any(map(_is_masked, versions)):
            return False  # what the sandbox shows of it must never be written to the real file
        return path not in self.shared or runner_settings.differ_for_runner(path, *versions)


def _is_covered(path: str, patterns: Sequence[str]) -> bool:
    """Say whether a pattern matches a path, or a folder above it."""
    wildcards = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*"}
    parts = (re.split(r"(\*\*/|\*\*|\*)", pattern) for pattern in patterns)
    regexes = ("".join(wildcards.get(part) or re.escape(part) for part in p) for p in parts)
    return "." in patterns or any(re.match(f"{regex}(/|$)", path) for regex in regexes)


def _is_masked(file: File | None) -> bool:
    return file is not None and MASK.encode() in base64.b64decode(file["content"])


def _start_standby(agent: Agent, journal: Path, lock: int) -> "subprocess.Popen[bytes] | None":
    """Start the process that carries out the journal if dsh dies. It shares the lock."""
    if agent.ctx.require(Subprocess).program("python") != sys.executable:
        return None  # the workspace is on another machine
    try:
        return subprocess.Popen(
            [sys.executable, "-I", "-S", protected_files.__file__, journal],
            cwd=_workspace(agent),
            env={},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[lock],
            start_new_session=True,
        )
    except OSError:  # the journal still serves the next run
        return None


async def protect(agent: Agent) -> Protection:
    """Note the original content of the paths that the agent's choice `protect` names."""
    choices, workspace = agent.options.choices, agent.session.info.cwd
    named, source = choices.get("protect") or (), choices.get("protect_from")
    patterns = [_relative(path, workspace) for path in named if not path.startswith("!")]
    exceptions = [_relative(path[1:], workspace) for path in named if path.startswith("!")]
    # A resumed session keeps its originals, or it would accept what its agent did to them.
    # The attempts of `--best-of` use those of the session that they work for.
    saved = ancestry(agent)[-1].session.info.path.with_name(f"protected-{_hash(patterns)}.json")
    if saved.exists():
        return Protection._make([agent, *json.loads(saved.read_bytes()), exceptions])

    async def read(patterns: Sequence[str]) -> Any:
        if source:
            return await trio.to_thread.run_sync(protected_files.read, source, patterns, {})
        return await _ask(agent, "read", patterns, {})

    files = await read(patterns)
    _check_found(agent, patterns, files)
    runners, folders = await runner_files(choices.get("verify") or "", read)
    own, shared = runner_settings.places_around([*files, *(f"{f}/*" for f in folders)], patterns)
    shared = [path for path in shared if path not in files and path not in runners]
    runner_contents = await read(runners) if runners else {}
    further = [*_link_targets(files | runner_contents), *own, *shared]
    files |= runner_contents | await read(further)
    fields = [[*patterns, *runners, *further], files, shared, list(runner_contents)]
    if not (agent.options.parent or source):
        saved.parent.mkdir(0o700, parents=True, exist_ok=True)
        replace_file(saved, json.dumps(fields).encode())
    return Protection._make([agent, *fields, exceptions])


def _check_found(agent: Agent, patterns: Sequence[str], files: Mapping[str, File]) -> None:
    """Refuse a mistyped path, which would protect nothing."""
    if agent.options.choices.get("protect_from"):  # that commit may have deleted some of them
        if not files:
            problem = f"the commit with the hidden tests has none of {listed(patterns)}."
            raise ConfigError(f'{problem} Correct "protect" or "tests_ref".', "PROTECT")
        return
    for pattern in patterns:
        is_there = pattern == "." or any(f"{path}/".startswith(f"{pattern}/") for path in files)
        if "*" not in pattern and not is_there:
            problem = f"--protect {pattern}: the workspace has no file at or below this path."
            raise ConfigError(f"{problem} Correct it, or use a pattern with `*`.", "PROTECT")
    if not files:
        agent.ctx.notice(f"--protect {listed(patterns)} matches no file so far.")


async def recover(agent: Agent) -> None:
    """Bring back the files that were set aside in this workspace by a run that then died."""
    is_read_only = agent.ctx.require(SandboxPolicy).for_agent(agent).mode == "read-only"
    if _journal(agent).exists() and not is_read_only:
        with contextlib.suppress(BlockingIOError):  # that run is alive, and will do it itself
            async with _workspace_lock(agent, wait=False):
                if paths := await _bring_back(agent, _journal(agent)):
                    why = "which an interrupted verification had set aside"
                    agent.ctx.notice(f"brought back {listed(paths)}, {why}.")


async def _bring_back(agent: Agent, journal: Path) -> list[str]:
    """Put back what a journal holds. A version whose place was edited meanwhile is kept apart."""
    if not journal.exists():
        return []
    back: dict[str, Replacement] = json.loads(journal.read_bytes())
    left = await _ask(agent, "replace", back, True)
    kept = {path: file for path in left if (file := back[path]["file"])}
    kept = {path: file for path, file in kept.items() if "__pycache__" not in path.split("/")}
    folder = agent.session.info.path.with_name(f"set-aside-{os.urandom(4).hex()}")
    for path, file in kept.items():
        (folder / path).parent.mkdir(0o700, parents=True, exist_ok=True)
        (folder / path).write_bytes(base64.b64decode(file["content"]))
    if kept:
        problem = f"{listed(list(kept))} changed during the verification or cannot be written."
        agent.ctx.notice(f"{problem} It stays as it is. The earlier version is in {folder}.")
    journal.unlink()
    return [path for path in back if path not in left]


def _replacements(
    paths: Sequence[str], old: Mapping[str, File], new: Mapping[str, File]
) -> dict[str, Replacement]:
    return {p: Replacement(expected=digest_of(old.get(p)), file=new.get(p)) for p in paths}


@contextlib.asynccontextmanager
async def _workspace_lock(agent: Agent, *, wait: bool = True) -> AsyncIterator[int]:
    """Wait until no other run has files of this workspace set aside, and yield the lock."""
    workspace = _workspace(agent)
    folder = os.open(workspace if os.path.isdir(workspace) else agent.ctx.launch.home, os.O_RDONLY)
    try:
        while True:
            try:
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if not wait:
                    raise
                await trio.sleep(_LOCK_POLL_SECONDS)
        yield folder
    finally:
        os.close(folder)


def _journal(agent: Agent) -> Path:
    return agent.ctx.launch.home / SET_ASIDE / f"{_hash([_workspace(agent)])}.json"


def _hash(texts: Sequence[str]) -> str:
    return hashlib.sha256(json.dumps(sorted(texts)).encode()).hexdigest()[:16]


def _workspace(agent: Agent) -> str:
    return agent.ctx.require(SandboxPolicy).for_agent(agent).workspace


def _relative(path: str, workspace: str) -> str:
    relative = os.path.relpath(os.path.join(workspace, path), workspace)
    if relative.split("/")[0] == "..":
        problem = f"--protect {path} is outside the workspace. Name a path inside it."
        raise ConfigError(problem, "PROTECT")
    return relative


def _link_targets(files: Mapping[str, File]) -> Iterator[str]:
    """Yield the paths in the workspace that protected links lead to, since those are what runs."""
    for path, file in files.items():
        if stat.S_ISLNK(file["mode"]):
            target = os.fsdecode(base64.b64decode(file["content"]))
            target = os.path.normpath(os.path.join(os.path.dirname(path), target))
            if target.split("/")[0] not in ("", "..", "."):
                yield target


async def _ask(agent: Agent, function: str, *arguments: object) -> Any:
    """Call a function of `protected_files` in the agent's sandbox, and return its result."""
    async with _helper(agent, function, *arguments) as process:
        return await _answer(process)


@contextlib.asynccontextmanager
async def _helper(agent: Agent, function: str, *arguments: object) -> AsyncIterator[Process]:
    runner = agent.ctx.require(Subprocess)
    policy = agent.ctx.require(SandboxPolicy).for_agent(agent)
    source = Path(protected_files.__file__).read_text("utf-8")
    argv = [runner.program("python"), "-I", "-S", "-c", source]
    async with runner.spawn(Command(argv, policy.workspace, stdin=True), policy) as process:
        with contextlib.suppress(BrokenPipeError):  # its exit code will say why
            await process.send(f"{json.dumps([function, arguments])}\n".encode())
        yield process


async def _answer(process: Process) -> Any:
    out, err, code = bytearray(), bytearray(), None
    with trio.move_on_after(_SECONDS):
        await process.close_stdin()
        for stream, text in ((process.stdout, out), (process.stderr, err)):
            while chunk := await stream.receive_some():
                text.extend(chunk)
        code = await process.wait()
    if code != 0:
        why = processes.as_text(bytes(err)).strip()[-500:] or "the helper process was stopped"
        raise DshError(f"the protected files cannot be read or replaced: {why}.", "PROTECT")
    return json.loads(out)
