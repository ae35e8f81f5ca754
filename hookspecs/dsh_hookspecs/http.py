"""Making HTTP requests with the user's proxies and certificates."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import httpx


class Http(Protocol):
    """The service that gives plugins an HTTP client."""

    def client(self, **options: Any) -> httpx.AsyncClient:
        """Return a new client. `options` are httpx's, such as `base_url`, `headers` or `timeout`.

        All clients share the service's connections, so one is cheap and need not be closed.
        """
