"""Tries a failed request again, waiting longer each time or as long as the server says."""

import copy
import random
from collections.abc import Awaitable, Callable
from typing import Annotated

import trio

from dsh_hookspecs.checks import Check, NonNegativeInt
from dsh_hookspecs.errors import Failure, ModelError
from dsh_hookspecs.events import RequestRetried
from dsh_hookspecs.models import Delta, Llm, OnDeltas, Reply, Request
from dsh_plugins.kit import hookimpl, inject, plugin

JitterRatio = Annotated[float, Check(lambda value: 0 <= value <= 1, "from 0 to 1, such as 0.1")]


@plugin
class Retry:
    llm: Llm = inject()
    max_retries: NonNegativeInt = 5
    initial_delay_ms: NonNegativeInt = 500
    max_delay_ms: NonNegativeInt = 10_000
    jitter_ratio: JitterRatio = 0.1
    max_retry_after_ms: NonNegativeInt = 120_000
    """A server that asks for a longer wait is not tried again."""

    @hookimpl(trylast=True)
    async def llm_stream(
        self, request: Request, on_deltas: OnDeltas, call_next: Callable[[], Awaitable[Reply]]
    ) -> Reply:
        retry = 0
        while True:
            try:
                return await call_next()
            except ModelError as error:
                if not error.retryable:
                    raise
                retry, asked_ms = retry + 1, (error.retry_after or 0) * 1000
                policy = self._policy(request)
                if retry > policy.max_retries or asked_ms > policy.max_retry_after_ms:
                    raise
                failure = Failure(error.code, str(error))
            backoff_ms = min(policy.initial_delay_ms * 2 ** (retry - 1), policy.max_delay_ms)
            delay_ms = round((asked_ms or backoff_ms) * random.uniform(1, 1 + policy.jitter_ratio))
            request.session.log(
                RequestRetried(
                    retry=retry, max_retries=policy.max_retries, delay_ms=delay_ms, failure=failure
                )
            )
            on_deltas([Delta("restart")])
            await trio.sleep(delay_ms / 1000)

    def _policy(self, request: Request) -> "Retry":
        """Return these settings, with any that the request's provider overrides."""
        policy = copy.copy(self)
        if provider := self.llm.providers().get(request.header.config.provider):
            vars(policy).update(provider.retry_policy)
        return policy
