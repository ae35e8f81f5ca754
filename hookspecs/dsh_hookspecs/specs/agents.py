"""The hooks about agents, their prompt and their tool calls."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dsh_hookspecs import first, hookspec

if TYPE_CHECKING:
    from collections.abc import Sequence

    from dsh_core import Context
    from dsh_hookspecs import Next
    from dsh_hookspecs.agents import (
        Agent,
        AgentOptions,
        Reject,
        TurnEnd,
    )
    from dsh_hookspecs.errors import ModelError
    from dsh_hookspecs.messages import Message
    from dsh_hookspecs.models import (
        ModelConfig,
        Section,
        ToolSchema,
    )
    from dsh_hookspecs.tools import Allow, Ask, Decision, Deny, ToolCall, ToolResult


class AgentHooks:
    @first
    async def agent_scope(self, options: AgentOptions) -> Context | None:
        """Choose a shared scope for a new agent's own scope to inherit from."""

    @first
    async def agent_session_start(self, agent: Agent) -> None:
        """Set an agent up, before it takes any input. An error ends the agent."""

    @hookspec
    def agent_created(self, agent: Agent) -> None:
        """An agent is set up and live."""

    @hookspec
    def agent_status(self, agent: Agent) -> None:
        """`agent.status` has changed."""

    @first
    async def agent_pre_step(
        self, agent: Agent, messages: Sequence[Message], call_next: Next[Sequence[Message] | Reject]
    ) -> Sequence[Message] | Reject:
        """Decide which of the claimed messages enter before a step, or end the turn.

        `agent.session.step` is 0 before a turn's first step; no message then means no step.
        """

    @first
    async def system_prompt_assemble(
        self, agent: Agent, sections: Sequence[Section], call_next: Next[Sequence[Section]]
    ) -> Sequence[Section]:
        """Change the system prompt of a request."""

    @first
    async def tools_offer(
        self, agent: Agent, schemas: Sequence[ToolSchema], call_next: Next[Sequence[ToolSchema]]
    ) -> Sequence[ToolSchema]:
        """Change which tools a request describes. This does not change what may be called."""

    @first
    async def agent_request(self, agent: Agent, call_next: Next[ModelConfig]) -> ModelConfig:
        """Choose the model and its settings for a request. The last row gives the default."""

    @first
    async def agent_request_error(self, agent: Agent, error: ModelError) -> bool | None:
        """A request failed for good. Return True, having changed something, to build it again."""

    @first
    async def agent_turn_stopping(self, agent: Agent) -> TurnEnd | None:
        """The model is done. Steer the agent to prolong the turn, or return how it is to end."""

    @hookspec
    async def agent_disposed(self, agent: Agent) -> None:
        """An agent has stopped. Its scope and its log are open until this returns."""

    @first
    async def tools_pre_execute(
        self, call: ToolCall, call_next: Next[Decision]
    ) -> Allow | Ask | Deny:
        """Allow, deny or question a call, or replace its arguments. An error denies it."""

    @first
    async def tools_guard(self, call: ToolCall) -> Deny | None:
        """Judge a call's final arguments. Guards always run, and an error denies the call."""

    @first
    async def tools_authorize(
        self, call: ToolCall, decision: Allow | Ask, call_next: Next[Allow | Deny]
    ) -> Allow | Ask | Deny:
        """Get the user's consent where it is needed. Unanswered, an `Ask` is denied."""

    @first
    async def tools_execute(self, call: ToolCall, call_next: Next[ToolResult]) -> ToolResult:
        """Wrap or replace the tool's body. An error becomes the call's result."""

    @first
    async def tools_post_execute(
        self, call: ToolCall, result: ToolResult, call_next: Next[ToolResult]
    ) -> ToolResult:
        """Change the result of a call that ran. An error withholds the result."""

    @hookspec
    def tools_progress(self, call: ToolCall, output: str) -> None:
        """A running call has printed more. `output` is the end of all so far. It is not logged."""

    @hookspec
    def tools_result(self, call: ToolCall, result: ToolResult) -> None:
        """A call has its final result, whether it ran or not."""
