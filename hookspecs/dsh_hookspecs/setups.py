"""What users have set up for other coding agents, in the terms of dsh's own services."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from dsh_hookspecs import Json
    from dsh_hookspecs.agents import Agent
    from dsh_hookspecs.approval import Rule

Fill = Callable[[str, str, Sequence[str]], tuple[str, bool]]
"""Puts arguments into a prompt. It takes the text, the arguments and their declared names, and
returns the new text and whether that had a place for any of them."""


class Place(NamedTuple):
    """A folder of skills, commands or agents, or one such Markdown file."""

    path: str
    project: str | None = None
    """The folder that links must not leave. The user's own places have none."""
    plugin: str = ""
    """The plugin that it belongs to, whose name goes in front of each entry's, with a colon."""
    variables: Mapping[str, str] = {}
    """The values for `${NAME}`. A value may be one of dsh's own, such as `${DSH_SKILL_DIR}`."""
    fill: Fill | None = None
    """How its files take arguments, unless they do so in dsh's way."""
    commands_are_skills: bool = False
    """Whether the model may load its commands too, and a skill needs no description."""
    expands: bool = False
    """Whether its files may run shell lines and attach files with `@path`."""
    yields_to: str = ""
    """Another place, whose entries win over those of the same name here."""


class InstructionFile(NamedTuple):
    """A file of standing instructions."""

    path: str
    project: str | None = None
    """The folder that its imports must not leave. The user's own files have none."""
    globs: tuple[str, ...] = ()
    """If there are any, it applies once the agent has worked on a file that matches one."""
    replaces: str = ""
    """The path of a file that is left out because of it."""


class HookFile(NamedTuple):
    """The hooks of a plugin, a skill or an agent definition."""

    path: str
    product: str
    """`claude` or `codex`."""
    variables: Mapping[str, str] = {}
    table: Json | None = None
    """The hooks by event, if `path` is not a hook file itself."""
    layer: Literal["installed", "plugin", "user", "project"] = "plugin"
    """Whose it is. The user has accepted what is `installed`; the rest needs their trust."""
    only_for: str = ""
    """`skill:NAME` or `agent:NAME`, if the hooks apply only once that is in use."""
    plugin: str = ""


class Finding(NamedTuple):
    """One item of a set-up, and what becomes of it."""

    fate: Literal["used", "importable", "unused"]
    """What is `importable` is not used until the user agrees, as in `dsh import`."""
    origin: str
    """The file or the plugin that has it."""
    item: str
    note: str = ""


class Setup(NamedTuple):
    """All that applies in one folder. Of two entries with one name, the later one wins."""

    rules: Sequence[Rule] = ()
    instructions: Sequence[InstructionFile] = ()
    skills: Sequence[Place] = ()
    commands: Sequence[Place] = ()
    agents: Sequence[Place] = ()
    hooks: Sequence[HookFile] = ()
    mcp_servers: Mapping[str, tuple[str, Json]] = {}
    """The origin and the `.mcp.json` entry of each server that may run, by its name."""
    language_servers: Mapping[str, Json] = {}
    """Each has `command`, `extensionToLanguage`, `args`, `env` and `initializationOptions`."""
    variables: Mapping[str, str] = {}
    """Environment variables for commands, hooks and MCP servers."""


class OtherSession(NamedTuple):
    """A conversation that Claude Code or Codex has stored."""

    product: str
    id: str
    path: str
    changed_at: float
    title: str


class Setups(Protocol):
    """The service that reads the files of Claude Code and Codex, and installed plugins."""

    def of(self, agent: Agent) -> Setup:
        """Return the set-up of an agent's session, as it was when the present turn began."""

    def at(self, folder: str) -> Setup:
        """Return the set-up of a folder, as it was last read."""

    def findings(self, folder: str) -> Sequence[Finding]:
        """List everything that was found for a folder, whether it is used or not."""

    def invitation(self, folder: str) -> str:
        """Return a sentence that offers `dsh import`, once. It is empty if nothing needs that."""

    def other_sessions(self, folder: str) -> Iterator[OtherSession]:
        """Yield the conversations that the other products have held in a folder, newest first."""

    def import_session(self, folder: str, source: str = "") -> str:
        """Copy such a conversation into a new session in `folder`, and return that session's id.

        `source` is its file or the start of its id. Default: the newest. Raises `ConfigError`.
        """
