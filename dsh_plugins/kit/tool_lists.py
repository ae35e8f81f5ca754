"""Reads the lists of tools in front matter, such as `tools: Read, Grep`, and model names there."""

import re

from dsh_core.wording import snake_case
from dsh_hookspecs.agents import Agent
from dsh_hookspecs.errors import ConfigError
from dsh_hookspecs.models import Models
from dsh_plugins.kit.front_matter import MarkdownFile

_DELEGATION = ("subagent", "subagent_fork", "send_message", "interrupt_agent", "list_agents")
OTHER_NAMES = {
    "agent": _DELEGATION,
    "bash": ("bash", "job_*"),
    "bash_output": ("job_output",),
    "kill_shell": ("job_kill",),
    "ls": ("glob",),
    "multi_edit": ("edit",),
    "read": ("read", "read_image"),
    "task": _DELEGATION,
    "task_output": ("job_output",),
    "task_stop": ("job_kill",),
}
"""The tools that a name stands for, where that is more than its spelling in snake case."""
_TOOL = r"([A-Za-z0-9_*-]+)(\([^()]*\))?"


def listed_tools(file: MarkdownFile, key: str) -> list[tuple[str, str]]:
    """Split a list of tools into names, each with its bracketed pattern, if any."""
    value = file.value(key)
    text = value if isinstance(value, str) else ",".join(value)
    if re.search(r"[^\s,;\[\]'\"]", re.sub(_TOOL, "", text)):
        raise ConfigError(f"{file.path}: {key} cannot be read. Write it as `{key}: Read, Grep`.")
    return re.findall(_TOOL, text)


def tool_patterns(name: str) -> list[str]:
    """Return glob patterns for the tools that a listed name stands for."""
    if name.startswith("mcp__"):
        return [name, f"{name}__*"]
    return [name, *OTHER_NAMES.get(snake_case(name), [snake_case(name)])]


def model_named(agent: Agent, name: str) -> str | None:
    """Return the `PROVIDER/ID` that a file asks for, or None to keep the agent's model.

    A short name such as `haiku` counts only if the agent's own provider has such a model, so that
    a file which was written for another product never moves the work to another company.
    """
    if "/" in name:
        return name
    if not name or name == "inherit" or (models := agent.ctx.get(Models)) is None:
        return None
    try:
        wanted = models.resolve(name)
    except ConfigError:
        return None
    return wanted.name if wanted.provider == models.current(agent).provider else None
