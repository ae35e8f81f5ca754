"""The `meter` service: counts each attempt, and enforces the context window and the budgets."""

import contextlib
import math
import weakref
from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from functools import partial
from typing import Annotated, Any

import attrs
import trio

from dsh_hookspecs import Json, Next
from dsh_hookspecs.checks import Check, PositiveInt
from dsh_hookspecs.errors import ConfigError, ModelError
from dsh_hookspecs.events import AssistantMessage, Event, SideReply, UsageEstimated
from dsh_hookspecs.metering import Spend
from dsh_hookspecs.models import (
    Delta,
    Header,
    Llm,
    ModelConfig,
    Models,
    OnDeltas,
    Reply,
    Request,
    Usage,
)
from dsh_hookspecs.sessions import Session
from dsh_plugins.kit import Agent, Context, Message, Reject, Service, hookimpl, inject, plugin
from dsh_plugins.kit.folds import EventFold
from dsh_plugins.models import sizes
from dsh_plugins.models.budgets import LIMITS, Account, Ledger, checked, flag
from dsh_plugins.models.prices import Price, cost_of

_LEAST_OUTPUT = 1024
"""Requested even if the window seems full, so that the provider decides and not an estimate."""
_MARGIN = 256
_Limit = Annotated[float, Check(lambda value: 0 < value < math.inf, "a number above 0")]


