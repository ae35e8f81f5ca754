"""Splits what a session cost among the parts of its requests, and explains its cache misses.

Providers count whole requests, so each request's tokens are shared out by the size of its parts.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache, reduce
from itertools import takewhile
from operator import eq
from typing import Any, NamedTuple

from dsh_hookspecs import events
from dsh_hookspecs.events import Event
from dsh_hookspecs.messages import ImageBlock, Message, ResultBlock
from dsh_hookspecs.metering import Meter, Spend
from dsh_hookspecs.models import Header, Section, ToolSchema, Usage
from dsh_hookspecs.payloads import Payload
from dsh_hookspecs.session_query import Breakdown, CacheMiss, Share
from dsh_hookspecs.sessions import History
from dsh_plugins.kit.folds import HistoryFold
from dsh_plugins.sessions.family import Family
from dsh_plugins.sessions.reading import retitled
from dsh_plugins.sessions.requests import as_reply
from dsh_plugins.sessions.state import SessionState
from dsh_plugins.sessions.store import SessionStore

Source = tuple[Any, str, str]
"""The kind, name and plugin of a `Share`."""
Sizes = Counter[Source]
Charge = tuple[str, Spend]
"""A model, and what one request to it has used."""
_OUTPUT: Source = ("reply", "output", "")
_MESSAGE_BYTES = 32
_IMAGE_BYTES = 4000

_FROM_A_PLUGIN = re.compile(r"\n\(From the plugin ([\w-]+)\)\Z")
_PLUGINS_SERVER = re.compile(r"(?m)^.{0,4}?mcp__plugin_([^_\s]+)_.*")
"""These two find what the skills, commands and servers of a marketplace's plugin have added."""


class _Sent(NamedTuple):
    header: Header
    history: History
    sizes: Sizes
    tokens: int
    time: int


def break_down(store: SessionStore, meter: Meter, id: str) -> Breakdown:
    info = store.find(id)
    ledger = _Ledger(meter)
    ledger.read(store.read(info), info.seed_length)
    family = Family(store, info)
    for child in family.children(info):
        title = ledger.labels.get(child.id) or reduce(retitled, store.read(child), "") or child.id
        for member in family.with_descendants(child):
            for event, _, spend in meter.charges(store.read(member)):
                if event.seq >= member.seed_length:
                    ledger.add_whole(("subagent", title, ""), spend)
    total = ledger.total
    return Breakdown(total.requests, total.usage, total.cost, ledger.shares(), ledger.misses)


