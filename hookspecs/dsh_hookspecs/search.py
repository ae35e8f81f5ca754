"""Searching the web."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from dsh_hookspecs.models import Usage


class Source(NamedTuple):
    """One page that a search found."""

    url: str
    title: str = ""
    snippet: str = ""
    date: str = ""


class Findings(NamedTuple):
    """The result of a search, with the engine's own answer if it gives one."""

    sources: Sequence[Source]
    answer: str = ""
    spent: tuple[str, Usage] | None = None
    """The `PROVIDER/ID` of a model that made the search, and the tokens that it used."""
    cost: float | None = None
    """US dollars, if the engine says. Otherwise the tokens in `spent` are priced."""
    failure: str = ""
    """Why nothing was found, for a search that failed but has to be paid for."""


class WebSearch(Protocol):
    """The service behind the tool `web_search`. Provide it to use another search engine.

    One that has a model search may name it in an attribute `model`, so that budgets can reserve.
    """

    async def search(self, query: str, limit: int) -> Findings:
        """Return up to `limit` sources, the best first. Raises `DshError` if the search fails."""
