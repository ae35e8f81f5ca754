"""Runs several web searches at once, and merges what they find."""

import itertools
from collections.abc import Sequence

import trio

from dsh_core.tasks import open_nursery
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.metering import Meter
from dsh_hookspecs.search import Findings, Source, WebSearch
from dsh_plugins.kit import Agent, ToolError, ToolResult

SECONDS = 60
MAX_QUERIES = 4
_MAX_SNIPPET_CHARS = 600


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
            found[query] = await engine.search(query, limit)
            del causes[query]
            if (spent := found[query].spent) and (meter := agent.ctx.get(Meter)):
                meter.charge(agent, *spent)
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


def _entry(source: Source) -> str:
    heading = f"{source.title} ({source.date})" if source.date else source.title
    snippet = " ".join(source.snippet.split())[:_MAX_SNIPPET_CHARS]
    return "\n".join(filter(None, [heading, source.url, snippet]))
