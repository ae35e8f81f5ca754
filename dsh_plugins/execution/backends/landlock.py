"""Landlock rulesets. The numbers are those of linux/landlock.h."""

import contextlib
import ctypes
import os
import stat
import struct
import sys
from collections.abc import Mapping
from functools import cache

from dsh_hookspecs.errors import ToolError
from dsh_plugins.execution.access import Access, Level, upwards
from dsh_plugins.execution.backends.sockets import seccomp_filter, ways_out
from dsh_plugins.execution.files import O_PATH
from dsh_plugins.execution.helper_client import Confinement, HelperFailed
from dsh_plugins.execution.views import View

_CREATE_RULESET, _ADD_RULE = 444, 445
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 1 << 1, 1 << 2, 1 << 3
_MAKE_DEVICES = 1 << 6 | 1 << 11
_REFER, _TRUNCATE, _RESOLVE_UNIX = 1 << 13, 1 << 14, 1 << 16
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_ALL_FILE_SYSTEM = (1 << 15) - 1
_SCOPE_ABSTRACT_SOCKETS, _SCOPE_SIGNALS = 1, 2
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "shm")
_LIBC = ctypes.CDLL(None, use_errno=True)

MINIMUM_ABI = 3
"""Linux 6.2. Before that, any file could be truncated."""


def _syscall(number: int, *arguments: object) -> int:
    result: int = _LIBC.syscall(number, *arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


@cache
def abi() -> int:
    """Return the kernel's version of Landlock, or 0 if it has none."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            return _syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1)
    return 0


def confinement(view: View, env: Mapping[str, str], *, keep_dac: bool) -> Confinement:
    if abi() < MINIMUM_ABI:
        raise HelperFailed("it needs Linux 6.2 or later, with Landlock enabled")
    # No file in a readable folder can be masked, so the secrets must have no way out.
    is_offline = view.network and bool(view.masks or view.has_exposed_secrets)
    network = view.network and not is_offline
    # Older kernels cannot tell one Unix socket from another: if one leads out, all are closed.
    program = seccomp_filter(network=network, unix=abi() >= 9 or not ways_out(env))
    # cargo and others look in the folders above the workspace, and fail at a file that is closed.
    access = Access(dict.fromkeys(view.harmless_settings, Level.READ) | view.access)
    ruleset = _full_ruleset(access)
    return Confinement((), ruleset, keep_dac, seccomp=program, is_offline_for_secrets=is_offline)


def gaps() -> list[str]:
    found = [
        "hooks and other protected files can be changed, and are put back after the call",
        "a hook or git alias that you add while a command is busy is set aside, with a way back",
        "secret files cannot be masked, so commands are offline once the workspace has one",
        "commands can change secret files, and scripts can use the files that your rules deny",
        "jobs that are online are stopped when a secret file is made",
        "/tmp cannot be private, so it is closed and commands must use $TMPDIR",
        "the mode and times of files outside the workspace can be changed",
        "the names in your home, in /tmp and in secret folders can be listed",
        "/dev/shm and the user's other terminals can be used",
    ]
    if abi() < 6:
        found.append("other processes can be signalled")
    if abi() < 9:
        found.append("Unix sockets are open unless a well-known one exists")
    return found


def socket_ruleset() -> int | None:
    """Make a ruleset that only closes outside Unix sockets, which read-only mounts leave open."""
    if abi() < 6:
        return None
    ruleset = _create(_REFER | _RESOLVE_UNIX if abi() >= 9 else 0)
    if abi() >= 9:
        _allow(ruleset, "/", _REFER)  # a ruleset that names any file right denies this one too
    return ruleset


def _full_ruleset(access: Access) -> int:
    for secret in access.with_level(Level.HIDDEN):
        if access.level(os.path.dirname(secret)) is Level.WRITE:
            raise ToolError(
                f"Landlock cannot hide {secret} inside a writable folder."
                " Work in a folder that does not hold it, or install bubblewrap.",
                "SANDBOX_UNAVAILABLE",
            )
    ruleset = _create(_ALL_FILE_SYSTEM | (_RESOLVE_UNIX if abi() >= 9 else 0))
    _allow(ruleset, "/", _READ_DIR)
    # Rules only add. To keep a secret, allow each neighbour on the way down to it.
    hidden = [*access.with_level(Level.HIDDEN), "/dev"]
    on_the_way = {folder for secret in hidden for folder in upwards(secret)}
    readable = set(access.with_level(Level.READ))
    for folder in on_the_way.difference(hidden):
        with contextlib.suppress(OSError):
            readable.update(os.path.join(folder, name) for name in os.listdir(folder))
    for path in readable - on_the_way:
        if access.level(path) is not Level.HIDDEN:
            _allow(ruleset, path, _READ_FILE | _EXECUTE)
    for path in (*access.with_level(Level.WRITE), *(f"/dev/{name}" for name in _DEVICES)):
        _allow(ruleset, path, _ALL_FILE_SYSTEM & ~_MAKE_DEVICES)
    _allow(ruleset, "/dev/pts", _READ_FILE | _WRITE_FILE)
    return ruleset


def _create(file_rights: int) -> int:
    scopes = _SCOPE_ABSTRACT_SOCKETS | _SCOPE_SIGNALS if abi() >= 6 else 0
    attributes = struct.pack("QQQ", file_rights, 0, scopes)
    return _syscall(_CREATE_RULESET, attributes, ctypes.c_size_t(len(attributes)), 0)


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        fd = os.open(path, O_PATH | os.O_NOFOLLOW)
    except OSError:
        return
    try:
        mode = os.fstat(fd).st_mode
        # A running command may have swapped a folder on the way for a link.
        is_diverted = rights & _WRITE_FILE and os.readlink(f"/proc/self/fd/{fd}") != path
        if not (stat.S_ISLNK(mode) or is_diverted):
            rule = struct.pack("=Qi", rights if stat.S_ISDIR(mode) else rights & _FILE_RIGHTS, fd)
            _syscall(_ADD_RULE, ruleset, 1, rule, 0)
    finally:
        os.close(fd)
