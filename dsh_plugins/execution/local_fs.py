"""The `fs` service for this machine."""

from __future__ import annotations

import contextlib
import io
import os
import stat
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import TYPE_CHECKING, BinaryIO

import trio

from dsh_core.secrets import is_secret_file
from dsh_hookspecs.errors import ToolError
from dsh_hookspecs.execution import FileInfo, FileReader, FileWriter, Policy
from dsh_plugins.execution.access import Level, absolute, is_within
from dsh_plugins.execution.files import MAX_READ_BYTES, drafted, opened_parent, overwrite
from dsh_plugins.execution.policy_rules import rules_of

if TYPE_CHECKING:
    from dsh_core import Context
    from dsh_plugins.execution.scratch import Scratch

inject = ("scratch",)
provides = ("fs",)


def apply(ctx: Context) -> None:
    def redact(text: str) -> str:
        from dsh_plugins.kit.redaction import redacted  # the far end of a connection has no kit

        return redacted(ctx, text)

    ctx.provide("fs", LocalFs(ctx.scratch, ctx.launch.env, redact))


class _File:
    info: FileInfo

    def __init__(self, file: BinaryIO, path: str) -> None:
        self._file, self.path = file, path

    async def read(self, size: int) -> bytes:
        await trio.lowlevel.checkpoint()
        return self._file.read(size)

    async def write(self, data: bytes) -> None:
        await trio.lowlevel.checkpoint()
        with _translated(self.path):
            self._file.write(data)
            self._file.flush()


class LocalFs:
    def __init__(
        self, scratch: Scratch, env: Mapping[str, str], redact: Callable[[str], str] | None = None
    ) -> None:
        self.scratch, self._redact = scratch, redact
        self._home = env.get("HOME") or os.path.expanduser("~")

    async def resolve(self, path: str, cwd: str) -> str:
        if not path.strip() or "\0" in path:
            raise ToolError(f"{path!r} is not a valid path.", "INVALID_ARGS")
        if path.startswith("$TMPDIR/"):
            path = self.scratch.temp + path.removeprefix("$TMPDIR")
        real = os.path.realpath(path := absolute(path, cwd, self._home))
        if real != path and is_secret_file(path):
            self.scratch.linked_secret_files.add(real)
        return real

    async def stat(self, path: str, policy: Policy) -> FileInfo | None:
        path, place = self._locate(path, policy)
        with _translated(path), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return _info(path, os.lstat(place))
        return None

    @contextlib.asynccontextmanager
    async def open(self, path: str, policy: Policy) -> AsyncIterator[FileReader]:
        path, place = self._locate(path, policy)
        if place != path and os.path.exists(path) and not os.path.lexists(place):
            problem = f"you have a /tmp of your own, and {path} is in the user's"
            raise ToolError(f"{problem}. {_how_to_open(path)}", "FS_SANDBOX_DENIED")
        with _opened(path, place) as file:
            reader = _File(file, path)
            info = _require_file(_info(path, os.fstat(file.fileno())))
            if self._masks(place, policy):
                content = _secret_file(file, info)
                shown = self.scratch.views.secret_files.masked(place, content)
                reader, info = _File(io.BytesIO(shown), path), info._replace(size=len(shown))
            reader.info = info
            yield reader

    async def write(self, path: str, data: bytes, policy: Policy, version: str | None) -> FileInfo:
        path, place = self._locate(path, policy)
        if not self._may_write(place, policy):
            raise ToolError(
                f"the sandbox ({policy.mode}) does not let you write {path}."
                " To ask the user, use write or edit with sandbox_permissions and a justification.",
                "FS_SANDBOX_DENIED",
            )
        has_secrets = False
        if self._masks(place, policy):
            shown, data = data, self._with_secrets(path, place, data, version)
            has_secrets = shown != data
        with _translated(path):
            old, new = await trio.to_thread.run_sync(_replace, place, data, version, has_secrets)
            if old and old.st_nlink > new.st_nlink:
                await self._keep_hard_links(place, old, policy)
                new = os.lstat(place)
        return _info(path, new)

    def _may_write(self, place: str, policy: Policy) -> bool:
        return policy.mode == "danger-full-access" or self.scratch.views.may_write(place, policy)

    async def _keep_hard_links(self, place: str, old: os.stat_result, policy: Policy) -> None:
        from dsh_plugins.execution.hard_links import other_names, relink

        with trio.CancelScope(shield=True):
            for name in await trio.to_thread.run_sync(other_names, place, old, policy.workspace):
                if self._may_write(name, policy):
                    relink(place, name)

    @contextlib.asynccontextmanager
    async def scratch_file(self, prefix: str) -> AsyncIterator[FileWriter]:
        from dsh_plugins.execution.redacted_file import RedactedFile

        with _translated(self.scratch.output):
            fd, path = tempfile.mkstemp(".txt", f"{prefix}-", self.scratch.output)
        with open(fd, "wb") as file:
            if self._redact is None:
                yield _File(file, path)
                return
            async with contextlib.aclosing(RedactedFile(_File(file, path), self._redact)) as clean:
                yield clean

    def _locate(self, path: str, policy: Policy) -> tuple[str, str]:
        """Check that a path may be read. Return it with its place, which differs in /tmp."""
        path = place = os.path.realpath(path)
        # This process has keys in its environment and memory, which /proc would show.
        if path.startswith("/proc/") and path[6].isdigit():
            raise ToolError(
                f"{path} may hold secrets, so it is closed to you.", "FS_SANDBOX_DENIED"
            )
        if policy.mode == "danger-full-access":
            return path, place
        rules = rules_of(policy, self._home)
        if rules.access.level_in_any_case(path) is not Level.HIDDEN or rules.is_ordinary(path):
            return path, place
        views = self.scratch.views
        access = views.access(policy)
        if access.level_in_any_case(path) is not Level.HIDDEN:
            return path, place
        # An entry of /tmp that leads to something open, such as the workspace, is not private.
        entry = "/".join(path.split("/")[: rules.tmp.count("/") + 2])
        opened = (rule for rule, level in access.items() if level is not Level.HIDDEN)
        is_on_the_way = entry != rules.tmp and any(is_within(rule, [entry]) for rule in opened)
        if access.rule_for(path) == rules.tmp and not is_on_the_way:
            if not views.can_mount:
                problem = f"/tmp is closed on this machine. Use $TMPDIR. {_how_to_open(path)}"
                raise ToolError(problem, "FS_SANDBOX_DENIED")
            private = views.private_tmp(policy)
            place = private + path.removeprefix(rules.tmp)
            if (real := os.path.realpath(place)) == place or is_within(real, [private]):
                return path, real
            if not is_within(real, [rules.tmp]) or access.rule_for(real) != rules.tmp:
                return self._locate(real, policy)
            return real, private + real.removeprefix(rules.tmp)
        problem = f"{path} may hold secrets, so it is closed to you."
        if rules.is_closed(path):
            problem += (
                f" {_how_to_open(path)} Commands have the home {views.stand_in(policy).path}."
            )
        raise ToolError(problem, "FS_SANDBOX_DENIED")

    def _masks(self, path: str, policy: Policy) -> bool:
        if policy.mode == "danger-full-access" or policy.reveals_secrets:
            return False
        if path.endswith(("/config", "/config.worktree")):
            from dsh_plugins.execution.protection.git_layout import is_config

            if is_config(path):
                return True
        return is_secret_file(path) or path in self.scratch.linked_secret_files

    def _with_secrets(self, path: str, place: str, data: bytes, version: str | None) -> bytes:
        original = b""
        if version is not None:
            with _opened(path, place) as file:
                original = _secret_file(file, _info(path, os.fstat(file.fileno())))
        try:
            return self.scratch.views.secret_files.restored(data, original)
        except ValueError as error:
            raise ToolError(
                f"{path} was not changed, since {error}. Keep each masked value in its variable."
                " To ask the user, call again with sandbox_permissions: secrets.",
                "FS_SANDBOX_DENIED",
            ) from None


