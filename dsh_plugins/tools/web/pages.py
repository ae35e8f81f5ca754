"""Fetches a page from a public address, and turns it into text."""

import contextlib
import email.message
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

import trio

from dsh_hookspecs.http import Http
from dsh_plugins.kit import ToolError, ToolResult
from dsh_plugins.kit.http import HttpError, request
from dsh_plugins.tools.web.addresses import Network, resolve

MAX_URL_CHARS = 2048
MAX_BODY_BYTES = 5_000_000
MAX_SHOWN_BYTES = 40_000
MAX_REDIRECTS = 5
_SECONDS_PER_REQUEST = 30
_SILENCE_SECONDS = 15
_HEADERS = {"accept": "text/markdown, text/html;q=0.9, */*;q=0.5"}
_REDIRECTS = (301, 302, 303, 307, 308)
_TEXT_SUFFIXES = ("json", "xml", "javascript", "yaml", "toml", "x-sh")


class Page(NamedTuple):
    url: str
    status: int
    text: str


async def fetch(
    url: str,
    allowed: Sequence[Network],
    http: Http,
    admit: Callable[[str], Awaitable[str]],
) -> Page:
    """Fetch a page. `admit` checks the target of each redirect, and may ask the user first."""
    for redirects in range(MAX_REDIRECTS + 1):
        url = (await admit(url) if redirects else url).strip()
        with trio.move_on_after(_SECONDS_PER_REQUEST):
            status, headers, body = await _get(url, await resolve(_host(url), allowed), http)
            if status in _REDIRECTS and "location" in headers:
                url = _joined(url, headers["location"])
                continue
            kind = headers.get("content-type", "")
            text = await trio.to_thread.run_sync(as_text, body, kind, url, abandon_on_cancel=True)
            if len(body) >= MAX_BODY_BYTES:
                text += "\n[the page goes on past the limit of 5 MB]"
            return Page(url, status, text)
        raise ToolError(f"{url} did not load within {_SECONDS_PER_REQUEST} s.", "TOOL_TIMEOUT")
    raise ToolError(f"there were over {MAX_REDIRECTS} redirects.", "WEB_FAILED")


def window(page: Page, offset: int) -> ToolResult:
    shown = page.text[offset:].encode(errors="replace")[:MAX_SHOWN_BYTES].decode(errors="ignore")
    end = offset + len(shown)
    more = end < len(page.text)
    footer = f"\n\n(More follows: use offset={end})" if more else ""
    value = {"url": page.url, "status": page.status, "content": shown, "more": more}
    return ToolResult(f"{page.url} (HTTP {page.status})\n\n{shown}{footer}", value)


def _host(url: str) -> str:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        plain = parts.scheme in ("http", "https") and "@" not in parts.netloc and parts.port != 0
        if plain and parts.hostname and len(url) <= MAX_URL_CHARS:
            return parts.hostname
    raise ToolError(
        f"an address must be http or https, without a user name, and at most {MAX_URL_CHARS}"
        " characters long.",
        "WEB_INVALID_URL",
    )


def _joined(base: str, link: str) -> str:
    try:
        return urljoin(base, link)
    except ValueError:
        return link


async def _get(
    url: str, addresses: Sequence[str], http: Http
) -> tuple[int, Mapping[str, str], bytes]:
    """Get a page from the addresses that were checked. A second look-up might give others."""
    try:
        async with request(
            http, "GET", url, _HEADERS, silence=_SILENCE_SECONDS, address=addresses[0]
        ) as response:
            return response.status, response.headers, await response.read(MAX_BODY_BYTES)
    except HttpError as error:
        if len(addresses) == 1:
            raise ToolError(f"{error}.", "WEB_FAILED") from error
    return await _get(url, addresses[1:], http)


@lru_cache(maxsize=1)  # a long page is fetched again for each window
def as_text(body: bytes, content_type: str, url: str) -> str:
    header = email.message.Message()
    header["content-type"] = content_type
    kind, charset = header.get_content_type(), header.get_content_charset()
    if kind in ("text/html", "application/xhtml+xml"):
        from dsh_plugins.tools.web.markdown import as_markdown

        return as_markdown(body, charset, url, _joined)
    if not (kind.startswith("text/") or kind.endswith(_TEXT_SUFFIXES)):
        raise ToolError(f"{url} is {kind}, not text. Download it with bash.", "WEB_NOT_TEXT")
    try:
        return body.decode(charset or "utf-8-sig", "replace")
    except (LookupError, ValueError) as error:
        raise ToolError(f"{url} is in the unknown encoding {charset}.", "WEB_NOT_TEXT") from error
