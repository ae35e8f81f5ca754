"""The Trajectory tab: every item of a session, the exact request of a step, and the costs."""

from itertools import takewhile

import attrs
import trio

from dsh_hookspecs import Json, events
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.items import CallItem, Item, Notice, ReplyItem
from dsh_hookspecs.metering import Meter, Spend
from dsh_hookspecs.payloads import Payload
from dsh_hookspecs.session_query import SessionQuery
from dsh_hookspecs.sessions import SessionInfo, Sessions
from dsh_hookspecs.web import Web
from dsh_plugins.apps.web import STATIC
from dsh_plugins.apps.web.chat.tally import spend_of
from dsh_plugins.apps.web.records import rows
from dsh_plugins.apps.web.records.captions import caption
from dsh_plugins.apps.web.server.exchange import add_routes, route
from dsh_plugins.apps.web.session_views import SessionView, SessionViews
from dsh_plugins.apps.web.trajectory.request_parts import difference, parts_of
from dsh_plugins.kit import Context, inject, plugin

_MAX_STRING = 100_000


@plugin
class Trajectory:
    ctx: Context = inject()
    web: Web = inject()
    session_views: SessionViews = inject()
    sessions: Sessions = inject()
    meter: Meter = inject()

    def apply(self, ctx: Context) -> None:
        script, style = STATIC / "trajectory/trajectory.js", STATIC / "trajectory/trajectory.css"
        self.web.add("tab", "trajectory", title="Trajectory", order=10, script=script, style=style)
        add_routes(self.web, self)

    def _find(self, id: str, seq: int) -> tuple[SessionView, Item]:
        view = self.session_views.view(id)
        if item := view.item_at(seq):
            return view, item
        raise DshError(f"this session has no event {seq}.", "NOT_FOUND")

    @route("GET /sessions/{id}/records")
    async def _records(self, id: str, cursor: int = 0) -> Json:
        view = self.session_views.view(id)
        changed = [
            self._row(view.contents.restored(item), view.info) for item in view.since(cursor)
        ]
        rewound = [item.seq for item in view.transcript.items if item.rewound]
        return {"cursor": view.cursor, "rows": changed, "rewound": rewound}

    def _row(self, item: Item, info: SessionInfo) -> list[object]:
        """Return a record as a list, to keep thousands small. `records.js` names the fields."""
        kind, label, summary = caption(item, info.cwd)
        waited_until = item.approved_at if isinstance(item, CallItem) else None
        waited_until = item.first_token_at if isinstance(item, ReplyItem) else waited_until
        times = item.start, waited_until, item.end
        row: list[object] = [item.seq, kind, item.turn, item.step, *times, label, summary]
        # What a fork has copied was paid for in its original, and is not in its totals.
        spend = spend_of(self.meter, item) if item.seq >= info.seed_length else Spend()
        return [*row, item.failed, *((*spend.usage[:3], spend.cost) if spend.requests else ())]

    @route("GET /sessions/{id}/records/{seq:int}")
    async def _record(self, id: str, seq: int) -> Json:
        view, item = self._find(id, seq)
        log = takewhile(lambda event: event.seq <= item.last_seq, self.sessions.read(view.info))
        own = (event for event in log if event.seq in (item.seq, item.last_seq))
        return {
            "seq": item.seq,
            "item": rows.row(view, item),
            "tool": _schema(view, item) if isinstance(item, CallItem) else None,
            "events": await trio.to_thread.run_sync(list, (_cut(e._asdict()) for e in own)),
        }

    @route("GET /sessions/{id}/records/{seq:int}/request")
    async def _request(self, id: str, seq: int) -> list[Json]:
        _, item = self._find(id, seq)
        return parts_of(await self.ctx.require(SessionQuery).request(id, item.turn, item.step))

    @route("GET /sessions/{id}/records/{seq:int}/difference")
    async def _difference(self, id: str, seq: int) -> list[Json] | None:
        """Compare a step's request with the one before. The first has None."""
        (view, item), query = self._find(id, seq), self.ctx.require(SessionQuery)
        earlier = (r for r in view.backwards(item.seq) if isinstance(r, ReplyItem) and r.message)
        if (last := next(earlier, None)) is None:
            return None
        return difference(*[await query.request(id, r.turn, r.step) for r in (last, item)])

    @route("GET /sessions/{id}/matches")
    async def _matches(self, id: str, text: str = "") -> list[int]:
        view = self.session_views.view(id)
        items = map(view.contents.restored, view.transcript.items)
        return [item.seq for item in items if _mentions(item, text.casefold())]

    @route("GET /sessions/{id}/cost")
    async def _cost(self, id: str) -> Json:
        cost = await self.ctx.require(SessionQuery).cost(id)
        shares, misses = [s._asdict() for s in cost.shares], [m._asdict() for m in cost.misses]
        return cost._asdict() | {"usage": cost.usage._asdict(), "shares": shares, "misses": misses}


def _mentions(value: object, text: str) -> bool:
    """Say whether a text occurs in any string that an item holds."""
    if isinstance(value, str):
        return text in value.casefold()
    if isinstance(value, Payload):
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.values())
    elif attrs.has(kind := type(value)):
        value = [getattr(value, field.name) for field in attrs.fields(kind) if field.repr]
    return isinstance(value, list | tuple) and any(_mentions(part, text) for part in value)


def _schema(view: SessionView, call: CallItem) -> Json | None:
    """Return a call's tool as it was last described to the model."""
    notices = (item.payload for item in view.backwards(call.seq) if isinstance(item, Notice))
    tools = next((n.tools for n in notices if isinstance(n, events.HeaderChanged) and n.tools), ())
    return next((tool for tool in tools if tool["name"] == call.name), None)


def _cut(value: object) -> object:
    """Shorten each huge text in a JSON value, such as an image."""
    if isinstance(value, dict):
        return {key: _cut(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_cut, value)]
    if isinstance(value, str) and len(value) > _MAX_STRING:
        return f"{value[:200]}… ({len(value):,} characters)"
    return value
