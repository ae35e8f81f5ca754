"""The kernel: plugins, fibers, effects, dispatch, scopes, configuration and the launcher."""

import gc

# Importing trio makes much that lasts and little garbage: collecting meanwhile only costs time.
_collecting = gc.isenabled()
gc.disable()
try:
    from dsh_core.classes import inject, plugin
    from dsh_core.context import Context
    from dsh_core.fiber import Fiber, State
    from dsh_core.forms import Contribution, Service
    from dsh_core.kernel import Kernel, launch_from, open_kernel
    from dsh_core.loader import Loader, boot
    from dsh_core.scopes import Entry, Registry
    from dsh_core.services import with_caller
    from dsh_hookspecs import hookimpl, hookspec
finally:
    if _collecting:
        gc.freeze()  # there and back counts it all as old, or the next collection would scan it
        gc.unfreeze()
        gc.enable()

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
