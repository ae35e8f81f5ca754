"""The `terminal` service: keeps what plugins add to the app, and passes their requests on to it."""

from __future__ import annotations

import base64
import itertools
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeVar

from dsh_core.tasks import Signal
from dsh_hookspecs import Undo
from dsh_hookspecs.conversations import Conversation
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.items import CallItem, Item, Update
from dsh_hookspecs.terminal import Option, Text
from dsh_plugins.apps.terminal.text import cleaned, one_line
from dsh_plugins.apps.terminal.viewport import Block
from dsh_plugins.kit import Agent, ConfigError, Context, with_caller

if TYPE_CHECKING:
    from dsh_plugins.apps.terminal.screen import Screen

_F = TypeVar("_F")
_NOT_RUNNING = "the terminal shows no session yet. Use this from a command, a key or a listener."


class Addition(NamedTuple, Generic[_F]):
    id: str
    function: _F
    plugin: str
    order: int
    description: str


class Additions(Generic[_F]):
    """What plugins have added of one kind. For the same id, the plugin of the later row wins."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self.current: dict[str, Addition[_F]] = {}
        """By id, sorted by `order` and then by row."""
        self._all: dict[int, tuple[Any, Addition[_F]]] = {}
        self._numbers, self._on_change = itertools.count(), on_change

    def add(self, caller: Context, id: str, function: _F, order: int = 0, about: str = "") -> Undo:
        if not callable(function):
            raise ConfigError(f"the terminal needs a function for {id!r}, not {function!r}.")
        number = next(self._numbers)

        def withdraw() -> None:
            del self._all[number]
            self._update()

        undo = caller.registration(withdraw)
        self._all[number] = caller.fiber.order, Addition(id, function, caller.name, order, about)
        self._update()
        return undo

    def _update(self) -> None:
        by_row = sorted(self._all.values(), key=lambda entry: entry[0])
        latest = {addition.id: addition for _, addition in by_row}
        self.current = dict(sorted(latest.items(), key=lambda entry: entry[1].order))
        self._on_change()


class TerminalService:
    def __init__(self) -> None:
        self.is_stale = True
        self.changes = Signal()
        self.status_items = Additions[Callable[[Agent], Text | None]](self.refresh)
        self.panels = Additions[Callable[[Agent], Iterable[Text]]](self.refresh)
        self.call_views = Additions[Callable[[CallItem, bool], Any]](self.refresh)
        self.keys = Additions[Callable[[Agent], object]](self._bind_keys)
        self.completers = Additions[Callable[[Agent, str], object]](self.refresh)
        self.pickers = Additions[Callable[[Agent], Awaitable[str | None]]](self.refresh)
        self.watchers = Additions[Callable[[Agent, Update], object]](self.refresh)
        self.early_notices: list[str] = []
        """The notices that were printed while plugins loaded, which the screen now covers."""
        self.shown: Conversation | None = None
        self._screen: Screen | None = None

    def attach(self, screen: Screen) -> None:
        self._screen = screen
        self._bind_keys()

    @with_caller
    def status_item(
        self, caller: Context, id: str, draw: Callable[[Agent], Text | None], *, order: int = 100
    ) -> Undo:
        return self.status_items.add(caller, id, draw, order)

    @with_caller
    def panel(
        self, caller: Context, id: str, draw: Callable[[Agent], Iterable[Text]], *, order: int = 100
    ) -> Undo:
        return self.panels.add(caller, id, draw, order)

    @with_caller
    def call_view(
        self, caller: Context, id: str, draw: Callable[[CallItem, bool], Iterable[Text] | None]
    ) -> Undo:
        return self.call_views.add(caller, id, draw)

    @with_caller
    def key(
        self, caller: Context, keys: str, run: Callable[[Agent], object], description: str
    ) -> Undo:
        from dsh_plugins.apps.terminal.keys import check_name

        check_name(keys)
        return self.keys.add(caller, keys, run, about=description)

    @with_caller
    def completions(
        self, caller: Context, command: str, find: Callable[[Agent, str], object]
    ) -> Undo:
        return self.completers.add(caller, command, find)

    @with_caller
    def picker(
        self, caller: Context, command: str, pick: Callable[[Agent], Awaitable[str | None]]
    ) -> Undo:
        return self.pickers.add(caller, command, pick)

    @with_caller
    def watch(self, caller: Context, id: str, listener: Callable[[Agent, Update], object]) -> Undo:
        return self.watchers.add(caller, id, listener)

    @property
    def conversation(self) -> Conversation:
        if self.shown is None:
            raise DshError(_NOT_RUNNING)
        return self.shown

    @property
    def screen(self) -> Screen:
        if self._screen is None:
            raise DshError(_NOT_RUNNING)
        return self._screen

    @property
    def width(self) -> int:
        return self.screen.width

    def refresh(self) -> None:
        self.is_stale = True
        self.changes.notify()

    def show(self, lines: Iterable[Text]) -> None:
        self.screen.show(cleaned(lines), gap=True)

    def insert(self, text: str) -> None:
        self.screen.insert(text)

    async def page(self, title: str, lines: Iterable[Text], *, from_end: bool = False) -> None:
        await self.screen.page(title, [Block([line]) for line in cleaned(lines)], from_end=from_end)

    async def page_transcript(self, title: str, items: Iterable[Item]) -> None:
        from dsh_plugins.apps.terminal.drawing import whole_transcript

        await self.screen.page(title, whole_transcript(self, items), from_end=True)

    async def choose(
        self, question: str, options: Sequence[Option], *, search: bool = True, selected: int = 0
    ) -> int | None:
        from dsh_plugins.apps.terminal.dialog import Picker, Question

        dialog = (Picker if search else Question)(question, options, selected)
        return (await self.screen.ask(dialog)).choice if options else None

    def signal(self, kind: Literal["bell", "notification", "clipboard"], text: str = "") -> None:
        if kind == "clipboard":
            encoded = base64.b64encode(text.encode(errors="replace")).decode()
            self.screen.send_sequence(f"\x1b]52;c;{encoded}\a")
        else:  # the prefix keeps a text such as `4;1` from being read as another command
            self.screen.send_sequence("\a" if kind == "bell" else f"\x1b]9;dsh: {one_line(text)}\a")

    def _bind_keys(self) -> None:
        if self._screen:
            self._screen.bind(self.keys.current)
