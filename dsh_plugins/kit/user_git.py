"""Runs git for something that the user has asked for, as they would in their own terminal.

There is no sandbox, so that their identity and signing key apply. Never pass it a command that a
model chose. Hooks are off until the user allows them: a hook often runs files of the workspace,
such as a linter's config or the tests, and an agent may have changed those.
"""

import contextlib
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import trio

from dsh_core.secrets import is_secret_file
from dsh_hookspecs.errors import DshError

_SECONDS = 600
_MAX_MESSAGE_CHARS = 4000
_OWN_SCOPES = ("local", "worktree")
_HOOKS_OF_A_COMMIT_OR_MERGE = (
    "pre-commit",
    "pre-merge-commit",
    "prepare-commit-msg",
    "commit-msg",
    "post-commit",
    "post-merge",
    "reference-transaction",
)
_PATHS_FROM_INPUT = ("--pathspec-from-file=-", "--pathspec-file-nul")
_OTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


class Status(NamedTuple):
    """One entry of `git status`."""

    code: str
    """Its two letters, such as ` M`, `??` or `!!`."""
    path: str
    """Relative to the top of the checkout."""

    @property
    def has_conflict(self) -> bool:
        """Whether a merge has left the file unresolved."""
        return "U" in self.code or self.code in ("AA", "DD")

    @property
    def is_new_secret(self) -> bool:
        """Whether it is a file such as `.env` that is in no commit yet, and is not ignored."""
        return self.code in ("??", "A ", "AM", " A") and is_secret_file(self.path)


def _named(files: Sequence[Status]) -> str:
    return "\0".join(f":(top,literal){entry.path}" for entry in files)


