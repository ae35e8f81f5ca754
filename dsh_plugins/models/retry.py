"""Tries a failed request again: after a wait, with a nudge, or without what was refused."""

import copy
import random
from collections.abc import Sequence
from typing import Annotated
from weakref import WeakKeyDictionary

import trio

from dsh_hookspecs import Next
from dsh_hookspecs.checks import Check, NonNegativeInt
from dsh_hookspecs.errors import Failure, ModelError
from dsh_hookspecs.events import PartLeftOut, RequestRetried
from dsh_hookspecs.models import Delta, Llm, Models, OnDeltas, Reply, Request, ToolSchema
from dsh_plugins.kit import Agent, Context, hookimpl, inject, plugin
from dsh_plugins.kit.reactions import calls_for

JitterRatio = Annotated[float, Check(lambda value: 0 <= value <= 1, "from 0 to 1, such as 0.1")]
_MAX_RECOVERIES_PER_STEP = 8


@plugin
class Retry:
    llm: Llm = inject()
    max_retries: NonNegativeInt = 5
    initial_delay_ms: NonNegativeInt = 500
    max_delay_ms: NonNegativeInt = 10_000
    jitter_ratio: JitterRatio = 0.1
    max_retry_after_ms: NonNegativeInt = 120_000
    """A server that asks for a longer wait is not tried again."""

    def apply(self, ctx: Context) -> None:
        self._recoveries = WeakKeyDictionary[Agent, tuple[object, int]]()

    @hookimpl
    async def agent_request_error(self, agent: Agent, error: ModelError) -> bool | None:
        session, needs_nudge = agent.session, calls_for(error.code, "nudge")
        if error.code == "REFUSED":
            from dsh_plugins.models.recovery import rewind_advice

            error.args = (f"{error} {rewind_advice(session)}",)
        if not (needs_nudge or calls_for(error.code, "leave out")) or session.header is None:
            return None
        from dsh_plugins.models import recovery

        if needs_nudge:
            return recovery.nudge(agent, error) or None
        step, count = self._recoveries.get(agent, (None, 0))
        count = count + 1 if step == (session.turn, session.step) else 1
        self._recoveries[agent] = (session.turn, session.step), count
        if count > _MAX_RECOVERIES_PER_STEP:
            return None
        return await recovery.Recovery(self.llm, agent, session.header, error).run() or None

    @hookimpl(tryfirst=True)
    async def tools_offer(
        self, agent: Agent, call_next: Next[Sequence[ToolSchema]]
    ) -> Sequence[ToolSchema]:
        """Hold back the tools that the provider has refused, and those above its limit."""
        schemas = await call_next()
        if (models := agent.ctx.get(Models)) is None:
            return schemas
        config = models.current(agent)
        if (refused := agent.session.last(PartLeftOut)) and refused.model == config.name:
            schemas = [schema for schema in schemas if schema.name not in refused.tools]
        provider = self.llm.providers().get(config.provider)
        most = provider.compat.get("maxTools") if provider else None
        if isinstance(most, int) and len(schemas) > most:
            from dsh_plugins.kit.notices import notice_once

            names = ", ".join(schema.name for schema in schemas[most:])
            notice_once(
                agent, f"{config.provider} takes {most} tools, so it is not offered {names}."
            )
            return schemas[:most]
        return schemas

    @hookimpl(trylast=True)
    async def llm_stream(
        self, request: Request, on_deltas: OnDeltas, call_next: Next[Reply]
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
