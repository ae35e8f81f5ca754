"""Tools with which the model looks into the stored sessions of its own workspace."""

import contextlib
from typing import Annotated

import trio

from dsh_hookspecs import Json
from dsh_hookspecs.errors import SessionError
from dsh_hookspecs.events import Event, MessageEvent, ReplyChunk
from dsh_hookspecs.session_query import Hit, SessionQuery
from dsh_hookspecs.sessions import SessionInfo, Sessions
from dsh_plugins.kit import ToolCall, ToolError, inject, plugin, tool

Neighbours = Annotated[int, {"minimum": 0, "maximum": 50}]
MAX_HITS = 100
_query = tool(read_only=True, concurrent=True, timeout=30, kind="search")


@plugin
class SessionTools:
    sessions: Sessions = inject()
    session_query: SessionQuery = inject()

    @_query
    async def session_search(self, call: ToolCall, query: str) -> list[Json]:
        """Find other sessions of this workspace with a message that has all the words."""
        cwd = call.agent.session.info.cwd
        hits = await self.session_query.search(query, cwd, limit=MAX_HITS + 1)
        return [_hit(hit) for hit in hits if hit.session.info.id != call.agent.id][:MAX_HITS]

    @_query
    async def session_event_search(
        self, call: ToolCall, query: str, session_id: str = ""
    ) -> list[Json]:
        """Find the messages of one session (default: this one) that have all the words."""
        id = self._find(call, session_id).id
        hits = await self.session_query.search(query, id=id, limit=MAX_HITS)
        return [{"seq": hit.seq, "excerpt": hit.excerpt} for hit in hits]

    @_query
    async def session_trace(self, call: ToolCall, session_id: str = "") -> Json:
        """Show what a session was forked or delegated from, and what came from it."""
        info = self._find(call, session_id)
        all_here = await self.session_query.list(info.cwd, subagents=True)
        known = {summary.info.id: summary for summary in all_here}

        def brief(id: str) -> Json:
            return {"session_id": id, "title": known[id].title, "origin": known[id].info.origin}

        line = [info.id]
        while (parent := known[line[-1]].info.parent or "") in known and parent not in line:
            line.append(parent)
        children = [id for id, summary in known.items() if summary.info.parent == info.id]
        relatives = {"ancestors": [*map(brief, line[1:])], "children": [*map(brief, children)]}
        return brief(info.id) | relatives

    @_query
    async def session_event_trace(self, call: ToolCall, seq: int, session_id: str = "") -> Json:
        """Show which events an event's message replaced, and which replaced it."""
        from dsh_plugins.sessions.state import SessionState

        events = await self._events(call, session_id, seq)
        state, seqs = SessionState(), dict[str, int]()
        trace: Json = {"seq": seq, "type": events[seq].type, "replaces": [], "replaced_by": []}
        for event in events:
            if isinstance(payload := event.payload, MessageEvent):
                old = state.surface.within(payload.replaces) if payload.replaces else ()
                replaced = [seqs[message.id] for message in old]
                if event.seq == seq:
                    trace["replaces"] = replaced
                if seq in replaced:
                    trace["replaced_by"].append(event.seq)
                seqs[payload.message.id] = event.seq
            state.apply(event, payload)
        return trace

    @_query
    async def session_event_read(
        self,
        call: ToolCall,
        seq: int,
        session_id: str = "",
        before: Neighbours = 0,
        after: Neighbours = 0,
    ) -> list[Json]:
        """Read an event of a session in full, with some of its neighbours."""
        events = await self._events(call, session_id, seq)
        earlier, later = (
            [event for event in side if event.type != ReplyChunk.type]
            for side in (events[:seq], events[seq + 1 :])
        )
        chosen = [*earlier[max(0, len(earlier) - before) :], events[seq], *later[:after]]
        return [{"seq": event.seq, "type": event.type, "data": event.data} for event in chosen]

    def _find(self, call: ToolCall, id: str) -> SessionInfo:
        own = call.agent.session.info
        with contextlib.suppress(SessionError):
            info = self.sessions.find(id) if id else own
            if info.cwd == own.cwd:
                return info
        raise ToolError(f"this workspace has no session {id}.", "SESSION_NOT_FOUND")

    async def _events(self, call: ToolCall, id: str, seq: int) -> list[Event]:
        reading = self.sessions.read(self._find(call, id))
        events = await trio.to_thread.run_sync(lambda: list(reading))
        if not 0 <= seq < len(events):
            raise ToolError(f"seq must be from 0 to {len(events) - 1}.", "INVALID_ARGS")
        return events


def _hit(hit: Hit) -> Json:
    session = hit.session
    found = {"seq": hit.seq, "excerpt": hit.excerpt}
    return {"session_id": session.info.id, "title": session.title, **found}
