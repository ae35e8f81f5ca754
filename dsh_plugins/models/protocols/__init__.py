"""The wire protocols that ship with dsh. Each one's code is loaded when a request needs it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dsh_hookspecs.models import Adapter, OnDeltas, Provider, Reply, Request, Route
    from dsh_plugins.kit import Context
    from dsh_plugins.models.protocols.wire import Wire
    from dsh_plugins.models.transport import Transport

inject = ["llm_transport"]

_CLASSES = {
    "openai-completions": ("protocols.chat_completions", "ChatCompletions"),
    "anthropic-messages": ("protocols.messages", "Messages"),
    "openai-responses": ("protocols.responses", "Responses"),
    "ollama-chat": ("protocols.ollama", "OllamaChat"),
    "azure": ("clouds.azure", "Azure"),
    "bedrock": ("clouds.bedrock", "Bedrock"),
    "vertex": ("clouds.vertex", "Vertex"),
}


class _LazyAdapter:
    def __init__(self, api: str, transport: Transport) -> None:
        self.api, self._transport = api, transport

    @cached_property
    def _wire(self) -> Wire:
        module, name = _CLASSES[self.api]
        wire: Wire = getattr(import_module(f"dsh_plugins.models.{module}"), name)(self._transport)
        return wire

    async def stream(
        self, request: Request, route: Route, key: str | None, on_deltas: OnDeltas
    ) -> Reply:
        return await self._wire.stream(request, route, key, on_deltas)

    async def offered(self, provider: Provider, key: str | None) -> list[str]:
        return await self._wire.offered(provider, key)


def apply(ctx: Context) -> None:
    adapters = [_LazyAdapter(api, ctx.llm_transport) for api in _CLASSES]

    def offer(register: Callable[[Adapter], None]) -> None:
        for adapter in adapters:
            register(adapter)

    ctx.on("llm/register", offer)
