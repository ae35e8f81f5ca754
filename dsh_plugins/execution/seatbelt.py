"""Seatbelt, the sandbox of macOS. Of the rules that match an operation, the last decides."""

import os
from collections.abc import Mapping

from dsh_plugins.execution.access import Access, Level, is_coverable
from dsh_plugins.execution.helper_client import Confinement, HelperFailed

PROGRAM = "/usr/bin/sandbox-exec"
# Other Mach services stay closed: through launchd or Apple events, a program would run outside.
_BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork sysctl-read user-preference-read pseudo-tty system-socket)
(allow ipc-posix-sem ipc-posix-shm file-read* file-map-executable)
(allow signal process-info* (target same-sandbox))
(allow file-write-data file-ioctl
  (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx" "/dev/dtracehelper")
  (subpath "/dev/fd") (regex #"^/dev/ttys[0-9]+$"))
(allow mach-lookup (global-name
  "com.apple.system.opendirectoryd.libinfo" "com.apple.system.opendirectoryd.membership"
  "com.apple.bsd.dirhelper" "com.apple.system.logger" "com.apple.system.notification_center"))"""
_NETWORK = """\
(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name
  "com.apple.SystemConfiguration.configd" "com.apple.SystemConfiguration.DNSConfiguration"
  "com.apple.networkd" "com.apple.ocspd" "com.apple.trustd.agent"))"""
_RULES = {
    Level.HIDDEN: "(deny file-read-data file-write* (subpath {0}))",
    Level.READ: "(allow file-read-data (subpath {0})) (deny file-write* (subpath {0}))",
    Level.WRITE: "(allow file-read-data file-write* network-bind network-outbound (subpath {0}))",
}


def confinement(
    access: Access, env: Mapping[str, str], *, network: bool, keep_dac: bool
) -> Confinement:
    if not os.path.exists(PROGRAM):
        raise HelperFailed(f"{PROGRAM} does not exist")
    return Confinement([PROGRAM, *arguments(access, network=network), "--"], carves_out=True)


def arguments(access: Access, *, network: bool) -> list[str]:
    """Paths go in as parameters, so that no name can be read as a rule."""
    # A protected path that does not exist is left to the monitor, so that `git init` works.
    rules = [
        (_RULES[level], path)
        for path, level in sorted(access.items())
        if level is not Level.READ or is_coverable(path)
    ]
    pinned = filter(os.path.exists, access.pinned())
    rules += [("(deny file-write-unlink (literal {0}))", folder) for folder in pinned]
    lines = [rule.format(f'(param "P{number}")') for number, (rule, _) in enumerate(rules)]
    values = [f"-DP{number}={path}" for number, (_, path) in enumerate(rules)]
    return ["-p", "\n".join([_BASE, _NETWORK if network else "", *lines]), *values]


def gaps() -> list[str]:
    return [
        "a process that starts a session of its own can outlive the run",
        "protected files that do not exist yet can be made, and are set aside after the call",
        "hooks and config of nested repositories can be changed, and are put back afterwards",
    ]
