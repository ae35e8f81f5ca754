"""The kernel: plugins, fibers, effects, dispatch, scopes, configuration and the launcher.

Plugins may import this package and its modules `convert`, `files`, `hiding`, `inventory`,
`profiles`, `secrets`, `stdio`, `tasks` and `wording`. The other modules are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dsh_core.exports import *  # noqa: F403
else:
    # On first use, so that importing one small module, or `__main__`, does not load the rest.
    def __getattr__(name):
        exports = import_module("dsh_core.exports")
        globals().update({key: getattr(exports, key) for key in ["__all__", *exports.__all__]})
        if name not in globals():
            raise AttributeError(f"module 'dsh_core' has no attribute {name!r}")
        return globals()[name]
