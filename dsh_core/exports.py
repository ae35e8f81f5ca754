"""The public names of the package `dsh_core`."""

from dsh_core.classes import inject, plugin
from dsh_core.context import Context
from dsh_core.fiber import Fiber, State
from dsh_core.forms import Contribution, Service
from dsh_core.kernel import Kernel, launch_from, open_kernel
from dsh_core.loader import Loader, boot
from dsh_core.scopes import Entry, Registry
from dsh_core.services import with_caller
from dsh_hookspecs import hookimpl, hookspec

__all__ = [
    "Context",
    "Contribution",
    "Entry",
    "Fiber",
    "Kernel",
    "Loader",
    "Registry",
    "Service",
    "State",
    "boot",
    "hookimpl",
    "hookspec",
    "inject",
    "launch_from",
    "open_kernel",
    "plugin",
    "with_caller",
]