@plugin
class TokenMeter(Service):
    name = "meter"
    ctx: Context = inject()
    llm: Llm = inject()
    prices: Json = attrs.field(factory=dict)
    """By `PROVIDER/ID`, dollars for a million tokens: `input`, `output`, `cached`, `cacheWrite`."""
    max_steps: PositiveInt | None = None
    max_tokens: PositiveInt | None = None
    max_cost: _Limit | None = None
    max_time: _Limit | None = None
    """These four limits apply to a run that does not set its own."""

    def apply(self, ctx: Context) -> None:
        self._prices: dict[str, Price] = {}
        if self.prices:
            from dsh_plugins.models.settings import read_prices

            self._prices = read_prices(self.prices)
        self._sizes = sizes.PromptSizes()
        self._totals = EventFold(lambda: [Spend()], self._add_up)
        self._accounts: weakref.WeakKeyDictionary[Session, Account] = weakref.WeakKeyDictionary()

    # Counting

    def cost(self, model: str, usage: Usage, time: int | None = None) -> float | None:
        price = self.price(model)
        return cost_of(usage, price, time) if price else None

    def price(self, model: str) -> Price | None:
        provider, _, id = model.partition("/")
        try:
            return self._prices.get(model) or self.llm.route(ModelConfig(provider, id)).model.price
        except ModelError:
            return None

    def charges(self, events: Iterable[Event]) -> Iterator[tuple[Event, str, Spend]]:
        for event in events:
            paid = (
                event.read(AssistantMessage) or event.read(SideReply) or event.read(UsageEstimated)
            )
            if paid and paid.usage and not (isinstance(paid, AssistantMessage) and paid.replaces):
                model = paid.model if isinstance(paid, UsageEstimated) else paid.message.source
                cost = self.cost(model, paid.usage, event.time) if paid.cost is None else paid.cost
                yield event, model, Spend(paid.usage, cost, 1)

    def charge(self, agent: Agent, model: str, usage: Usage, cost: float | None = None) -> None:
        self._charge_and_log(agent.session, model, usage, cost)

    @contextlib.asynccontextmanager
    async def reserve(self, agent: Agent, model: str, most: Usage) -> AsyncIterator[None]:
        account = self._account(agent)
        async with account.reserving(lambda: Spend(most, self.cost(model, most))):
            if end := account.exceeded(new_step=False):
                raise ModelError(end.message, end.code)
            yield

    def session(self, session: Session) -> Spend:
        return self._totals(session)[0]

    def run(self, agent: Agent) -> Spend:
        return self._account(agent).ledgers[0].spent

    def window(self, agent: Agent) -> tuple[int, int]:
        models, header = self.ctx.get(Models), agent.session.header
        config = models.current(agent) if models else header and header.config
        if config is None:
            raise ModelError("no row chooses a model. Enable agent-default-model.", "UNKNOWN_MODEL")
        return self.prompt_tokens(agent.session), self.llm.route(config).model.context_window

    def prompt_tokens(self, session: Session, header: Header | None = None) -> int:
        return sum(self._sizes.measure(session, header or session.header, session.history))

    def estimate(self, messages: Iterable[Message]) -> int:
        return sum(map(sizes.message_tokens, messages))

    def budget(self, **limits: Any) -> Ledger:
        return Ledger(**limits)

    def _add_up(self, total: list[Spend], event: Event) -> None:
        for _, _, spend in self.charges([event]):
            total[0] = total[0].plus(spend)

    # Limits

    @hookimpl
    def cli_options(self, parser: ArgumentParser) -> None:
        for name, (metavar, help) in LIMITS.items():
            kind = int if metavar == "N" else float
            parser.add_argument(flag(name), type=kind, metavar=metavar, help=help)

    @hookimpl
    async def cli_parsed(self, args: Namespace) -> None:
        for name in LIMITS:
            checked(name, getattr(args, name))
        # A refusal now leaves no empty session behind, which --continue would take for the last.
        is_new = not (getattr(args, "resume", False) or getattr(args, "session_id", None))
        if args.max_cost and is_new and (models := self.ctx.get(Models)):
            for name in (args.model or models.default.name, *(args.fallback_model or ())):
                await self._look_up_price(models.resolve(name))

    @hookimpl
    async def agent_session_start(self, agent: Agent) -> None:
        if self._account(agent).limits_cost and (models := self.ctx.get(Models)):
            for name in (models.current(agent).name, *models.fallbacks(agent)):
                await self._look_up_price(models.resolve(name))

    @hookimpl(tryfirst=True)
    async def agent_pre_step(self, agent: Agent, messages: Sequence[Message]) -> Reject | None:
        """End the turn at a limit. Waiting messages enter first, so that none is lost."""
        account = self._account(agent)
        if agent.session.step and not messages and (end := account.exceeded(new_step=True)):
            return Reject(end.message, "limit", end.code)
        return None

    def _account(self, agent: Agent) -> Account:
        if (account := self._accounts.get(agent.session)) is None:
            choices, parent = agent.options.choices, agent.options.parent
            defaults = {} if parent else {name: getattr(self, name) for name in LIMITS}
            chosen = {name: value for name in LIMITS if (value := choices.get(name)) is not None}
            ledgers = [Ledger(**defaults | chosen)]
            if isinstance(shared := choices.get("budget"), Ledger):
                ledgers.append(shared)
            ledgers += self._account(parent).ledgers if parent else []
            account = self._accounts[agent.session] = Account(agent, ledgers)
            deadline = min(ledger.deadline for ledger in ledgers)
            if deadline < math.inf and agent.ctx.loaded:
                self.ctx.within(agent.ctx).spawn(_stop_at, deadline, account)
        return account

    async def _look_up_price(self, config: ModelConfig) -> None:
        await self.llm.describe(config)
        self._require_price(config.name)

    def _require_price(self, model: str) -> None:
        if self.price(model) is None:
            raise ConfigError(
                f"--max-cost needs a price for {model}, and it is unknown. Use --max-tokens, or add"
                f" to settings.yaml: token-meter: {{prices: {{{model}: {{input: 1, output: 4}}}}}}"
                " with its prices in dollars per million tokens.",
                "UNKNOWN_PRICE",
            )

    # Each attempt

    @hookimpl(trylast=True)
    async def llm_stream(
        self, request: Request, on_deltas: OnDeltas, call_next: Next[Reply]
    ) -> Reply:
        """Meter one attempt. This row comes after `llm-retry`, so it sees every one."""
        session, model = request.session, request.header.config.name
        account = self._accounts.get(session)
        known, estimated = self._sizes.measure(session, request.header, request.history)
        prompt = known + estimated * 3 // 2  # with room for an estimate that is too low
        window = self.llm.route(request.header.config).model.context_window
        # After a switch of model all is estimated, and that margin could leave the reply nothing.
        room = max(window - prompt, (window - known - estimated) // 2)

        def most() -> Spend:
            usage = Usage(prompt, max(0, self._output_limit(request, room, account)))
            return Spend(usage, self.cost(model, usage))

        async with account.reserving(most) if account else contextlib.nullcontext():
            if account:
                self._admit(request, account)
            request = request._replace(output_limit=self._output_limit(request, room, account))
            return await self._count(request, known, estimated, on_deltas, call_next)

    async def _count(
        self, request: Request, known: int, new: int, on_deltas: OnDeltas, call_next: Next[Reply]
    ) -> Reply:
        session, model = request.session, request.header.config.name
        account = self._accounts.get(session)
        written: list[int] = []

        def watch(deltas: Sequence[Delta]) -> None:
            written.extend(len(delta.text) for delta in deltas)
            on_deltas(deltas)

        def estimate(output: int) -> Usage:
            """A provider that caches still has the start of the prompt, which it counted before."""
            so_far = self.session(session).usage
            caches = so_far.cached_tokens or so_far.cache_write_tokens
            return Usage(known + new, output, cached_tokens=known if caches else 0)

        try:
            reply = await call_next(request=request, on_deltas=watch)
        except (ModelError, trio.Cancelled) as error:
            if written or getattr(error, "code", "") in ("EMPTY_RESPONSE", "REFUSED"):
                self._charge_and_log(session, model, estimate(sum(written) // 4))
            raise
        if (usage := reply.usage) and any(usage):
            if reply.cost is None:
                reply = reply._replace(cost=self.cost(model, usage))
            _charge(account, Spend(usage, reply.cost, 1))
        else:
            self._charge_and_log(session, model, estimate(sizes.message_tokens(reply.message)))
            reply = reply._replace(usage=None)
        is_cut = request.purpose == "step" and reply.finish == "max-tokens"
        if is_cut and account and (end := account.exceeded(new_step=False)):
            account.stop(end)
        return reply

    def _admit(self, request: Request, account: Account) -> None:
        step, is_step = (request.session.turn, request.session.step), request.purpose == "step"
        new_step = is_step and step != account.step
        if end := account.exceeded(new_step=new_step):
            if is_step:
                account.stop(end)
            raise ModelError(end.message, end.code)
        if account.limits_cost:
            self._require_price(request.header.config.name)
        if new_step:
            account.step = step
            for ledger in account.ledgers:
                ledger.steps += 1

    def _output_limit(self, request: Request, room: int, account: Account | None) -> int:
        config = request.header.config
        model = self.llm.route(config).model
        limits: list[float] = [
            min(config.max_tokens or model.max_tokens, model.max_tokens),
            max(_LEAST_OUTPUT, room - _MARGIN),
        ]
        for ledger in account.ledgers if account else ():
            limits.append(ledger.affordable(partial(self.cost, config.name)))
        return math.ceil(min(limits))

    def _charge_and_log(
        self, session: Session, model: str, usage: Usage, cost: float | None = None
    ) -> None:
        """Count and log tokens that no logged reply reports."""
        cost = self.cost(model, usage) if cost is None else cost
        _charge(self._accounts.get(session), Spend(usage, cost, 1))
        session.log(UsageEstimated(model=model, usage=usage, cost=cost))


def _charge(account: Account | None, spend: Spend) -> None:
    for ledger in account.ledgers if account else ():
        ledger.charge(spend)


async def _stop_at(deadline: float, account: Account) -> None:
    await trio.sleep_until(deadline)
    if end := account.exceeded(new_step=False):
        account.stop(end)