class UserGit:
    """git in one folder, with the user's environment. `index` stands in for the real index."""

    def __init__(self, folder: str, env: Mapping[str, str], *, index: Path | None = None) -> None:
        self._folder = folder
        self._env = {name: value for name, value in env.items() if name not in _OTHER_REPOSITORY}
        self._env |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
        self._env |= {"GIT_INDEX_FILE": str(index)} if index else {}
        self._runs_hooks = False

    async def attempt(self, *arguments: str, input: str = "") -> tuple[int, str, str]:
        """Run git, and return its exit code, its output and its messages."""
        hooks = [] if self._runs_hooks else ["-c", f"core.hooksPath={os.devnull}"]
        return await self._attempt(hooks, arguments, input)

    async def _attempt(
        self, options: Sequence[str], arguments: Sequence[str], input: str = ""
    ) -> tuple[int, str, str]:
        with trio.move_on_after(_SECONDS):
            try:
                done = await trio.run_process(
                    [self._program(), "-c", "core.fsmonitor=false", *options, *arguments],
                    stdin=os.fsencode(input),
                    capture_stdout=True,
                    capture_stderr=True,
                    check=False,
                    cwd=self._folder,
                    env=self._env,
                    start_new_session=True,  # so that it cannot wait for a password on a terminal
                )
            except OSError as error:
                problem = f"git cannot run in {self._folder}: {error.strerror}."
                raise DshError(problem, "GIT_FAILED") from error
            return done.returncode, os.fsdecode(done.stdout), done.stderr.decode(errors="replace")
        raise DshError(f"git {arguments[0]} did not finish in {_SECONDS} s.", "GIT_FAILED")

    async def run(self, *arguments: str, input: str = "") -> str:
        """Return git's output without its last line break. A failure raises GIT_FAILED."""
        code, output, messages = await self.attempt(*arguments, input=input)
        if code:
            said = f"{output}\n{messages}".strip()[-_MAX_MESSAGE_CHARS:]
            raise DshError(f"git {arguments[0]} failed: {said}", "GIT_FAILED")
        return output.removesuffix("\n")

    async def branch(self) -> str:
        """Return the name of the branch that is checked out, or an empty text."""
        return await self.run("branch", "--show-current")

    async def commits(self, *revisions: str) -> list[str]:
        """List commits as `ID SUBJECT`, the newest first. A missing revision is left out."""
        self._env["GIT_NO_LAZY_FETCH"] = "1"
        options = ("--no-show-signature", "--format=%h %s", "--ignore-missing")
        return (await self.run("log", *options, *revisions, "--")).splitlines()

    async def status(self, *options: str) -> list[Status]:
        """List the files that differ from the last commit, whatever the user's config hides."""
        fixed = ("--porcelain", "-z", "--no-renames", "--untracked-files=all")
        listing = await self.run("status", *fixed, "--ignore-submodules=none", *options)
        return [Status(entry[:2], entry[3:]) for entry in listing.split("\0") if entry]

    async def hooks_folder(self) -> Path:
        """Return the folder in which git looks for this checkout's hooks."""
        _, found, _ = await self._attempt((), ("rev-parse", "--git-path", "hooks"))
        return Path(self._folder, found.removesuffix("\n")).resolve()

    async def hooks(self) -> list[str]:
        """Name the hooks that a commit or a merge could run."""
        folder = await self.hooks_folder()
        return [name for name in _HOOKS_OF_A_COMMIT_OR_MERGE if os.access(folder / name, os.X_OK)]

    async def choose_hooks(self, run: bool | None) -> None:
        """Run or skip the hooks from now on. If there are some, None raises CHOOSE_HOOKS."""
        if run is None and (hooks := await self.hooks()):
            problem = f"this repository has git hooks ({', '.join(hooks)})."
            risk = "They run outside the sandbox, and may run files that the agent has changed."
            raise DshError(f"{problem} {risk} Choose whether to run them.", "CHOOSE_HOOKS")
        self._runs_hooks = bool(run)

    async def disable_filters(self) -> None:
        """Switch off the filters that the repository's own config names, for all later commands.

        Call this before a look that the user has not asked for: `git status` would run them.
        """
        _, found, _ = await self.attempt(
            "config", "--null", "--show-scope", "--name-only", "--list"
        )
        fields = found.split("\0")
        own = [
            k for scope, k in zip(fields[::2], fields[1::2], strict=False) if scope in _OWN_SCOPES
        ]
        first = int(self._env.get("GIT_CONFIG_COUNT") or 0)
        for number, key in enumerate((key for key in own if key.startswith("filter.")), first):
            self._env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": ""}
            self._env["GIT_CONFIG_COUNT"] = str(number + 1)
        self._env["GIT_NO_LAZY_FETCH"] = "1"

    async def add(self, files: Sequence[Status], *options: str) -> None:
        """Stage exactly these files."""
        if files:
            await self.run("add", *options, *_PATHS_FROM_INPUT, input=_named(files))

    async def unstage(self, files: Sequence[Status]) -> None:
        """Take these new files out of the index. They stay in the folder."""
        if files:
            await self.run("reset", "--quiet", *_PATHS_FROM_INPUT, input=_named(files))

    async def commit(self, message: str, files: Sequence[Status]) -> None:
        """Commit exactly these files as they are now. Whatever else is staged stays staged."""
        new = [entry for entry in files if entry.code == "??"]
        await self.add(new, "--intent-to-add")
        try:
            await self.run(
                "commit", "--only", f"--message={message}", *_PATHS_FROM_INPUT, input=_named(files)
            )
        except DshError:
            with contextlib.suppress(DshError):
                await self.unstage(new)
            raise

    def _program(self) -> str:
        """Find git outside the folder, where an agent could have put a program of that name."""
        own = Path(self._folder).resolve()
        folders = self._env.get("PATH", os.defpath).split(os.pathsep)
        outside = [
            f for f in folders if os.path.isabs(f) and not Path(f).resolve().is_relative_to(own)
        ]
        if program := shutil.which("git", path=os.pathsep.join([*outside, os.defpath])):
            return program
        raise DshError("git is not installed. Install it, and try again.", "GIT_FAILED")
