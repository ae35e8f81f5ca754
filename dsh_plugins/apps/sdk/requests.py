"""The requests of `dsh sdk`, and the options of a session."""

from collections.abc import Sequence
from typing import Annotated, cast

import attrs

from dsh_hookspecs import Json
from dsh_hookspecs.agents import Choices
from dsh_hookspecs.checks import Check, PositiveInt, PositiveNumber
from dsh_plugins.apps.rpc.requests import SessionRequest, parse, real_folder

Text = Annotated[str, Check(str.strip, "text that is not empty, or be left out")]


@attrs.frozen
class OfferedTool:
    name: str
    description: str
    parameters: Json
    read_only: bool = False
    timeout: PositiveNumber | None = None


@attrs.frozen
class Options:
    cwd: str | None = attrs.field(default=None, converter=real_folder)
    instructions: str = ""
    tools: Sequence[Json] = ()
    mcp_servers: dict[str, Json] = attrs.Factory(dict)
    approvals: bool = False
    questions: bool = False
    model: Text | None = None
    reasoning_effort: Text | None = None
    permission: Text | None = None
    mode: Text | None = None
    plan: bool | None = None
    verify: Text | None = None
    verify_attempts: PositiveInt | None = None
    verify_timeout: PositiveNumber | None = None
    protect: Sequence[Text] | None = None
    best_of: PositiveInt | None = None
    escalate: Sequence[Text] | None = None
    output_schema: Json | None = None
    max_steps: PositiveInt | None = None
    max_tokens: PositiveInt | None = None
    max_cost: PositiveNumber | None = None
    max_time: PositiveNumber | None = None

    @property
    def choices(self) -> Choices:
        """The options that other plugins act on."""
        values = ((name, getattr(self, name, None)) for name in Choices.__annotations__)
        return cast("Choices", {name: value for name, value in values if value is not None})


@attrs.frozen
class Initialize:
    cwd: str | None = attrs.field(default=None, converter=real_folder)
    provider: str = ""
    model: str = ""
    reasoning_effort: str = ""
    max_tokens: PositiveInt | None = None


@attrs.frozen
class Open:
    session_id: str | None = None
    options: Json = attrs.Factory(dict)

    def checked_options(self) -> Options:
        """Refuse unknown options, since a misspelled limit must not pass as no limit."""
        return parse(Options, self.options, "options", strict=True)


@attrs.frozen(kw_only=True)
class Fork(Open):
    session_id: str
    turn: int | None = None


@attrs.frozen
class ListSessions:
    cwd: str | None = attrs.field(default=None, converter=real_folder)


@attrs.frozen
class Changes(SessionRequest):
    turn: int | None = None


@attrs.frozen
class Prompt(SessionRequest):
    content_blocks: Sequence[Json] = ()
    command: str | None = None


@attrs.frozen
class SetFolder(SessionRequest):
    path: str
