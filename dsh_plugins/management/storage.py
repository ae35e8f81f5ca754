"""The `storage` service. Each row's values are in a SQLite file of its own."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

import trio

from dsh_hookspecs.errors import DshError
from dsh_plugins.kit import Context, Service, with_caller

if TYPE_CHECKING:
    from sqlite3 import Connection

T = TypeVar("T")


class Storage(Service):
    name = "storage"

    @with_caller
    async def get(self, caller: Context, key: str, default: Any = None) -> Any:
        return await _transact(caller, lambda db: _read(db, key, default))

    @with_caller
    async def set(self, caller: Context, key: str, value: Any) -> None:
        await _transact(caller, lambda db: _write(db, key, value))

    @with_caller
    async def update(
        self, caller: Context, key: str, change: Callable[[Any], Any], default: Any = None
    ) -> Any:
        return await _transact(caller, lambda db: _write(db, key, change(_read(db, key, default))))

    @with_caller
    async def delete(self, caller: Context, key: str) -> None:
        await _transact(caller, lambda db: db.execute("DELETE FROM items WHERE key = ?", [key]))

    @with_caller
    async def keys(self, caller: Context) -> list[str]:
        query = "SELECT key FROM items ORDER BY key"
        return await _transact(caller, lambda db: [key for (key,) in db.execute(query)])


def _read(db: Connection, key: str, default: Any) -> Any:
    found = db.execute("SELECT value FROM items WHERE key = ?", [key]).fetchone()
    return json.loads(found[0]) if found else default


def _write(db: Connection, key: str, value: T) -> T:
    db.execute("REPLACE INTO items VALUES (?, ?)", [key, json.dumps(value)])
    return value


async def _transact(caller: Context, work: Callable[[Connection], T]) -> T:
    """Do all of `work` or none of it, with no other process coming in between."""
    import sqlite3

    def run(path: Path) -> T:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=30)) as db, db:
            db.execute("BEGIN IMMEDIATE")
            db.execute("CREATE TABLE IF NOT EXISTS items (key TEXT PRIMARY KEY, value TEXT)")
            return work(db)

    path = caller.launch.home / "storages" / f"{quote(caller.name, safe='')}.sqlite"
    try:
        return await trio.to_thread.run_sync(run, path)
    except sqlite3.DatabaseError as error:
        problem = f"{path} cannot be used: {error}. If it is damaged, move it aside."
        raise DshError(problem, "STORAGE") from error
