"""What requests cost, and how much a run may spend."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple, Protocol

from dsh_hookspecs.models import Usage

if TYPE_CHECKING:
    from contextlib import AbstractAsyncContextManager

    from dsh_hookspecs.agents import Agent, TurnEnd
    from dsh_hookspecs.events import Event
    from dsh_hookspecs.messages import Message
    from dsh_hookspecs.models import Header
    from dsh_hookspecs.sessions import Session


class Spend(NamedTuple):
    """The tokens and money that a number of requests have used."""

    usage: Usage = Usage()
    cost: float | None = 0.0
    """US dollars. None if a price is unknown: show that as unknown, never as zero."""
    requests: int = 0

    @property
    def tokens(self) -> int:
        """The input and output tokens together."""
        return self.usage.input_tokens + self.usage.output_tokens

    def plus(self, other: Spend) -> Spend:
        """Add two amounts. The cost is unknown if either cost is."""
        usage = Usage._make(map(sum, zip(self.usage, other.usage, strict=True)))
        cost = None if self.cost is None or other.cost is None else self.cost + other.cost
        return Spend(usage, cost, self.requests + other.requests)


class Budget(Protocol):
    """Limits shared by the agents that start with `choices["budget"]`, and by their subagents."""

    @property
    def spent(self) -> Spend:
        """What has been spent from this budget so far."""

    def charge(self, spend: Spend) -> None:
        """Count what was spent in another process."""

    def exceeded(self) -> TurnEnd | None:
        """Return the ending for a turn if a limit has been reached, and otherwise None."""


class Meter(Protocol):
    """The service that counts tokens and money, and enforces limits on them."""

    def price(self, model: str) -> Mapping[str, float] | None:
        """Return the price of the model `PROVIDER/ID`: the user's, or else the provider's."""

    def cost(self, model: str, usage: Usage, time: int | None = None) -> float | None:
        """Return the dollars that a usage costs, now or at an event's time, or None if unknown."""

    def charges(self, events: Iterable[Event]) -> Iterator[tuple[Event, str, Spend]]:
        """Yield the final event, the model and the cost of each request in a log."""

    def charge(self, agent: Agent, model: str, usage: Usage, cost: float | None = None) -> None:
        """Count what another program spent for an agent. Without a cost, `usage` is priced."""

    def reserve(self, agent: Agent, model: str, most: Usage) -> AbstractAsyncContextManager[None]:
        """Keep room in an agent's budgets during a paid request that does not go through `llm`.

        This waits while other requests need the room, and raises `ModelError` at a limit. Call
        `charge` inside the `async with` block.
        """

    def session(self, session: Session) -> Spend:
        """Return what one session spent, with its summaries and titles but not its subagents."""

    def run(self, agent: Agent) -> Spend:
        """Return what an agent and its subagents have spent since it was started or resumed."""

    def window(self, agent: Agent) -> tuple[int, int]:
        """Return the tokens of an agent's next prompt, and the size of its context window."""

    def prompt_tokens(self, session: Session, header: Header | None = None) -> int:
        """Estimate the tokens of the next prompt, starting from the last reported size."""

    def estimate(self, messages: Iterable[Message]) -> int:
        """Estimate how many tokens some messages take."""

    def budget(
        self,
        *,
        max_steps: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        max_time: float | None = None,
    ) -> Budget:
        """Make a budget for agents to share. Its time starts now, and None means no limit."""
