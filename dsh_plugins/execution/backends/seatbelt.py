"""Seatbelt, the sandbox of macOS. Of the rules that match an operation, the last decides."""

import os
from collections.abc import Mapping

from dsh_plugins.execution.access import Access, Level, is_coverable, upwards
from dsh_plugins.execution.helper_client import Confinement, HelperFailed
from dsh_plugins.execution.views import View

PROGRAM = "/usr/bin/sandbox-exec"
# Other Mach services stay closed: through launchd or Apple events, a program would run outside.
# Of the sysctls, kern.procargs2 stays closed, since it shows the environment of other processes.
_BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork user-preference-read pseudo-tty system-socket)
(allow ipc-posix-sem ipc-posix-shm file-read* file-map-executable)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name-prefix "kern.proc.pid.") (sysctl-name-prefix "kern.proc.pgrp.")
  (sysctl-name-prefix "net.routetable.")
  (sysctl-name "kern.argmax" "kern.boottime" "kern.hostname" "kern.maxfilesperproc" "kern.maxproc"
    "kern.ngroups" "kern.secure_kernel" "kern.usrstack64" "kern.version" "sysctl.proc_cputype"
    "kern.sysv.semmns" "sysctl.proc_translated" "vm.loadavg"))
(allow sysctl-write (sysctl-name "kern.grade_cputype"))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow file-write-data file-ioctl
  (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx" "/dev/dtracehelper") (subpath "/dev/fd"))
(allow mach-lookup (global-name
  "com.apple.system.opendirectoryd.libinfo" "com.apple.system.opendirectoryd.membership"
  "com.apple.bsd.dirhelper" "com.apple.system.logger" "com.apple.system.notification_center"
  "com.apple.cfprefsd.agent" "com.apple.cfprefsd.daemon" "com.apple.PowerManagement.control"))
(allow mach-lookup (local-name "com.apple.cfprefsd.agent"))"""
_NETWORK = """\
(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name
  "com.apple.SystemConfiguration.configd" "com.apple.SystemConfiguration.DNSConfiguration"
  "com.apple.SecurityServer" "com.apple.networkd" "com.apple.ocspd" "com.apple.trustd.agent"))"""
# Only the terminals that the sandbox has opened itself carry the extension. A bare `mktemp`
# ignores $TMPDIR, and uses the folder that the system keeps for the user.
_LAST = r"""(deny file-read-data (regex #"^/dev/ttys[0-9]+$"))
(allow file-ioctl (regex #"^/dev/ttys[0-9]+$"))
(allow file-read-data file-write-data
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow file-read-data file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/T/tmp\."))"""
_RULES = {
    Level.HIDDEN: "(deny file-read-data file-write* (subpath {0}))",
    Level.READ: "(allow file-read-data (subpath {0})) (deny file-write* (subpath {0}))",
    Level.WRITE: "(allow file-read-data file-write* network-bind network-outbound (subpath {0}))",
}


def confinement(view: View, env: Mapping[str, str], *, keep_dac: bool) -> Confinement:
    if not os.path.exists(PROGRAM):
        raise HelperFailed(f"{PROGRAM} does not exist")
    return Confinement(
        [PROGRAM, *arguments(view), "--"],
        carves_out=True,
        is_offline_for_secrets=view.network and _exposes_secrets(view),
    )


def arguments(view: View) -> list[str]:
    """Paths go in as parameters, so that no name can be read as a rule."""
    view = view.with_denied_paths_closed()
    access = Access(dict.fromkeys(view.harmless_settings, Level.READ) | view.access)
    # No file can be masked here, so a secret file is closed. git cannot do without its config.
    access |= {path: Level.HIDDEN for path in view.masks if not path.endswith("/config")}
    # A protected path that does not exist is left to the monitor, so that `git init` works.
    rules = [
        (_RULES[level], path)
        for path, level in sorted(access.items())
        if level is not Level.READ or is_coverable(path)
    ]
    # Tools list the folders above the one that they work in, if only to learn its name.
    above = {folder for path in access.with_level(Level.WRITE) for folder in upwards(path)}
    closed = sorted(folder for folder in above if access.level(folder) is Level.HIDDEN)
    rules += [("(allow file-read-data (literal {0}))", folder) for folder in closed]
    pinned = filter(os.path.exists, access.pinned())
    rules += [("(deny file-write-unlink (literal {0}))", folder) for folder in pinned]
    lines = [rule.format(f'(param "P{number}")') for number, (rule, _) in enumerate(rules)]
    values = [f"-DP{number}={path}" for number, (_, path) in enumerate(rules)]
    network = _NETWORK if view.network and not _exposes_secrets(view) else ""
    return ["-p", "\n".join([_BASE, network, *lines, _LAST]), *values]


def gaps() -> list[str]:
    return [
        "a process that starts a session of its own can outlive the run",
        "a command can create a protected file that does not exist yet; dsh then moves it aside",
        "git's config, and hooks of nested repositories, can be changed and are mended afterwards",
        "secret files cannot be masked, so commands cannot read them at all",
        "/tmp cannot be private, so it is closed and commands must use $TMPDIR",
        "the memory and the processes of commands are not bounded",
    ]


def _exposes_secrets(view: View) -> bool:
    return view.has_exposed_secrets or any(path.endswith("/config") for path in view.masks)
