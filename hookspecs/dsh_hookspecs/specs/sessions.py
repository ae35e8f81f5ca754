"""The hooks about session logs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dsh_hookspecs import hookspec

if TYPE_CHECKING:
    from dsh_hookspecs.events import Event
    from dsh_hookspecs.sessions import Session


class SessionHooks:
    @hookspec
    def session_created(self, session: Session) -> None:
        """A session was created or opened for writing."""

    @hookspec
    def session_event(self, event: Event, session: Session) -> None:
        """An event was written. Each listener sees them in order, also if a listener appends."""

    @hookspec
    async def session_flush(self, session: Session) -> None:
        """The log has been synced: before tools run, and when a turn ends."""

    @hookspec
    def session_disposed(self, session: Session) -> None:
        """A session was closed."""
