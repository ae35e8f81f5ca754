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
        """Called when a session has been created or opened for writing."""

    @hookspec
    def session_event(self, event: Event, session: Session) -> None:
        """Called for each logged event. Events arrive in order, even if a listener logs more."""

    @hookspec
    async def session_flush(self, session: Session) -> None:
        """Called when the log has been saved to disk: before tools run, and when a turn ends."""

    @hookspec
    def session_disposed(self, session: Session) -> None:
        """Called when a session has been closed."""
