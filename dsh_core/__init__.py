"""The kernel: plugins, fibers, effects, dispatch, scopes, configuration and the launcher.

Plugins may import this package and its modules `convert`, `files`, `hiding`, `inventory`,
`profiles`, `secrets`, `stdio`, `tasks` and `wording`. The other modules are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from dsh_hookspecs import hookimpl, hookspec

if TYPE_CHECKING:
    from dsh_core.classes import inject, plugin
    from dsh_core.context import Context
    from dsh_core.fiber import Fiber, State
    from dsh_core.forms import Contribution, Service
    from dsh_core.kernel import Kernel, launch_from, open_kernel
    from dsh_core.loader import Loader, boot
    from dsh_core.scopes import Entry, Registry
    from dsh_core.services import with_caller
else:
    # On first use, so that importing one small module, or `__main__`, does not load the rest.
    def __getattr__(name: str) -> object:
        for module in _MODULES if name in __all__ else ():
            if name in (members := vars(import_module(f"dsh_core.{module}"))):
                return members[name]
        raise AttributeError(f"module 'dsh_core' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *__all__]


_MODULES = ("classes", "scopes", "services", "context", "forms", "fiber", "kernel", "loader")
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
