"""The hooks about models and their providers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dsh_hookspecs import first, hookspec

if TYPE_CHECKING:
    from collections.abc import Callable

    from dsh_hookspecs import Next
    from dsh_hookspecs.models import (
        Adapter,
        OnDeltas,
        Provider,
        Reply,
        Request,
    )


class ModelHooks:
    @hookspec
    def llm_register(self, register: Callable[[Provider | Adapter], None]) -> None:
        """Register providers and adapters. This is called for each request; later rows win."""

    @first
    async def llm_stream(
        self, request: Request, on_deltas: OnDeltas, call_next: Next[Reply]
    ) -> Reply:
        """Wrap a model request, or answer it. A step that differs from the log is refused."""
