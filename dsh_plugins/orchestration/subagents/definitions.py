"""Kinds of children that users and repositories describe in Markdown, as in `.claude/agents`."""

import re
from collections.abc import Sequence
from typing import cast, get_args

from dsh_core.wording import snake_case
from dsh_hookspecs.execution import Mode
from dsh_hookspecs.subagents import Role
from dsh_plugins.kit import Agent, ConfigError
from dsh_plugins.kit.front_matter import MarkdownFile, misspelling_of, read_markdown
from dsh_plugins.kit.markdown_files import Folder, markdown_in
from dsh_plugins.kit.notices import notice_once

_DELEGATION = ("subagent", "subagent_fork", "send_message", "interrupt_agent", "list_agents")
_CLAUDE_TOOLS = {
    "agent": _DELEGATION,
    "bash": ("bash", "job_*"),
    "bash_output": ("job_output",),
    "ls": ("glob",),
    "multi_edit": ("edit",),
    "read": ("read", "read_image"),
    "task": _DELEGATION,
}
_CLAUDE_MODES = ("plan", "default", "manual", "acceptEdits", "auto", "dontAsk", "bypassPermissions")
_LIMITS = ("tools", "disallowedTools", "permission", "permissionMode", "maxTurns", "isolation")
_MISTAKEN = r"\w{0,12}tools?|maxsteps?|deny|disallow(ed)?|readonly|sandbox(mode)?|worktree"
_TOOL = r"([A-Za-z0-9_*-]+)(\([^()]*\))?"
_LEVELS = 3


def read_definitions(agent: Agent, folders: Sequence[Folder]) -> dict[str, Role | None]:
    """Read roles by name; later files win. A faulty one is None, so no wider one replaces it."""
    roles: dict[str, Role | None] = {}
    known_tools = tuple(agent.ctx.tools.available(agent))
    for (*_, name), path in markdown_in(folders, _LEVELS):
        try:
            file = read_markdown(path)
            name = file.text("name") or name
            if file.head.strip():
                roles[name] = _role(file, name, known_tools)
            elif re.search(r"(?i)\A---|\ndescription:", file.body):  # else it is a README
                raise ConfigError(f"{path}: begin the file, and end its front matter, with `---`.")
        except ConfigError as error:
            roles[name] = None
            notice_once(agent, f"{error} This agent is skipped.")
    return roles


def _role(file: MarkdownFile, name: str, known_tools: tuple[str, ...]) -> Role:
    file.check_limits(_LIMITS, _MISTAKEN)
    if not file.text("description"):
        raise ConfigError(f"{file.path}: add a `description:` that says when to use it.")
    permission = file.choice("permission", get_args(Mode))
    if file.choice("permissionMode", _CLAUDE_MODES) == "plan":
        permission = "read-only"
    steps = file.text("maxTurns")
    if steps and not re.fullmatch(r"[1-9][0-9]{0,8}", steps):
        raise ConfigError(f"{file.path}: maxTurns must be a whole number above 0.")
    provider, model = file.text("provider").lower() or "spawn", file.text("model")
    # `sonnet` or `inherit` names no model of ours, which are all PROVIDER/ID.
    is_foreign = provider in ("spawn", "fork") and "/" not in model
    return Role(
        name=name,
        provider=provider,
        description=file.text("description"),
        persona=file.body,
        model=None if is_foreign else model or None,
        permission=cast("Mode", permission) or None,
        tools=_allowed(file),
        disallowed_tools=_denied(file, known_tools),
        max_steps=int(steps) if steps else None,
        worktree=bool(file.choice("isolation", ["worktree"])),
    )


def _allowed(file: MarkdownFile) -> list[str] | None:
    if "tools" not in file.fields:
        return None
    patterns = []
    for name, part in _listed(file, "tools"):
        if part:  # to grant the whole tool would be more than was asked for
            raise ConfigError(f"{file.path}: {name}{part} cannot be enforced. List whole tools.")
        patterns += _patterns(name)
    return patterns


def _denied(file: MarkdownFile, known_tools: tuple[str, ...]) -> Sequence[str]:
    patterns = []
    for name, _ in _listed(file, "disallowedTools"):
        ours = snake_case(name)
        is_known = ours in known_tools or ours in _CLAUDE_TOOLS or name.lower() in known_tools
        may_come_later = "*" in name or name.startswith("mcp__")
        if not (is_known or may_come_later) and (meant := misspelling_of(ours, known_tools)):
            raise ConfigError(f"{file.path}: {name} is not a tool. Did you mean {meant!r}?")
        patterns += _patterns(name)
    return patterns or ()


def _listed(file: MarkdownFile, key: str) -> list[tuple[str, str]]:
    """Split a list of tools into names, each with its bracketed pattern, if any."""
    value = file.value(key)
    text = value if isinstance(value, str) else ",".join(value)
    if re.search(r"[^\s,;\[\]'\"]", re.sub(_TOOL, "", text)):
        raise ConfigError(f"{file.path}: {key} cannot be read. Write it as `{key}: Read, Grep`.")
    return re.findall(_TOOL, text)


def _patterns(name: str) -> list[str]:
    if name.startswith("mcp__"):
        return [name, f"{name}__*"]
    return [name, *_CLAUDE_TOOLS.get(snake_case(name), [snake_case(name)])]
