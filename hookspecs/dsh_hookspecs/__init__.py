"""The contracts between plugins: hook specs, service Protocols, messages and log events."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import pluggy

__all__ = ["Json", "Next", "Undo", "first", "hookimpl", "hookspec", "service"]

hookspec = pluggy.HookspecMarker("dsh")
hookimpl = pluggy.HookimplMarker("dsh")
first = service = hookspec(firstresult=True)

_T = TypeVar("_T")
Next = Callable[..., Awaitable[_T]]
"""The type of `call_next`."""
Json = dict[str, Any]
Undo = Callable[[], Any]
"""A function that withdraws a registration. Unloading its plugin does the same."""
