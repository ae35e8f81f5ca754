"""Keeps the requests of all a cluster's workers within one budget.

Before each request, a worker claims the most that the request can use. The batch grants the claim
once the budget has room for it beside the others under way, as the meter does on one machine.
"""

import contextlib
import math
import os
import queue
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import trio

from dsh_core.tasks import Signal
from dsh_hookspecs import Json, Next
from dsh_hookspecs.metering import Budget, Meter, Spend
from dsh_hookspecs.models import Llm, Reply, Request, Usage
from dsh_plugins.kit import Context

_POLL_SECONDS = 1
_mailboxes: dict[str, "queue.SimpleQueue[tuple[int, float]]"] = {}
"""On a worker: where the grant of each waiting claim is delivered."""


class Limits(NamedTuple):
    """The totals that a batch may spend. None stands for no limit."""

    tokens: int | None
    cost: float | None


class _Claim(NamedTuple):
    worker: str
    tokens: int
    cost: float


class Claims:
    """The batch's side: counts what workers spend, and lets their requests start."""

    def __init__(self, budget: Budget, limits: Limits, on_spend: Callable[[], None]) -> None:
        self._budget, self.limits, self._on_spend = budget, limits, on_spend
        self._waiting: dict[str, _Claim] = {}
        self._granted: dict[str, _Claim] = {}
        self._changes = Signal()

    def receive(self, message: Json) -> None:
        """Handle a message from a `WorkerBudget`."""
        tokens, cost = message["spent"]
        self._budget.charge(Spend(Usage(tokens), cost))
        if "claim" in message:
            self._waiting[message["claim"]] = _Claim(message["worker"], *message["most"])
        elif "release" in message:
            self._drop(message["release"])
        self._on_spend()
        self._changes.notify()

    async def grant_in_turn(self, client: Any) -> None:
        """Grant the oldest claim whenever it fits, until this is cancelled."""
        while True:
            await self._changes.until(lambda: self._waiting)
            with trio.move_on_after(_POLL_SECONDS):
                await self._changes.until(self._next_fits)
            if not (self._next_fits() and await self._grant_next(client)):
                await self._forget_dead_workers(client)

    async def _grant_next(self, client: Any) -> bool:
        id = next(iter(self._waiting))
        claim = self._granted[id] = self._waiting.pop(id)
        totals = self._budget.spent.tokens, self._budget.spent.cost or 0
        deliver = partial(client.run, _deliver, id, totals, workers=[claim.worker])
        try:
            await trio.to_thread.run_sync(deliver, abandon_on_cancel=True)
        except Exception:  # Dask raises many kinds. The jobs report a failure that lasts.
            await trio.sleep(_POLL_SECONDS)
            if self._granted.pop(id, None):
                self._waiting[id] = claim
            return False
        return True

    async def _forget_dead_workers(self, client: Any) -> None:
        claims = self._waiting | self._granted
        with contextlib.suppress(Exception):
            alive = await trio.to_thread.run_sync(client.nthreads, abandon_on_cancel=True)
            for id in (id for id, claim in claims.items() if claim.worker not in alive):
                self._drop(id)

    def _next_fits(self) -> bool:
        """Say whether the oldest waiting request may start. One that runs alone always may."""
        if not (self._waiting and self._granted):
            return bool(self._waiting)
        spent = self._budget.spent
        claims = [next(iter(self._waiting.values())), *self._granted.values()]
        tokens = spent.tokens + sum(claim.tokens for claim in claims)
        cost = (spent.cost or 0) + sum(claim.cost for claim in claims)
        return tokens <= (self.limits.tokens or math.inf) and cost <= (self.limits.cost or math.inf)

    def _drop(self, id: str) -> None:
        self._waiting.pop(id, None)
        self._granted.pop(id, None)


def _deliver(id: str, totals: tuple[int, float]) -> None:
    if mailbox := _mailboxes.get(id):
        mailbox.put(totals)


class WorkerBudget:
    """A job's side: a budget with the batch's limits, brought up to date before each request."""

    def __init__(self, ctx: Context, limits: Limits, send: Callable[[Json], None]) -> None:
        self._ctx, self._meter, self._send = ctx, ctx.require(Meter), send
        self.budget = self._meter.budget(max_tokens=limits.tokens, max_cost=limits.cost)
        self._reported = self.budget.spent
        ctx.on("session/event", self._report_if_spent)
        if any(limits):
            ctx.on("llm/stream", self._with_claim)

    async def _with_claim(self, request: Request, call_next: Next[Reply]) -> Reply:
        id, mailbox = os.urandom(8).hex(), queue.SimpleQueue[tuple[int, float]]()
        _mailboxes[id] = mailbox
        try:
            self._report(claim=id, most=self._most(request))
            tokens, cost = await trio.to_thread.run_sync(mailbox.get, abandon_on_cancel=True)
            self._report_if_spent()
            known = self.budget.spent
            others = Spend(Usage(max(0, tokens - known.tokens)), max(0, cost - (known.cost or 0)))
            self.budget.charge(others)
            self._reported = self.budget.spent  # the batch knows of the other jobs' spending
            return await call_next()
        finally:
            _mailboxes.pop(id).put((0, 0))  # ends the thread, if it still waits
            self._report(release=id)

    def _most(self, request: Request) -> tuple[int, float]:
        config = request.header.config
        longest = self._ctx.require(Llm).route(config).model.max_tokens
        prompt = max(
            self._meter.prompt_tokens(request.session, request.header),
            self._meter.estimate(request.history),
        )
        usage = Usage(prompt * 3 // 2, min(config.max_tokens or longest, longest))
        return Spend(usage).tokens, self._meter.cost(config.name, usage) or 0

    def _report_if_spent(self) -> None:
        if self.budget.spent is not self._reported:
            self._report()

    def _report(self, **fields: object) -> None:
        """Send the batch a message, together with what has been spent since the last."""
        before, now = self._reported, self.budget.spent
        cost = None if now.cost is None else now.cost - (before.cost or 0)
        self._reported = now
        self._send({"spent": [now.tokens - before.tokens, cost], **fields})
