"""Effects: actions taken for a plugin, each with a function that undoes it."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Sequence
from typing import Any

from dsh_core.tasks import settle
from dsh_hookspecs import Undo

Stack = dict["Effect", None]
"""Ordered like a list, and quick to leave from the middle."""


class Effect:
    """Call it to undo the effect, and await the result if that is async. Later calls do nothing."""

    __slots__ = ("_stacks", "_undo")

    def __init__(self, undo: Undo, stacks: Sequence[Stack]) -> None:
        self._undo: Undo | None = undo
        self._stacks = stacks
        for stack in stacks:
            stack[self] = None

    def __call__(self) -> Any:
        undo, self._undo = self._undo, None
        if undo is None:
            return None
        for stack in self._stacks:
            stack.pop(self, None)
        return undo()


def undo_in_reverse(undos: list[Undo]) -> Awaitable[None] | None:
    """Call the functions, last first. Return an awaitable only if one of them is async."""

    async def finish(pending: Any) -> None:
        await pending
        await settle(undo_in_reverse(undos))

    while undos:
        if inspect.isawaitable(pending := undos.pop()()):
            return finish(pending)
    return None
