"""The `http` service. httpx is slow to import, so it is loaded for the first client."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from dsh_plugins.kit import Context, Service, inject, plugin

if TYPE_CHECKING:
    import httpx

    from dsh_plugins.kit.http import HttpClient


@plugin
class SharedHttp(Service):
    name = "http"
    ctx: Context = inject()

    def client(self, **options: Any) -> httpx.AsyncClient:
        return self._http.client(**options)

    @cached_property
    def _http(self) -> HttpClient:
        from dsh_plugins.kit.http import HttpClient

        http = HttpClient(self.ctx.launch.env)
        self.ctx.on_unload(http.aclose)
        return http
