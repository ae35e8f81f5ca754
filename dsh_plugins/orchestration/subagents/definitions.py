"""Reads the kinds of subagents that Markdown files describe, as in `.claude/agents`."""

import re
from collections.abc import Sequence
from typing import cast, get_args

from dsh_core.wording import snake_case
from dsh_hookspecs.commands import Skills
from dsh_hookspecs.execution import Mode
from dsh_hookspecs.models import EFFORTS
from dsh_hookspecs.setups import Place
from dsh_hookspecs.subagents import Role
from dsh_plugins.kit import Agent, ConfigError
from dsh_plugins.kit.front_matter import MarkdownFile, misspelling_of, read_markdown
from dsh_plugins.kit.markdown_files import entries_in
from dsh_plugins.kit.notices import notice_once
from dsh_plugins.kit.tool_lists import OTHER_NAMES, listed_tools, model_named, tool_patterns

_CLAUDE_MODES = ("plan", "default", "manual", "acceptEdits", "auto", "dontAsk", "bypassPermissions")
_LIMITS = ("tools", "disallowedTools", "permission", "permissionMode", "maxTurns", "isolation")
_MISTAKEN = r"\w{0,12}tools?|maxsteps?|deny|disallow(ed)?|readonly|sandbox(mode)?|worktree"


def read_definitions(agent: Agent, places: Sequence[Place]) -> dict[str, Role | None]:
    """Read roles by name; later files win. A faulty one is None, so no wider one replaces it."""
    roles: dict[str, Role | None] = {}
    known_tools = tuple(agent.ctx.tools.available(agent))
    for entry in entries_in(places, "agents"):
        name, path = entry.name_in(None), entry.path
        try:
            file = read_markdown(path)
            name = entry.name_in(file)
            if file.head.strip():
                role = _role(file, name, known_tools)
                if role.provider in ("spawn", "fork"):
                    role = role._replace(model=model_named(agent, role.model or ""))
                roles[name] = role._replace(persona=_persona(agent, file, entry.place))
            elif re.search(r"(?i)\A---|\ndescription:", file.body):  # else it is a README
                raise ConfigError(f"{path}: begin the file, and end its front matter, with `---`.")
        except ConfigError as error:
            roles[name] = None
            notice_once(agent, f"{error} This agent is skipped.")
    return roles


def _persona(agent: Agent, file: MarkdownFile, place: Place) -> str:
    """Return the body, with its plugin's variables filled in and the skills that it lists."""
    texts, wanted = [file.body], file.value("skills")
    skills = service.available(agent) if wanted and (service := agent.ctx.get(Skills)) else {}
    for name in re.findall(r"[\w:-]+", wanted) if isinstance(wanted, str) else wanted:
        if skill := skills.get(f"{place.plugin}:{name}") or skills.get(name):
            texts.append(f"The skill {name}, whose files are in {skill.folder}:\n\n{skill.body()}")
        else:
            notice_once(agent, f"{file.path} lists the skill {name}, which does not exist.")
    own = {"${DSH_PROJECT_DIR}": agent.session.info.cwd}
    known = {k: own.get(v, v) for k, v in place.variables.items() if v in own or "${" not in v}
    return re.sub(r"\$\{([\w.-]+)\}", lambda m: known.get(m[1], m[0]), "\n\n".join(texts))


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
    return Role(
        name=name,
        provider=provider,
        description=file.text("description"),
        persona=file.body,
        model=model or None,
        permission=cast("Mode", permission) or None,
        tools=_allowed(file),
        disallowed_tools=_denied(file, known_tools),
        max_steps=int(steps) if steps else None,
        reasoning_effort=effort if (effort := file.text("effort").lower()) in EFFORTS else None,
        worktree=bool(file.choice("isolation", ["worktree"])),
    )


def _allowed(file: MarkdownFile) -> list[str] | None:
    if "tools" not in file.fields:
        return None
    patterns = []
    for name, part in listed_tools(file, "tools"):
        if part and name == "Workflow":
            continue  # it names a stored workflow, which dsh does not have
        # As in Claude Code, a list of types after `Agent` does not limit a subagent.
        if part and name not in ("Agent", "Task"):
            # To grant the whole tool would be more than was asked for.
            raise ConfigError(f"{file.path}: {name}{part} cannot be enforced. List whole tools.")
        patterns += tool_patterns(name)
    return patterns


def _denied(file: MarkdownFile, known_tools: tuple[str, ...]) -> Sequence[str]:
    patterns = []
    for name, _ in listed_tools(file, "disallowedTools"):
        ours = snake_case(name)
        is_known = ours in known_tools or ours in OTHER_NAMES or name.lower() in known_tools
        may_come_later = "*" in name or name.startswith("mcp__")
        if not (is_known or may_come_later) and (meant := misspelling_of(ours, known_tools)):
            raise ConfigError(f"{file.path}: {name} is not a tool. Did you mean {meant!r}?")
        patterns += tool_patterns(name)
    return patterns or ()
