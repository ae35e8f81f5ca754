"""Reminds an agent that makes one call with one result again and again, then stops it."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from dsh_hookspecs.checks import PositiveInt
from dsh_plugins.kit import Agent, Message, Reject, ToolCall, ToolResult, hookimpl, json, plugin

Signature = tuple[str, int]


class _Streaks:
    def __init__(self) -> None:
        self.steps: dict[Signature, int] = {}
        """For each call of the last step, in how many steps in a row it was made."""
        self.current: set[Signature] = set()


@plugin
class RepetitionGuard:
    remind_at: Sequence[PositiveInt] = (3, 5, 8)
    stop_at: PositiveInt = 20

    def apply(self, ctx: object) -> None:
        self._streaks = WeakKeyDictionary[Agent, _Streaks]()

    @hookimpl
    def tools_result(self, call: ToolCall, result: ToolResult) -> None:
        arguments = {key: value for key, value in call.arguments.items() if key != "description"}
        signature = call.name, hash((json.dumps(sorted(arguments.items())), result.text))
        self._streaks.setdefault(call.agent, _Streaks()).current.add(signature)

    @hookimpl
    async def agent_pre_step(
        self, agent: Agent, messages: Sequence[Message], call_next: Any
    ) -> Any:
        streaks = self._streaks.setdefault(agent, _Streaks())
        if agent.session.step == 0:
            streaks.current.clear()
        streaks.steps = {call: streaks.steps.get(call, 0) + 1 for call in streaks.current}
        streaks.current = set()
        # A step that also did something new is progress, so the shortest streak counts.
        count, tool = min(((n, call[0]) for call, n in streaks.steps.items()), default=(0, ""))
        facts = f"the same {tool} call gave the same result {count} times in a row"
        if count >= self.stop_at:
            return Reject(f"stopped, since {facts}.", "limit", "REPETITION")
        if count in self.remind_at:
            advice = f"Note: {facts}. Try another way, or stop and say what is in the way."
            return await call_next(messages=[*messages, Message.user(advice, "repetition")])
        return None
