"""Adds up what a session has used so far, for the gauge below the message box."""

from functools import reduce

from dsh_hookspecs import Json, events
from dsh_hookspecs.errors import ModelError, SessionError
from dsh_hookspecs.items import Item, Notice, ReplyItem, SideRequestItem, SubagentItem
from dsh_hookspecs.metering import Meter, Spend
from dsh_hookspecs.models import Header, Llm
from dsh_hookspecs.sessions import Sessions
from dsh_plugins.apps.web.session_views import SessionView
from dsh_plugins.kit import Agent
from dsh_plugins.kit.codec import decode_header
from dsh_plugins.kit.transcript import Transcript

_CHARS_PER_TOKEN = 4


def spend_of(meter: Meter, item: Item) -> Spend:
    """Return what an item's own request has cost. Most items have none."""
    match item:
        case ReplyItem(model=model, usage=usage, cost=cost):
            pass
        case SideRequestItem(ended=reply) if reply:
            model, usage, cost = reply.message.source, reply.usage, reply.cost
        case Notice(payload=events.UsageEstimated() as estimate):
            model, usage, cost = estimate.model, estimate.usage, estimate.cost
        case _:
            usage = None
    if usage is None:
        return Spend()
    return Spend(usage, meter.cost(model, usage, item.end) if cost is None else cost, 1)


class Tally:
    def __init__(self, meter: Meter, llm: Llm, sessions: Sessions) -> None:
        self._meter, self._llm, self._sessions = meter, llm, sessions
        self._cursor = 0
        self._counted: set[Item] = set()
        self._spend = Spend()
        self._children: dict[str, Spend] = {}
        self.header: Header | None = None
        self._steps = self._waited = self._writing = self._written = self._prompt = 0

    def totals(self, view: SessionView, agent: Agent | None) -> Json:
        """Return the figures of the gauge. A subagent counts once it has stopped."""
        changed, self._cursor = view.since(self._cursor), view.cursor
        ended = [item for item in changed if item.end is not None and item not in self._counted]
        self._counted.update(ended)
        self._spend = self._spend.plus(self._charge(ended, view.info.seed_length))
        for item in ended:
            self._count(item)
        spend = reduce(Spend.plus, self._children.values(), self._spend)
        window = self._window(agent)
        return {
            "window": window,
            "parts": self._parts(window[0]),
            "turns": view.transcript.turn,
            "steps": self._steps,
            "input": spend.usage.input_tokens,
            "output": spend.usage.output_tokens,
            "cached": spend.usage.cached_tokens,
            "cost": spend.cost,
            "firstTokenMs": self._waited / self._steps if self._steps else None,
            "tokensPerSecond": 1000 * self._written / self._writing if self._writing else None,
        }

    def tokens_of(self, child: str | None) -> int:
        return self._children.get(child or "", Spend()).tokens

    def _charge(self, items: list[Item], seed_length: int) -> Spend:
        """Return what the items have cost, and note what each of their subagents has."""
        own = [item for item in items if item.seq >= seed_length]
        ends = (item.ended for item in own if isinstance(item, SubagentItem))
        for id in {end.session_id for end in ends if end and end.session_id}:
            try:
                info = self._sessions.find(id)
                child = Transcript(self._sessions.read(info))
            except SessionError:
                continue  # it is another program's, whose cost is charged in the parent's log
            self._children[id] = self._charge(child.items, info.seed_length)
        spends = (spend_of(self._meter, item) for item in own)
        return reduce(Spend.plus, (spend for spend in spends if spend.requests), Spend())

    def _count(self, item: Item) -> None:
        if isinstance(item, Notice) and isinstance(item.payload, events.HeaderChanged):
            self.header = decode_header(item.data, self.header)
        elif isinstance(item, ReplyItem) and item.message and item.end:
            first = item.first_token_at or item.end
            self._steps += 1
            self._waited += first - item.start
            self._writing += item.end - first
            if item.usage:
                self._written += item.usage.output_tokens
                self._prompt = item.usage.input_tokens + item.usage.output_tokens

    def _window(self, agent: Agent | None) -> tuple[int, int]:
        """Return the tokens in use and the size of the window, which is 0 if it is unknown."""
        try:
            if agent:
                return self._meter.window(agent)
            route = self._llm.route(self.header.config) if self.header else None
        except ModelError:
            route = None
        return self._prompt, route.model.context_window if route else 0

    def _parts(self, used: int) -> list[int] | None:
        """Estimate the tokens of the system prompt, the tools and the messages."""
        if self.header is None:
            return None
        tools = sum(len(tool.description) + len(tool.parameters) for tool in self.header.tools)
        fixed = [size // _CHARS_PER_TOKEN for size in (len(self.header.system), tools)]
        return [*fixed, max(0, used - sum(fixed))]
