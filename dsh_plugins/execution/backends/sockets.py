"""The sockets that lead out of a sandbox, and a seccomp filter for where nothing finer exists."""

import errno
import os
import socket
import struct
from collections.abc import Mapping

from dsh_plugins.execution.helper_client import HelperFailed

_ARCHITECTURES = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}
"""The number of each in linux/audit.h, and that of its system call `socket`."""
_IO_URING_SETUP, _FIRST_X32_CALL = 425, 0x40000000
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_CALL, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.EACCES
_AF_NETLINK = 16


def ways_out(env: Mapping[str, str]) -> list[str]:
    """List the well-known sockets, and folders of sockets, whose servers run commands or sign."""
    paths = [
        "/run/docker.sock",
        "/run/containerd",
        "/run/podman",
        "/run/dbus",
        "/run/systemd/private",
        f"/run/user/{os.getuid()}",
        f"/tmp/tmux-{os.getuid()}",
        "/tmp/.X11-unix",
        env.get("SSH_AUTH_SOCK", ""),
        env.get("DOCKER_HOST", "").removeprefix("unix://"),
        env.get("DBUS_SESSION_BUS_ADDRESS", "").removeprefix("unix:path=").partition(",")[0],
    ]
    return [os.path.realpath(p) for p in paths if p.startswith("/") and os.path.exists(p)]


def seccomp_filter(*, network: bool, unix: bool) -> bytes:
    """Build a filter that lets only these kinds of socket be made. Socket pairs still work."""
    if network and unix:
        return b""
    if (machine := os.uname().machine) not in _ARCHITECTURES:
        raise HelperFailed(f"it cannot close sockets on {machine}")
    architecture, socket_call = _ARCHITECTURES[machine]

    def when(test: int, value: int, verdict: int) -> list[tuple[int, int, int, int]]:
        return [(test, 0, 1, value), (_RETURN, 0, 0, verdict)]

    def unless_equal(value: int, verdict: int) -> list[tuple[int, int, int, int]]:
        return [(_IF_EQUAL, 1, 0, value), (_RETURN, 0, 0, verdict)]

    program = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        *unless_equal(architecture, _REFUSE),
        (_LOAD, 0, 0, _CALL),
        *when(_IF_AT_LEAST, _FIRST_X32_CALL, _REFUSE),
        *when(_IF_EQUAL, _IO_URING_SETUP, _REFUSE),  # a ring can make sockets too
        *unless_equal(socket_call, _ALLOW),
        (_LOAD, 0, 0, _FIRST_ARGUMENT),
        *when(_IF_EQUAL, socket.AF_UNIX, _ALLOW if unix else _REFUSE),
        *when(_IF_EQUAL, _AF_NETLINK, _ALLOW),
        (_RETURN, 0, 0, _ALLOW if network else _REFUSE),
    ]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)
