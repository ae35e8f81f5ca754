"""The conversations that users hold with agents. Every app drives its sessions through these."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from dsh_hookspecs.codec import encode_turn_end

if TYPE_CHECKING:
    from dsh_hookspecs import Json, Undo
    from dsh_hookspecs.agents import Agent, AgentOptions, Choices, TurnEnd
    from dsh_hookspecs.commands import CommandResult
    from dsh_hookspecs.items import Update
    from dsh_hookspecs.messages import Block, Message
    from dsh_hookspecs.metering import Spend
    from dsh_plugins.kit.transcript import Transcript

LeaveReason = Literal["clear", "resume", "prompt_input_exit"]
"""The user leaves for a new session, for a stored one, or for good."""
_EXIT_CODES = {"completed": 0, "unverified": 3, "limit": 4}


class Queued(NamedTuple):
    """A message of the user's that has not entered the conversation yet."""

    message: Message
    steering: bool
    """Whether it enters at the next step, rather than as a turn of its own."""
    held: bool
    """Whether an interrupt or a restart set it aside until the user next sends something."""


class Summary(NamedTuple):
    """The result of a run: one message or command, and all the work that followed from it."""

    session_id: str
    end: TurnEnd
    answer: str
    value: Any
    """What fits the output schema. It is None unless the run completed."""
    verification: Json | None
    """The data of the last turn's last `verify/result`."""
    spend: Spend
    changed_files: list[str]
    """Relative to the workspace, if they are in it."""
    denied_calls: list[Json]
    """`callId`, `tool`, `input`, `reason` and `sessionId`, which may be a subagent's."""
    from_command: bool = False
    """Whether `answer` is the text of a slash command that started no turn."""
    changed_tests: Sequence[str] = ()
    """The tests that were there before, are not protected, and were changed or removed."""
    attempts: Sequence[Json] = ()
    """The attempts of the last turn, as in `attempts/end`."""
    running_jobs: Sequence[str] = ()
    """The id and the label of each background job that closing the agent would kill."""

    @property
    def outcome(self) -> str:
        """The kind of the turn's end, or `unverified`."""
        return "unverified" if self.end.code == "VERIFY_FAILED" else self.end.kind

    @property
    def exit_code(self) -> int:
        """The exit code that `dsh headless` gives for this outcome."""
        return _EXIT_CODES.get(self.outcome, 1)

    def as_json(self) -> Json:
        """Return the summary as `--json` and the SDK report it."""
        usage = self.spend.usage
        return {
            "text": self.answer,
            "outcome": self.outcome,
            "error": encode_turn_end(self.end).get("error"),
            "sessionId": self.session_id,
            "value": self.value,
            "verification": self.verification,
            "usage": {
                "inputTokens": usage.input_tokens,
                "outputTokens": usage.output_tokens,
                "cachedTokens": usage.cached_tokens,
                "totalTokens": self.spend.tokens,
                "requests": self.spend.requests,
            },
            "cost": self.spend.cost,
            "changedFiles": self.changed_files,
            "deniedCalls": self.denied_calls,
            "changedTests": list(self.changed_tests),
            "attempts": list(self.attempts),
        }


class Conversation(Protocol):
    """A session that a user has open, with its agent and that agent's subagents."""

    @property
    def agent(self) -> Agent:
        """The agent that the user talks to."""

    @property
    def id(self) -> str:
        """The id of its session."""

    @property
    def transcript(self) -> Transcript:
        """The items of its session, kept up to date from the first use on."""

    @property
    def busy(self) -> bool:
        """Whether closing it would end work: a turn, a run, a subagent or a background job."""

    @property
    def queued(self) -> Sequence[Queued]:
        """The user's waiting messages, in the order in which they will enter."""

    def watch(self, listener: Callable[[Agent, Update], None]) -> Undo:
        """Call `listener` with each update from now on, also those of subagents."""

    def send(self, message: Message | str, *, steer: bool = False) -> Message:
        """Queue a message behind any held ones, and start work. It is never run as a command.

        With `steer`, a message enters at the next step of a turn that is under way.
        """

    async def submit(
        self, line: str, *, steer: bool = False, attached: Sequence[Block] = ()
    ) -> CommandResult | Message:
        """Run a typed line as a slash command if it is one, or else `send` it with `attached`."""

    async def run(
        self,
        message: Message | Callable[[], Awaitable[Message]],
        *,
        command: bool | Literal["only"] = False,
        files: bool = False,
    ) -> Summary:
        """Send a message once earlier runs have ended, and wait for all that follows from it.

        A function is called at once to make the message. With `command`, the message may be a
        slash command, and with `"only"` it must be one; one that fails ends as INVALID_COMMAND.
        `files` lists the changed files.
        """

    def edit(self, message_id: str, new: Message | None, *, steer: bool | None = None) -> Message:
        """Replace a waiting message in its place, or with None withdraw it. Returns the old one.

        `steer` moves it to the other queue. Raises NOT_FOUND if the agent has taken it already.
        """

    def release(self) -> None:
        """Start work on the held messages."""

    def interrupt(self, end: TurnEnd | None = None) -> None:
        """Stop the turn and every run. The user's waiting messages are held; notices are kept."""

    async def close(self, reason: LeaveReason | None = None, *, keep: bool = False) -> None:
        """Interrupt it and close its agent. Without `keep`, a new, empty session is deleted."""


class Conversations(Protocol):
    """The service that opens conversations, and makes sure that each is open only once."""

    @property
    def live(self) -> Mapping[str, Conversation]:
        """The open conversations, by id."""

    async def open(self, options: AgentOptions) -> Conversation:
        """Start a session, or resume one with exactly these choices."""

    async def resume(
        self, id: str, defaults: Choices | None = None, chosen: Choices | None = None
    ) -> Conversation:
        """Return the conversation of a stored session, and open it if it is not open yet.

        `defaults` are an app's flags: they do not override the model, mode, plan mode or preset
        that the session has logged, unless they make it read-only. `chosen` does.
        """

    def of(self, agent: Agent) -> Conversation | None:
        """Return the conversation that an agent or a subagent belongs to."""
