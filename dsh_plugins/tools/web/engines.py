"""The wire formats of the search providers."""

from collections.abc import Callable
from functools import partial

from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.http import Http
from dsh_hookspecs.models import Usage
from dsh_hookspecs.search import Findings, Source
from dsh_plugins.kit import Context, json
from dsh_plugins.kit.http import host_of, request

_MAX_REPLY_BYTES = 8_000_000


async def deepseek(ctx: Context, query: str, model: str) -> Findings:
    """Search with the server-side tool of DeepSeek's Anthropic-style API."""
    provider = ctx.llm.providers().get("deepseek")
    if provider is None or not provider.api_key_env:
        raise DshError("DeepSeek is not configured. Enable the row web-search-exa instead.")
    root = provider.base_url.rstrip("/").removesuffix("/v1").removesuffix("/anthropic")
    body = {
        "model": model,
        "max_tokens": 4096,
        "messages": [{"role": "user", "content": f"Search the web, and answer briefly: {query}"}],
        "tools": [{"type": "web_search_20250305", "name": "web_search", "max_uses": 3}],
    }
    url, version = f"{root}/anthropic/v1/messages", {"anthropic-version": "2023-06-01"}
    read = partial(_read_message, f"deepseek/{model}")
    return await _post(ctx, url, provider.api_key_env, version, body, read)


def _read_message(model: str, reply: Json) -> Findings:
    blocks = reply["content"]
    searches = [block["content"] for block in blocks if block["type"] == "web_search_tool_result"]
    hits = [search for search in searches if isinstance(search, list)]
    if not hits:  # what the model says without a search is not a search result
        failure = searches[0]["error_code"] if searches else "DeepSeek made no search."
        return Findings([], spent=(model, _usage(reply)), failure=failure)
    texts = [block for block in blocks if block["type"] == "text"]
    quotes = {c.get("url"): c.get("cited_text") for b in texts for c in b.get("citations") or ()}
    sources = [
        Source(h["url"], h.get("title") or "", quotes.get(h["url"]) or "", h.get("page_age") or "")
        for search in hits
        for h in search
    ]
    answer = "".join(block["text"] for block in texts).strip()
    return Findings(sources, answer, (model, _usage(reply)))


def _usage(reply: Json) -> Usage:
    counts = reply.get("usage") or {}
    names = ("input", "cache_read_input", "cache_creation_input", "output")
    fresh, read, written, output = (int(counts.get(f"{name}_tokens") or 0) for name in names)
    return Usage(fresh + read + written, output, read, written)


async def exa(ctx: Context, query: str, limit: int, base_url: str, key_name: str) -> Findings:
    body = {"query": query, "numResults": limit, "contents": {"highlights": True}}
    return await _post(ctx, f"{base_url.rstrip('/')}/search", key_name, {}, body, _read_results)


def _read_results(reply: Json) -> Findings:
    def source(hit: Json) -> Source:
        snippet, date = " ".join(hit.get("highlights") or ()), hit.get("publishedDate") or ""
        return Source(hit["url"], hit.get("title") or "", snippet, date[:10])

    cost = float((reply.get("costDollars") or {}).get("total") or 0)
    return Findings([*map(source, reply["results"])], spent=("exa/search", Usage()), cost=cost)


async def _post(
    ctx: Context,
    url: str,
    key_name: str,
    headers: dict[str, str],
    query: Json,
    read: Callable[[Json], Findings],
) -> Findings:
    headers |= {"x-api-key": ctx.credentials.resolve(key_name), "content-type": "application/json"}
    async with request(ctx.require(Http), "POST", url, headers, json.dumps(query)) as response:
        body = await response.read(_MAX_REPLY_BYTES)
    if response.status != 200:
        words = ctx.credentials.redact(body.decode(errors="replace"))[:300]
        raise DshError(f"{host_of(url)} answered {response.status}: {words}")
    try:
        return read(json.loads(body))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise DshError(f"{host_of(url)} sent something other than search results.") from error
