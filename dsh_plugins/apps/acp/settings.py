"""What an editor lets its user pick: the mode, the model and its reasoning effort."""

from dsh_core.wording import nearest
from dsh_hookspecs import Json, events
from dsh_hookspecs.approval import Permission
from dsh_hookspecs.execution import Mode
from dsh_hookspecs.models import EFFORTS, Llm, Models
from dsh_hookspecs.orchestration import Plan
from dsh_plugins.apps.rpc.requests import invalid
from dsh_plugins.kit import Agent

CHANGED_BY = (events.PresetChosen, events.PlanMode, events.ModelSelected)
_PRESETS: dict[Mode, tuple[str, str]] = {
    "read-only": ("Read only", "Asks before it changes anything"),
    "workspace-write": ("Workspace", "Changes this folder, and asks for anything beyond"),
    "danger-full-access": ("Full access", "No sandbox"),
}
_PLAN = {"plan": ("Plan", "Changes nothing until you approve a plan")}


def settings(agent: Agent) -> Json:
    """Return the options, and the modes once more for older editors, which know only those."""
    options = config_options(agent)
    state: Json = {"configOptions": options}
    for option in options:
        if option["id"] == "mode":
            modes = [
                {"id": mode["value"], "name": mode["name"], "description": mode["description"]}
                for mode in option["options"]
            ]
            state["modes"] = {"currentModeId": option["currentValue"], "availableModes": modes}
    return state


def config_options(agent: Agent) -> list[Json]:
    ctx = agent.ctx
    permission, plan, models = ctx.get(Permission), ctx.get(Plan), ctx.get(Models)
    options = []
    if permission:
        modes = [
            {"value": id, "name": name, "description": description}
            for id, (name, description) in (*_PRESETS.items(), *(_PLAN.items() if plan else ()))
        ]
        mode = "plan" if plan and plan.active(agent) else permission.preset(agent)
        options.append(_select("mode", "mode", mode, modes))
    if models:
        config = models.current(agent)
        ready = [name for name, has_key in models.configured().items() if has_key]
        options.append(_select("model", "model", config.name, _named([*ready, config.name])))
        efforts = agent.ctx.require(Llm).route(config).model.efforts
        effort = config.reasoning_effort or "default"
        levels = _named(["default", *(EFFORTS if efforts is None else efforts), effort])
        options.append(_select("effort", "thought_level", effort, levels))
    return options


def choose(agent: Agent, id: str, value: str) -> None:
    options = {option["id"]: option for option in config_options(agent)}
    if id not in options:
        raise invalid(f"there is no setting {id!r}.{nearest(id, options)}")
    known = [entry["value"] for entry in options[id]["options"]]
    if value not in known and id != "model":  # a provider has more models than are listed
        raise invalid(f"there is no {id} {value!r}.{nearest(value, known)}")
    if id != "mode":
        agent.ctx.require(Models).select(agent, **{id: value})
        return
    if value in _PRESETS:
        agent.ctx.require(Permission).choose(agent, value)
    if plan := agent.ctx.get(Plan):
        plan.set(agent, value == "plan")


def _select(id: str, category: str, current: str, options: list[Json]) -> Json:
    about = {"id": id, "name": id.title(), "category": category, "type": "select"}
    return {**about, "currentValue": current, "options": options}


def _named(values: list[str]) -> list[Json]:
    return [{"value": value, "name": value} for value in dict.fromkeys(values)]
