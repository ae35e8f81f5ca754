"""The picker and the completions of `/model`."""

from dsh_hookspecs.errors import DshError
from dsh_hookspecs.models import EFFORTS, Llm, Model, ModelConfig, Models
from dsh_hookspecs.terminal import Option, Terminal
from dsh_plugins.kit import Agent, Context

inject = ("terminal",)


def apply(ctx: Context) -> None:
    ctx.terminal.picker("model", _pick)
    ctx.terminal.completions("model", _complete)


async def _pick(agent: Agent) -> str | None:
    choose, current = agent.ctx.require(Terminal).choose, agent.ctx.require(Models).current(agent)
    names = _usable(agent)
    marks = {current.name: " ✓"}
    options = [Option(name + marks.get(name, ""), _facts(_model(agent, name))) for name in names]
    question = "Which model? /login adds a provider."
    choice = await choose(question, options, selected=names.index(current.name))
    if choice is None:
        return None
    efforts = _efforts(agent, names[choice])
    if len(efforts) == 1:
        return names[choice]
    present = current.reasoning_effort
    options = [*map(Option, efforts)]
    selected = efforts.index(present) if present in efforts else 0
    effort = await choose("Which effort?", options, selected=selected)
    return None if effort is None else f"{names[choice]} {efforts[effort]}"


def _usable(agent: Agent) -> list[str]:
    models = agent.ctx.require(Models)
    ready = [name for name, has_key in models.configured().items() if has_key]
    current = models.current(agent).name
    ready = [name for name in ready if not name.startswith("demo/")]
    return ready if current in ready else [current, *ready]


def _model(agent: Agent, name: str) -> Model | None:
    provider, _, id = name.partition("/")
    try:
        return agent.ctx.require(Llm).route(ModelConfig(provider, id)).model
    except DshError:
        return None


def _facts(model: Model | None) -> str:
    if model is None:
        return ""
    facts, price = [_size(model.context_window)], model.price or {}
    if "input" in price and "output" in price:
        facts.append(f"${price['input']:g} in, ${price['output']:g} out")
    return " · ".join([*facts, "images"] if model.images else facts)


def _size(tokens: int) -> str:
    return f"{tokens / 1e6:.2g}M" if tokens >= 1e6 else f"{tokens // 1000}k"


def _efforts(agent: Agent, name: str) -> list[str]:
    model = _model(agent, name)
    return ["default", *(EFFORTS if model is None or model.efforts is None else model.efforts)]


def _complete(agent: Agent, earlier: str) -> list[Option]:
    if earlier:
        return [*map(Option, _efforts(agent, earlier))] if " " not in earlier else []
    efforts = _efforts(agent, agent.ctx.require(Models).current(agent).name)
    return [*map(Option, _usable(agent)), *(Option(effort, "effort") for effort in efforts)]
