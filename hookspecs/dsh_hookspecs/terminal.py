"""The terminal app, and what plugins add to it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from dsh_hookspecs import Undo
    from dsh_hookspecs.agents import Agent
    from dsh_hookspecs.conversations import Conversation
    from dsh_hookspecs.items import CallItem, Item, Update

Text = str | Sequence[tuple[str, str]]
"""Plain text, or pieces of (style, text). Control characters are removed from it.

A style is `bold`, `dim`, `accent`, `good`, `warn`, `bad` or empty. Each is readable on light and
dark backgrounds.
"""


class Option(NamedTuple):
    """One entry of a picker, a question or a list of completions."""

    label: str
    detail: str = ""
    """A remark that is shown after the label. A picker searches it too."""
    key: str = ""
    """A letter that chooses it in a question."""
    preview: Callable[[], Awaitable[Iterable[Text]]] | None = None
    """Gives the lines to show while it is selected."""


class Terminal(Protocol):
    """The service that extends the terminal app. Additions last until their plugin unloads.

    An addition replaces the one with the same id from an earlier row. Functions that draw are
    called up to twenty times a second, so they must be cheap and cannot be async.
    """

    def status_item(
        self, id: str, draw: Callable[[Agent], Text | None], *, order: int = 100
    ) -> Undo:
        """Add an item to the status line. It is left out while `draw` returns nothing."""

    def panel(self, id: str, draw: Callable[[Agent], Iterable[Text]], *, order: int = 100) -> Undo:
        """Add lines above the composer. Those that do not fit the window are cut."""

    def call_view(self, id: str, draw: Callable[[CallItem, bool], Iterable[Text] | None]) -> Undo:
        """Draw the lines below a call's heading, while it runs and when it has ended.

        The second argument is true in the pager, where nothing should be left out. Later rows are
        asked first, and None leaves the call to the others.
        """

    def key(self, keys: str, run: Callable[[Agent], object], description: str) -> Undo:
        """Bind keys such as `c-t`, `f2` or `escape t` (Alt-T). `run` may be async."""

    def completions(self, command: str, find: Callable[[Agent, str], object]) -> Undo:
        """Complete the arguments of a slash command, in place of the words in its hint.

        `find` gets the arguments before the word that is being typed. It returns `Option`s, and
        may be async.
        """

    def picker(self, command: str, pick: Callable[[Agent], Awaitable[str | None]]) -> Undo:
        """Call `pick` when a slash command is typed alone. It returns the arguments, or None."""

    def watch(self, id: str, listener: Callable[[Agent, Update], object]) -> Undo:
        """Call `listener` after each update of the shown conversation, also of its subagents."""

    @property
    def conversation(self) -> Conversation:
        """The conversation that is shown. This and all below need the app to be running."""

    @property
    def width(self) -> int:
        """The number of columns of the window."""

    def refresh(self) -> None:
        """Draw the status line and the panels again now, and not only within a second."""

    def show(self, lines: Iterable[Text]) -> None:
        """Add lines to the transcript on the screen."""

    def insert(self, text: str) -> None:
        """Insert text into the composer at the cursor."""

    async def page(self, title: str, lines: Iterable[Text], *, from_end: bool = False) -> None:
        """Show lines in the pager, until the user closes it."""

    async def page_transcript(self, title: str, items: Iterable[Item]) -> None:
        """Show the items of a session in the pager, with nothing left out."""

    async def choose(
        self, question: str, options: Sequence[Option], *, search: bool = True, selected: int = 0
    ) -> int | None:
        """Return the index of the option that the user chooses, or None for Esc.

        With `search`, typing filters the options. Without it, they are numbered, and the question
        takes no keys from a user who is typing, so it is safe to ask at any time.
        """

    def signal(self, kind: Literal["bell", "notification", "clipboard"], text: str = "") -> None:
        """Have the terminal ring its bell, show a desktop notification, or copy a text."""
