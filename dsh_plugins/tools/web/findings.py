"""Runs several web searches at once, and merges what they find."""

import contextlib
import itertools
from collections.abc import Sequence

import trio

from dsh_core.tasks import open_nursery
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.metering import Meter
from dsh_hookspecs.models import Usage
from dsh_hookspecs.search import Findings, Source, WebSearch
from dsh_plugins.kit import Agent, ToolError, ToolResult

SECONDS = 60
MAX_QUERIES = 4
_MAX_SNIPPET_CHARS = 600
_RESERVED = Usage(30_000, 4096)
"""What a budget keeps free for a search that a model carries out, reading the pages it finds."""


async def search_all(
    agent: Agent, engine: WebSearch, queries: Sequence[str], limit: int
) -> ToolResult:
    """Run the queries at once. One that fails is reported beside the results of the others."""
    queries = list(dict.fromkeys(filter(None, map(str.strip, queries))))
    if not 0 < len(queries) <= MAX_QUERIES:
        raise ToolError(f"give 1 to {MAX_QUERIES} queries.", "INVALID_ARGS")
    found: dict[str, Findings] = {}
    causes = dict.fromkeys(queries, f"no answer in {SECONDS} s.")

    async def search(query: str) -> None:
        try:
            found[query] = await _paid_search(agent, engine, query, limit)
            del causes[query]
        except DshError as error:
            causes[query] = str(error)

    with trio.move_on_after(SECONDS):
        async with open_nursery() as nursery:
            for query in queries:
                nursery.start_soon(search, query)
    failures = [f"the search for {query!r} failed: {cause}" for query, cause in causes.items()]
    if not found:
        raise ToolError(failures[0], "WEB_FAILED")
    results = [found[query] for query in queries if query in found]
    unique: dict[str, Source] = {}
    for rank in itertools.zip_longest(*(result.sources for result in results)):
        for source in filter(None, rank):
            unique.setdefault(source.url, source)
    sources = [*unique.values()][:limit]
    parts = [result.answer for result in results if result.answer]
    parts += [*map(_entry, sources)] or ["No sources were found."]
    text = "\n\n".join([*parts, *(f"[{failure}]" for failure in failures)])
    return ToolResult(text, [source._asdict() for source in sources])


async def _paid_search(agent: Agent, engine: WebSearch, query: str, limit: int) -> Findings:
    meter, model = agent.ctx.get(Meter), getattr(engine, "model", "")
    most = _RESERVED if model else Usage()
    async with meter.reserve(agent, model, most) if meter else contextlib.nullcontext():
        found = await engine.search(query, limit)
        if meter and found.spent:
            meter.charge(agent, *found.spent, found.cost)
    if found.failure:
        raise DshError(found.failure)
    return found


def _entry(source: Source) -> str:
    heading = f"{source.title} ({source.date})" if source.date else source.title
    snippet = " ".join(source.snippet.split())[:_MAX_SNIPPET_CHARS]
    return "\n".join(filter(None, [heading, source.url, snippet]))