def _how_to_open(path: str) -> str:
    return (
        "To ask the user, read it with bash, sandbox_permissions: readable and a sandbox_path."
        f" The user can also start dsh with --readable {path}."
    )


@contextlib.contextmanager
def _opened(path: str, place: str) -> Iterator[BinaryIO]:
    with _translated(path), opened_parent(place) as (folder, name):
        _require_file(_info(path, os.lstat(name, dir_fd=folder)))
        fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    with open(fd, "rb", buffering=0) as file:
        yield file


def _secret_file(file: BinaryIO, info: FileInfo) -> bytes:
    if info.size > MAX_READ_BYTES:
        problem = f"{info.path} may hold secrets, and at over 1 MiB is too large to be masked."
        raise ToolError(problem, "FS_TOO_LARGE")
    return file.read(MAX_READ_BYTES)


def _replace(
    path: str, data: bytes, version: str | None, in_place: bool
) -> tuple[os.stat_result | None, os.stat_result]:
    """Move a draft over a file, and return its status before and after.

    Running jobs would see the secrets in a draft, so a file with secrets is written `in_place`.
    """
    with opened_parent(path, create=True) as (folder, name):

        def unchanged() -> os.stat_result | None:
            try:
                status = os.lstat(name, dir_fd=folder)
            except FileNotFoundError:
                status = None
            if (status and _require_file(_info(path, status)).version) != version:
                raise ToolError(f"{path} has just been changed. Read it again.", "FS_STALE_VERSION")
            return status

        before = unchanged()
        if before and not before.st_mode & 0o222:
            raise ToolError(f"{path} is marked read-only.", "FS_PERMISSION")
        if before and in_place:
            return before, overwrite(name, data, folder, sync=True)
        with drafted(folder, 0o600 if before else 0o666) as (file, put_in_place):
            file.write(data)
            file.flush()
            if before:
                with contextlib.suppress(OSError):
                    os.fchown(file.fileno(), before.st_uid, before.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(before.st_mode))
            os.fsync(file)
            unchanged()
            put_in_place(name)
            return before, os.fstat(file.fileno())


def _info(path: str, status: os.stat_result) -> FileInfo:
    version = f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"
    if stat.S_ISREG(status.st_mode):
        return FileInfo(path, "file", status.st_size, version, status.st_nlink)
    return FileInfo(path, "folder" if stat.S_ISDIR(status.st_mode) else "other", 0, version)


def _require_file(info: FileInfo) -> FileInfo:
    if info.kind != "file":
        what = "a folder. List it with glob" if info.kind == "folder" else "not a regular file"
        raise ToolError(f"{info.path} is {what}.", "FS_NOT_REGULAR_FILE")
    return info


@contextlib.contextmanager
def _translated(path: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise ToolError(f"{path} does not exist.", "FS_NOT_FOUND") from error
    except OSError as error:
        code = "FS_PERMISSION" if isinstance(error, PermissionError) else "FS_IO"
        raise ToolError(f"{path}: {error.strerror}.", code) from error
