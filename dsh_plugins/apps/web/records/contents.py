"""Keeps the contents of finished calls and replies on disk. They are most of a long session."""

import copy
import os
import pickle
import tempfile
import weakref
from typing import TypeVar

from dsh_hookspecs import Json
from dsh_hookspecs.items import CallItem, Item, ReplyItem
from dsh_hookspecs.messages import Message
from dsh_hookspecs.tools import Action

_I = TypeVar("_I", bound=Item)
_PLACEHOLDERS: dict[type[Item], Json] = {
    CallItem: {"arguments": {}, "action": Action(), "text": "", "images": (), "meta": {}},
    ReplyItem: {"message": Message("assistant", (), ""), "pieces": []},
}
"""The fields that are moved out of each kind of item, and what is left in their place."""


class ContentFile:
    """A private file without a name, which is closed with this object."""

    def __init__(self) -> None:
        self._fd, self._size = -1, 0
        self._places: dict[Item, tuple[int, int]] = {}
        """The offset and length of each item's fields."""

    def move_out(self, item: Item) -> None:
        """Take the contents out of an item that has ended. On a full disk, they stay in it."""
        may_change = item.cut_off or (isinstance(item, ReplyItem) and not item.message)
        if may_change or not (placeholders := _PLACEHOLDERS.get(type(item))):
            return
        data = pickle.dumps([getattr(item, name) for name in placeholders])
        try:
            if os.pwrite(self._descriptor(), data, self._size) < len(data):
                return
        except OSError:
            return
        self._places[item] = self._size, len(data)
        self._size += len(data)
        for name, placeholder in placeholders.items():
            setattr(item, name, placeholder)

    def restored(self, item: _I) -> _I:
        """Return a copy of an item with its contents, or the item itself if it has them."""
        if item not in self._places:
            return item
        whole, (offset, length) = copy.copy(item), self._places[item]
        values = pickle.loads(os.pread(self._fd, length, offset))
        for name, value in zip(_PLACEHOLDERS[type(item)], values, strict=True):
            setattr(whole, name, value)
        return whole

    def _descriptor(self) -> int:
        if self._fd < 0:
            with tempfile.TemporaryFile() as file:
                self._fd = os.dup(file.fileno())
            weakref.finalize(self, os.close, self._fd)
        return self._fd
