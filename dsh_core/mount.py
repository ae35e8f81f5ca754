"""Makes the fibers below one context match a list of rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from dsh_core.code import Code
from dsh_core.config.rows import Row
from dsh_core.config.variables import interpolate
from dsh_core.context import Context
from dsh_core.discovery import Installed
from dsh_core.fiber import Fiber


class Mount:
    """The fibers of one list of rows, below one context."""

    def __init__(self, ctx: Context, installed: Installed) -> None:
        self._ctx, self._installed = ctx, installed
        self._mounted: dict[str, tuple[Row, Fiber]] = {}
        self._groups: dict[str, Mount] = {}

    def walk(self) -> Iterator[tuple[Row, Fiber]]:
        for id, mounted in self._mounted.items():
            yield mounted
            if id in self._groups:
                yield from self._groups[id].walk()

    async def update(self, rows: Sequence[Row]) -> None:
        """Start, restart and stop fibers to match `rows`. Unchanged rows keep running."""
        wanted = {row.id: row for row in rows if not row.disabled}
        for id, (old, fiber) in reversed(list(self._mounted.items())):
            if id not in wanted or _frame(old) != _frame(wanted[id]):
                del self._mounted[id]
                await fiber.dispose()
        for position, row in enumerate(wanted.values()):
            before, fiber = self._mounted.pop(row.id, None) or (None, self._fork(row))
            self._mounted[row.id] = row, fiber
            fiber.position = position - len(wanted)  # ahead of what a program mounts by hand
            if row.required:
                self._ctx.kernel.required.add(fiber)
            else:
                self._ctx.kernel.required.discard(fiber)
            if before and before.name == row.name:
                row.code = row.code or before.code
            if before is None or differs(before, row):
                self.restart(row, fiber)
            elif row.rows is not None and fiber.active:
                await self._groups[row.id].update(row.rows)
        self._ctx.kernel.listeners.reorder()

    def restart(self, row: Row, fiber: Fiber) -> None:
        async def group(ctx: Context) -> None:
            members = self._groups[row.id] = Mount(ctx, self._installed)
            ctx.on_unload(lambda: self._groups.pop(row.id))
            latest, _ = self._mounted[row.id]
            await members.update(latest.rows or [])

        def source() -> object:
            if row.rows is not None:
                return group
            row.code = row.code or Code(*self._installed.target(row.name))
            return row.code.plugin

        fiber.configure(source, partial(interpolate, row.config, self._ctx.launch.env), row.inject)

    def faults(self) -> dict[Fiber, str]:
        """Explain each fiber that is down, except those that only wait for another such fiber."""
        kernel = self._ctx.kernel
        rows = {fiber: row for row, fiber in self.walk()}
        below = self._ctx.fiber.walk()
        down = [f for f in below if f.error or (f in rows and not f.active)]
        claims = kernel.services.claims
        causes = [f for f in down if f.error or not all(map(claims.get, f.missing))]
        causes += islice(filter(kernel.cycle_from, down), 1)
        return {
            fiber: kernel.explain(fiber)
            + (f" {rows[fiber].place_of(fiber.error)}" if fiber in rows else "")
            for fiber in causes or down
        }

    def _fork(self, row: Row) -> Fiber:
        return self._ctx.fork(id=row.id, isolate=row.isolate)


def differs(old: Row, new: Row) -> bool:
    """Say whether changing a row from `old` to `new` restarts its plugin."""
    return _frame(old) != _frame(new) or _content(old) != _content(new)


def _frame(row: Row) -> object:
    return row.isolate, row.rows is None


def _content(row: Row) -> object:
    return row.name, row.config, row.inject, row.code
