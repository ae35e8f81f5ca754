"""The `fs` service for this machine."""

from __future__ import annotations

import contextlib
import os
import stat
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import TYPE_CHECKING, BinaryIO

import trio

from dsh_hookspecs.errors import ToolError
from dsh_hookspecs.execution import FileInfo, FileReader, FileWriter, Policy
from dsh_plugins.execution import access
from dsh_plugins.execution.access import Level

if TYPE_CHECKING:
    from dsh_core import Context
    from dsh_plugins.execution.scratch import Scratch

inject = ("scratch",)
provides = ("fs",)
_FOLDER_FLAGS = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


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
        return access.resolve(path, cwd, self._home)

    async def stat(self, path: str, policy: Policy) -> FileInfo | None:
        path = self._readable(path, policy)
        with _translated(path), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return _info(path, os.lstat(path))
        return None

    @contextlib.asynccontextmanager
    async def open(self, path: str, policy: Policy) -> AsyncIterator[FileReader]:
        path = self._readable(path, policy)
        with _translated(path), _parent(path) as (folder, name):
            _require_file(_info(path, os.lstat(name, dir_fd=folder)))
            fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        with open(fd, "rb", buffering=0) as file:
            reader = _File(file, path)
            reader.info = _require_file(_info(path, os.fstat(fd)))
            yield reader

    async def write(self, path: str, data: bytes, policy: Policy, version: str | None) -> FileInfo:
        path = self._readable(path, policy)
        if not access.may_write(path, policy, self._home, self.scratch.temp):
            raise ToolError(
                f"the sandbox ({policy.mode}) does not let you write {path}."
                " To ask the user, use write or edit with sandbox_permissions and a justification.",
                "FS_SANDBOX_DENIED",
            )
        with _translated(path):
            return await trio.to_thread.run_sync(_replace, path, data, version)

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

    def _readable(self, path: str, policy: Policy) -> str:
        path = os.path.realpath(path)
        # This process has keys in its environment and memory, which /proc would show.
        is_process = path.startswith("/proc/") and path[6].isdigit()
        if (
            is_process
            or access.read_access(policy, self._home).level_in_any_case(path) is Level.HIDDEN
        ):
            raise ToolError(
                f"{path} may hold secrets, so it is closed to you.", "FS_SANDBOX_DENIED"
            )
        return path


@contextlib.contextmanager
def _parent(path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
    """Open a resolved path's folder without following links, in case one was swapped in since."""
    *names, last = path.split("/")[1:]
    folder = os.open("/", _FOLDER_FLAGS)
    try:
        for name in names:
            try:
                inner = os.open(name, _FOLDER_FLAGS, dir_fd=folder)
            except FileNotFoundError:
                if not create:
                    raise
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
                inner = os.open(name, _FOLDER_FLAGS, dir_fd=folder)
            os.close(folder)
            folder = inner
        yield folder, last or "."
    finally:
        os.close(folder)


def _replace(path: str, data: bytes, version: str | None) -> FileInfo:
    with _parent(path, create=True) as (folder, name):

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
        draft = f".dsh-{os.urandom(6).hex()}.tmp"
        mode = 0o600 if before else 0o666
        fd = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
        try:
            with open(fd, "wb") as file:
                file.write(data)
                file.flush()
                if before:
                    with contextlib.suppress(OSError):
                        os.fchown(fd, before.st_uid, before.st_gid)
                    os.fchmod(fd, stat.S_IMODE(before.st_mode))
                os.fsync(fd)
                unchanged()
                os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
                return _info(path, os.fstat(fd))
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(draft, dir_fd=folder)
            raise


def _info(path: str, status: os.stat_result) -> FileInfo:
    version = f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"
    if stat.S_ISREG(status.st_mode):
        return FileInfo(path, "file", status.st_size, version)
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
