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
    async def agent_workspace(self, options: AgentOptions) -> str | None:
        """Return the folder that replaces `options.cwd`, such as a new worktree, or None."""

    @first
    async def agent_scope(self, options: AgentOptions) -> Context | None:
        """Return a shared scope for a new agent to inherit from, or None for the default."""

    @first
    async def agent_session_start(self, agent: Agent) -> None:
        """Set an agent up before it takes any input. An error closes the agent."""

    @hookspec
    def agent_created(self, agent: Agent) -> None:
        """Called when an agent is set up and ready for input."""

    @hookspec
    def agent_status(self, agent: Agent) -> None:
        """Called when `agent.status` has changed."""

    @first
    async def commands_missing(self, agent: Agent, name: str) -> None:
        """Wait for a slash command that is not there yet. It is looked up again afterwards."""

    @first
    async def agent_pre_step(
        self, agent: Agent, messages: Sequence[Message], call_next: Next[Sequence[Message] | Reject]
    ) -> Sequence[Message] | Reject:
        """Choose which of the waiting messages enter the next step, or end the turn with `Reject`.

        Before a turn's first step, `agent.session.step` is 0, and an empty result ends the turn.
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
        """Handle a request that failed after its retries. Return True to send it anew."""

    @first
    async def agent_turn_stopping(self, agent: Agent) -> TurnEnd | None:
        """Called when the model is done. Call `agent.steer` to go on, or return an ending."""

    @hookspec
    async def agent_close_shells(self, agent: Agent) -> None:
        """End the shells that an agent keeps between calls, as before hidden tests are run."""

    @hookspec
    async def agent_disposed(self, agent: Agent) -> None:
        """Called when an agent has stopped. Its scope and its log stay open until this returns."""

    @first
    async def tools_pre_execute(
        self, call: ToolCall, call_next: Next[Decision]
    ) -> Allow | Ask | Deny:
        """Allow, deny or ask about a call, or replace its arguments. An error denies the call."""

    @first
    async def tools_guard(self, call: ToolCall) -> Deny | None:
        """Check a call's final arguments, and return `Deny` to refuse it. So does an error."""

    @first
    async def tools_authorize(
        self, call: ToolCall, decision: Allow | Ask, call_next: Next[Allow | Deny]
    ) -> Allow | Ask | Deny:
        """Get the user's approval where it is needed. An `Ask` that nobody answers is denied."""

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
        """Called when a running call prints more. `output` is the end of its output so far."""

    @hookspec
    def tools_result(self, call: ToolCall, result: ToolResult) -> None:
        """Called with the final result of each call, whether it ran or was denied."""
