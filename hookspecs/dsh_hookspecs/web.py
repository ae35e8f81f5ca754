"""The page of `dsh web`, and what plugins put in it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

if TYPE_CHECKING:
    from starlette.requests import Request

    from dsh_hookspecs import Json, Undo

Slot = Literal["tab", "pane", "tool-card", "settings", "page"]
"""A place in the page.

`tab` is a view of a session, `pane` a view that opens beside the tabs, `tool-card` the body of the
card of the tool that the id names, `settings` a section of the settings, and `page` an element at
the end of every page.
"""

Render = Callable[["Json"], Any]
"""Gives a part's content, and may be async. It is given `session` (an id, or None) and `language`,
and for a card `call`. A `markupsafe.Markup` is HTML; anything else is shown as text."""

Handler = Callable[["Request"], Awaitable[object]]
"""Returns a Starlette response, or a value to send as JSON. A `DshError` is shown to the user."""


class Page(Protocol):
    """One open browser tab."""

    session: str | None
    """The id of the session that it shows."""
    memory: Json
    """Where a topic can note what it has sent to this tab. It is emptied when the session changes.
    """


class Web(Protocol):
    """The service that extends the page. Additions show at once, until their plugin unloads."""

    def add(
        self,
        slot: Slot,
        id: str,
        *,
        title: str = "",
        order: int = 100,
        icon: str = "plug",
        render: Render | None = None,
        script: Path | str | None = None,
        style: Path | str | None = None,
    ) -> Undo:
        """Add a part to a slot of the page. Of two parts with the same id, the later is shown.

        `script` and `style` are files or source text. The script is an ES module whose default
        export is called with the part's element and a context; it may return its own undo.
        `icon` names one of the page's icons, for the button of a pane.
        """

    def route(self, method: str, path: str, handler: Handler) -> Undo:
        """Serve `/api` + `path`, which may hold `{parameters}`. Requests need the access token."""

    def publish(self, topic: str, value: Callable[[Page], object]) -> Undo:
        """Send a JSON value to each open page whenever it changes and is not None.

        `value` is called twice a second and after `refresh`, so it must be cheap. It may be async.
        """

    def refresh(self) -> None:
        """Check the published values for changes now."""

    def sign_in_link(self) -> str | None:
        """Make a link that lets one more device in, or return None without a public address.

        It works once, within five minutes.
        """
