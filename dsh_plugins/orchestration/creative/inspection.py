"""Describes the running services, hooks, tools and rows to an agent, without any secret."""

import importlib
import inspect
import pkgutil

import dsh_hookspecs
from dsh_core import Context, Loader
from dsh_core.inventory import hook_specs, services
from dsh_core.wording import nearest, snake_case
from dsh_plugins.kit import Agent, ToolError, json


def overview(agent: Agent) -> str:
    rows = agent.ctx.require(Loader).inventory()
    sections = {
        "Services": services(agent.ctx),
        "Hooks": _hooks(agent),
        "Tools": agent.ctx.tools.available(agent),
        "Rows": [f"{row.id} ({row.state.lower()})" for row in rows],
    }
    return "\n\n".join(f"{title}: {', '.join(sorted(names))}" for title, names in sections.items())


def details(agent: Agent, name: str) -> str:
    """Describe everything of a name, since a service and its row often share one."""
    key, types, parts = snake_case(name), _types(), []
    spec = hook_specs(agent.ctx).get(key)
    if key in services(agent.ctx):
        contract = spec and types.get(spec.function.__annotations__.get("return", ""))
        parts.append(inspect.getsource(contract) if contract else _methods(agent, key))
    elif spec and key in _hooks(agent):
        signature = f"{key}{inspect.signature(spec.function)}".replace("'", "")
        parts.append(f"The {spec.mode} hook {signature}\n{inspect.getdoc(spec.function) or ''}")
    if tool := agent.ctx.tools.available(agent).get(name):
        parts.append(f"The tool {name}: {tool.description}\n{json.dumps(tool.parameters).decode()}")
    for row in agent.ctx.require(Loader).inventory():
        if row.id == name:
            parts.append(f"The row {name}: {json.dumps(_plain(row)).decode()}")
    if name in types:
        parts.append(inspect.getsource(types[name]))
    if not parts:
        hint = nearest(name, [*services(agent.ctx), *_hooks(agent), *types])
        raise ToolError(f"nothing is called {name!r}.{hint}", "UNKNOWN_NAME")
    return "\n\n".join(parts)


def _plain(value: object) -> object:
    if hasattr(value, "_asdict"):
        return {key: _plain(item) for key, item in value._asdict().items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _hooks(agent: Agent) -> list[str]:
    return [n for n, spec in hook_specs(agent.ctx).items() if spec.mode != "service"]


def _types() -> dict[str, type]:
    names = [found.name for found in pkgutil.iter_modules(dsh_hookspecs.__path__, "dsh_hookspecs.")]
    return {"Context": Context} | {
        name: member
        for module in map(importlib.import_module, names)
        for name, member in vars(module).items()
        if isinstance(member, type) and member.__module__ == module.__name__
    }


def _methods(agent: Agent, name: str) -> str:
    """List the methods of a service that has no Protocol."""
    members = inspect.getmembers(type(services(agent.ctx)[name]), inspect.isfunction)
    lines = [
        f"  {key}{inspect.signature(f)} {f.__doc__ or ''}" for key, f in members if key[0] != "_"
    ]
    return "\n".join([f"The service {name}:", *lines])
