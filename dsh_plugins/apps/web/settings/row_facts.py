"""What each row does, which tools it brings, and what it adds to a request."""

import ast
import contextlib
import importlib.util
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

from dsh_core import Loader
from dsh_core.profiles import is_path
from dsh_hookspecs import Json
from dsh_hookspecs.agents import SystemPrompt
from dsh_hookspecs.commands import Skills
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.tools import Tools
from dsh_plugins.apps.web.settings.readiness import trial_agent
from dsh_plugins.kit import Agent, Context

_CHARS_PER_TOKEN = 4


def summary_of(loader: Loader, name: str) -> str:
    """Return the first line of a plugin's docstring. Its own module is not imported for this."""
    with contextlib.suppress(DshError, ImportError, OSError, SyntaxError, ValueError):
        target, _ = loader.installed.target(name)
        spec = None if is_path(target) else importlib.util.find_spec(target)
        path = Path(spec.origin if spec and spec.origin else target)
        path = path / "__init__.py" if path.is_dir() else path
        return _first_line(path, path.stat().st_mtime_ns)
    return ""


@lru_cache(maxsize=512)
def _first_line(path: Path, version: int) -> str:
    return (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0]


async def contributions(ctx: Context) -> dict[str, Json]:
    """Return the tools and tokens that each row, `mcp:SERVER` and `plugin:NAME` gives a session."""
    try:
        async with trial_agent(ctx) as agent:
            return await _of_agent(agent)
    except DshError:
        return {}  # the list of rows is needed most when sessions cannot start


async def _of_agent(agent: Agent) -> dict[str, Json]:
    found = defaultdict[str, Json](lambda: {"tools": [], "onDemand": [], "tokens": 0})
    tools = agent.ctx.require(Tools)
    available = tools.available(agent)
    for name, description, parameters, source in tools.schemas(agent):
        entry = found[f"mcp:{name.split('__')[1]}" if name.startswith("mcp__") else source]
        if getattr(available.get(name), "on_demand", False):
            entry["onDemand"].append(name)
        else:
            entry["tools"].append(name)
            entry["tokens"] += len(name + description + parameters) // _CHARS_PER_TOKEN
    for _, text, source in await agent.ctx.require(SystemPrompt).assemble(agent):
        found[source]["tokens"] += len(text) // _CHARS_PER_TOKEN
    skills = agent.ctx.get(Skills)
    for skill in skills.available(agent).values() if skills else ():
        if skill.plugin and skill.for_model:
            size = len(skill.name + skill.description) // _CHARS_PER_TOKEN
            found[f"plugin:{skill.plugin}"]["tokens"] += size
    return found