class _Ledger:
    def __init__(self, meter: Meter) -> None:
        self.total = Spend()
        self.misses: list[CacheMiss] = []
        self.labels: dict[str | None, str] = {}
        """The label of each subagent, by its session's id."""
        self._meter = meter
        self._tokens: defaultdict[Source, float] = defaultdict(float)
        self._usd: defaultdict[Source, float] = defaultdict(float)
        self._unpriced: set[Source] = set()
        self._history_sizes = HistoryFold(Sizes, _add_message)
        self._tool_owners: dict[str, str] = {}
        self._last: _Sent | None = None
        self._rewrites: list[tuple[str, str]] = []
        self._compacting = self._has_cached = False

    def read(self, log: Iterable[Event], first_own: int) -> None:
        """Add up a log in one pass, so that a long one need not be held in memory."""
        state = SessionState()
        for event, payload, charge in _with_charges(self._meter, log):
            model, spend = charge or ("", Spend(requests=1))
            if as_reply(payload) and state.header:
                self._step(state, state.header, event, model, spend, event.seq >= first_own)
            elif charge and event.seq >= first_own:
                self.add_whole(("side", getattr(payload, "purpose", "failed attempts"), ""), spend)
            elif isinstance(payload, events.SubagentStarted):
                self.labels[payload.session_id] = payload.label
            self._note_rewrite(payload)
            state.apply(event, payload)

    def add_whole(self, source: Source, spend: Spend) -> None:
        self.total = self.total.plus(spend)
        self._add(source, spend.tokens, spend.cost)

    def shares(self) -> list[Share]:
        shares, exact, rounded = [], 0.0, 0
        for source, tokens in sorted(self._tokens.items(), key=lambda item: -item[1]):
            kind, name, plugin = source
            plugin = plugin or (self._tool_owners.get(name, "") if kind == "result" else "")
            exact += tokens
            usd = None if source in self._unpriced else self._usd[source]
            shares.append(Share(kind, name, plugin, round(exact) - rounded, usd))
            rounded = round(exact)  # rounding the running sum keeps the total
        return sorted((s for s in shares if s.tokens), key=lambda share: -share.tokens)

    def _step(
        self, state: SessionState, header: Header, event: Event, model: str, spend: Spend, own: bool
    ) -> None:
        sizes = _header_sizes(header) + self._history_sizes(state.history)
        sent = _Sent(header, state.history, sizes, spend.usage.input_tokens, event.time)
        last, self._last = self._last, sent
        if not last or last.header is not header:
            self._tool_owners |= {tool.name: tool.source for tool in header.tools}
        reused = self._reused(last, sent) if last else Sizes()
        if own:
            self.total = self.total.plus(spend)
            self._share_out(sent, reused, model, spend)
            if last:
                self._explain(last, sent, reused, spend.usage, (state.turn, state.step))
        self._rewrites.clear()

    def _reused(self, last: _Sent, sent: _Sent) -> Sizes:
        """Measure the start that two requests have in common."""
        if last.header.config.name != sent.header.config.name:
            return Sizes()
        if last.header is not sent.header:
            before, after = list(_header_parts(last.header)), list(_header_parts(sent.header))
            if before != after:
                same = takewhile(lambda pair: eq(*pair), zip(before, after, strict=False))
                return Sizes({source: len(text.encode()) for (source, text), _ in same})
        if last.history.lineage is sent.history.lineage:
            return last.sizes
        sizes = _header_sizes(sent.header).copy()
        for old, new in zip(last.history, sent.history, strict=False):
            if old.content != new.content:
                break
            _add_message(sizes, old)
        return sizes

    def _share_out(self, sent: _Sent, reused: Sizes, model: str, spend: Spend) -> None:
        usage, whole = spend.usage, sent.sizes.total() or 1
        # What was cached is first the start that was sent before, then the rest evenly.
        cached_size, reused_size = whole * usage.cached_tokens / (sent.tokens or 1), reused.total()
        of_reused = min(1, cached_size / (reused_size or 1))
        of_rest = max(0, cached_size - reused_size) / (whole - reused_size or 1)
        cached_usd, fresh_usd, output_usd = self._split_price(model, spend, sent.time)
        for source, size in sent.sizes.items():
            cached = reused[source] * of_reused + (size - reused[source]) * of_rest
            usd = cached_usd * cached / (cached_size or 1)
            usd += fresh_usd * (size - cached) / (whole - cached_size or 1)
            self._add(source, sent.tokens * size / whole, None if spend.cost is None else usd)
        self._add(_OUTPUT, usage.output_tokens, None if spend.cost is None else output_usd)

    def _split_price(self, model: str, spend: Spend, time: int) -> list[float]:
        """Split the logged cost by today's prices into cached input, other input and output."""
        usage = spend.usage
        fresh = usage.input_tokens - usage.cached_tokens
        parts = [
            Usage(usage.cached_tokens, cached_tokens=usage.cached_tokens),
            Usage(fresh, cache_write_tokens=usage.cache_write_tokens),
            Usage(output_tokens=usage.output_tokens),
        ]
        weights = [self._meter.cost(model, part, time) or 0.0 for part in parts]
        if not any(weights):
            weights = [part.input_tokens + part.output_tokens for part in parts]
        return [(spend.cost or 0) * weight / (sum(weights) or 1) for weight in weights]

    def _add(self, source: Source, tokens: float, usd: float | None) -> None:
        self._tokens[source] += tokens
        self._usd[source] += usd or 0
        if usd is None:
            self._unpriced.add(source)

    def _note_rewrite(self, payload: Payload | None) -> None:
        if isinstance(payload, events.CompactionStarted | events.CompactionEnded):
            self._compacting = isinstance(payload, events.CompactionStarted)
        elif isinstance(payload, events.Rewound):
            self._rewrites.append(("the session was rewound", "checkpoints"))
        elif isinstance(payload, events.HistoryRestored):
            self._rewrites.append(("a compaction was undone", "compaction"))
        elif isinstance(payload, events.MessageEvent) and payload.replaces:
            by = "compaction" if self._compacting else payload.message.source
            self._rewrites.append(("earlier messages were replaced", by))

    def _explain(
        self, last: _Sent, sent: _Sent, reused: Sizes, usage: Usage, place: tuple[int, int]
    ) -> None:
        before = last.sizes.total() or 1
        lost = round(last.tokens * (1 - reused.total() / before))
        causes = [*_header_changes(last.header, sent.header), *dict.fromkeys(self._rewrites)]
        if not causes or reused.total() >= before:
            # Without any sign that this provider caches, a count of zero means nothing.
            is_miss = self._has_cached and usage.cached_tokens < last.tokens / 2
            minutes = (sent.time - last.time) // 60_000
            expired = f"nothing changed; the provider dropped its cache within {minutes + 1} min"
            causes = (causes or [(expired, "")]) if is_miss else []
            lost = last.tokens - usage.cached_tokens
        self._has_cached |= usage.cached_tokens > 0
        if causes:
            plugins = ", ".join(dict.fromkeys(plugin for _, plugin in causes if plugin))
            self.misses.append(CacheMiss(*place, "; ".join(c for c, _ in causes), plugins, lost))


