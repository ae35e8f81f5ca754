"""The `storage` service."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import trio

from dsh_plugins.kit import Context, Service, with_caller

if TYPE_CHECKING:
    from dsh_plugins.management.shelf import Shelf

T = TypeVar("T")


class Storage(Service):
    name = "storage"

    @with_caller
    async def get(self, caller: Context, key: str, default: Any = None) -> Any:
        return await _use(caller, lambda shelf: shelf.get(key, default))

    @with_caller
    async def set(self, caller: Context, key: str, value: Any) -> None:
        await _use(caller, lambda shelf: shelf.set(key, value))

    @with_caller
    async def update(
        self, caller: Context, key: str, change: Callable[[Any], Any], default: Any = None
    ) -> Any:
        return await _use(caller, lambda shelf: shelf.set(key, change(shelf.get(key, default))))

    @with_caller
    async def delete(self, caller: Context, key: str) -> None:
        await _use(caller, lambda shelf: shelf.delete(key))

    @with_caller
    async def keys(self, caller: Context) -> list[str]:
        return await _use(caller, lambda shelf: shelf.keys())


async def _use(caller: Context, work: "Callable[[Shelf], T]") -> T:
    from dsh_plugins.management.shelf import transact

    folder = caller.launch.home / "storages"
    return await trio.to_thread.run_sync(transact, folder, caller.name, work)
