"""A start without a key: the user chooses a provider and a model, or watches the demo."""

from dsh_core import Loader
from dsh_core.files import parse_yaml, read_bytes, replace_file
from dsh_core.profiles import user_files
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.models import Credentials, Llm, ModelConfig, Models, Provider
from dsh_hookspecs.terminal import Option
from dsh_plugins.apps.demo import script as demo
from dsh_plugins.apps.terminal.dialog import Picker
from dsh_plugins.apps.terminal.screen import Screen
from dsh_plugins.apps.terminal.text import BAD, DIM, WARN
from dsh_plugins.kit import Agent, ConfigError, json

_DEFAULT_ROW = "agent-default-model"
_CLOUD_ADVICE = (
    "A cloud needs its region, project or address in the environment: AWS_REGION,"
    " GOOGLE_CLOUD_PROJECT or AZURE_OPENAI_ENDPOINT. If dsh starts with that set, it uses the"
    " cloud's usual credentials and needs no key."
)
_DEMO = Option("Watch the demo", "needs no key")
_OTHER_MODEL = Option("Another model", "type its id")


async def choose_provider(screen: Screen, agent: Agent, question: str) -> bool:
    """Set up a provider for this and later sessions. Returns True if the demo is chosen instead."""
    llm, models = agent.ctx.require(Llm), agent.ctx.require(Models)
    current = models.current(agent)
    providers = _providers(llm, current.provider)
    options = [Option(each.display_name or each.id, _state(llm, each)) for each in providers]
    options.insert(1, _DEMO)
    while (choice := (await screen.ask(Picker(question, options))).choice) is not None:
        if options[choice] is _DEMO:
            return True
        provider = providers[choice - (choice > 0)]
        try:
            if await _ask_for_key(screen, agent, provider):
                if provider.id == current.provider and not agent.session.turn:
                    return False
                if model := await _choose_model(screen, llm, provider):
                    await _make_default(screen, agent, models.select(agent, model))
                    return False
        except DshError as error:
            screen.say(str(error), BAD)
    return False


def _providers(llm: Llm, current: str) -> list[Provider]:
    """List the providers, starting with those whose key is set and then the present one."""
    hidden = {demo.MODEL.partition("/")[0], "deepseek-official"} - {current}

    def rank(provider: Provider) -> tuple[bool, bool]:
        has_own_key = _needs_key(provider) and llm.has_key(provider)
        return not has_own_key, provider.id != current

    return sorted((each for each in llm.providers().values() if each.id not in hidden), key=rank)


def _needs_key(provider: Provider) -> bool:
    return bool(provider.api_key_env) and not provider.key_optional


def _state(llm: Llm, provider: Provider) -> str:
    if not _needs_key(provider):
        return "ready" if provider.sign_in else "needs no key"
    return "ready" if llm.has_key(provider) else f"needs {provider.api_key_env}"


async def _ask_for_key(screen: Screen, agent: Agent, provider: Provider) -> bool:
    if not provider.api_key_env or agent.ctx.require(Llm).has_key(provider):
        return True
    if provider.sign_in:
        screen.say(_CLOUD_ADVICE, DIM)
    dialog = Picker(f"Type or paste {provider.api_key_env}:")
    dialog.secret = True
    if key := (await screen.ask(dialog)).typed:
        credentials = agent.ctx.require(Credentials)
        credentials.store(provider.api_key_env, key)
        place = credentials.source(provider.api_key_env)
        screen.say(f"The key is stored in {place}.", DIM)
    return bool(key)


async def _choose_model(screen: Screen, llm: Llm, provider: Provider) -> str | None:
    ids = [model.id for model in provider.models] or await llm.offered(provider)
    options = [*map(Option, ids), *([_OTHER_MODEL] if provider.any_model or not ids else [])]
    if (choice := (await screen.ask(Picker("Which model?", options))).choice) is None:
        return None
    id = ids[choice] if choice < len(ids) else (await screen.ask(Picker("The model's id:"))).typed
    return f"{provider.id}/{id}" if id else None


async def _make_default(screen: Screen, agent: Agent, model: ModelConfig) -> None:
    """Add the model to the settings, unless that would change what the user has written there."""
    loader = agent.ctx.require(Loader)
    path = user_files(loader.profile, agent.ctx.launch)[2].resolve()
    value = json.dumps({"provider": model.provider, "model": model.model}).decode()
    entry = f"{_DEFAULT_ROW}: {value}"
    try:
        old = read_bytes(path).decode() if path.exists() else ""
        newline = "\r\n" if "\r\n" in old else "\n"
        new = f"{old}{newline if old and not old.endswith(newline) else ''}{entry}{newline}"
        if _DEFAULT_ROW in (parse_yaml(old, str(path)).value or {}):
            raise ConfigError("the settings name a default model.")
        parse_yaml(new, str(path))
        replace_file(path, new.encode())
    except (ConfigError, OSError, UnicodeDecodeError):
        advice = f"This session uses {model.name}. For later ones, put this in {path}:\n  {entry}"
        screen.say(advice, WARN)
    else:
        await loader.reload()
        screen.say(f"{model.name} is now the default, in {path}.", DIM)