def _with_charges(
    meter: Meter, log: Iterable[Event]
) -> Iterator[tuple[Event, Payload | None, Charge | None]]:
    """Yield each event with its charge. A reply without usage takes the estimate before it."""
    waiting: list[tuple[Event, Payload | None, Charge | None]] = []  # from an estimate on
    for event in log:
        payload = event.payload
        charge = next(((model, spend) for _, model, spend in meter.charges([event])), None)
        is_estimate = charge and isinstance(payload, events.UsageEstimated)
        is_reply = as_reply(payload) or isinstance(payload, events.SideReply)
        if waiting and is_reply and not charge:
            charge, waiting[0] = waiting[0][2], (*waiting[0][:2], None)
        if is_estimate or is_reply or isinstance(payload, events.StepEnded):
            yield from waiting
            waiting = []
        if is_estimate or waiting:
            waiting.append((event, payload, charge))
        else:
            yield event, payload, charge
    yield from waiting


def _header_changes(old: Header, new: Header) -> Iterator[tuple[str, str]]:
    if old is new:
        return
    for setting, before, after in zip(old.config._fields, old.config, new.config, strict=True):
        if before != after:
            yield f"the {setting.replace('_', ' ')} went from {before} to {after}", ""
    yield from _part_changes(
        "prompt section", *({s.name: s for s in h.sections} for h in (old, new))
    )
    yield from _part_changes("tool", *({tool.name: tool for tool in h.tools} for h in (old, new)))


def _part_changes(
    noun: str, old: Mapping[str, Section | ToolSchema], new: Mapping[str, Section | ToolSchema]
) -> Iterator[tuple[str, str]]:
    for name, part in {**old, **new}.items():
        if name not in old or name not in new or old[name]._replace(source=part.source) != part:
            verb = "was added" if name not in old else "changed" if name in new else "was removed"
            yield f"the {noun} {name} {verb}", part.source
    if old.keys() == new.keys() and list(old) != list(new):
        yield f"the {noun}s changed their order", ""


def _header_parts(header: Header) -> Iterator[tuple[Source, str]]:
    for section in header.sections:
        yield ("section", section.name, section.source), section.text
    for tool in header.tools:
        yield ("schema", tool.name, tool.source), tool.name + tool.description + tool.parameters


@lru_cache(maxsize=4)
def _header_sizes(header: Header) -> Sizes:
    return Sizes({source: len(text.encode()) for source, text in _header_parts(header)})


def _add_message(sizes: Sizes, message: Message) -> None:
    source: Source
    if message.role == "assistant":
        source = ("reply", "sent again", "")
    elif message.role == "tool":
        server = _PLUGINS_SERVER.match(message.source)
        source = ("result", message.source, server[1] if server else "")
    elif message.source == "user":
        source = ("user", "messages", "")
    else:
        name, _, plugin = message.source.partition(":plugin:")
        source = ("context", name, plugin)
    if message.role != "assistant" and (signed := _FROM_A_PLUGIN.search(message.text[-200:])):
        source = (source[0], source[1], signed[1])
    if message.source == "fact:tools":  # one list names the tools of all servers
        for line in _PLUGINS_SERVER.finditer(message.text):
            sizes["context", message.source, line[1]] += len(line[0].encode())
            sizes[source] -= len(line[0].encode())
    sizes[source] += _MESSAGE_BYTES
    for block in message.content:
        text = getattr(block, "text", None) or getattr(block, "arguments", "")
        images = len(block.images) if isinstance(block, ResultBlock) else 0
        sizes[source] += len(text.encode())
        sizes[source] += _IMAGE_BYTES * (images + isinstance(block, ImageBlock))
