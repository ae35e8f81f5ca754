"""A start without a key: the user chooses a provider and a model, or watches the demo."""

import re

from dsh_core import Loader
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.models import Credentials, Llm, ModelConfig, Models, Provider
from dsh_hookspecs.terminal import Option
from dsh_plugins.apps.demo import script as demo
from dsh_plugins.apps.terminal.dialog import Picker
from dsh_plugins.apps.terminal.screen import Screen
from dsh_plugins.apps.terminal.text import BAD, DIM, WARN
from dsh_plugins.apps.web.settings.patch_file import DEFAULT_MODEL_ROW, PROVIDERS_ROW, Setting, save
from dsh_plugins.kit import Agent, ConfigError

_CLOUD_ADVICE = (
    "A cloud needs its region, project or address in the environment: AWS_REGION,"
    " GOOGLE_CLOUD_PROJECT or AZURE_OPENAI_ENDPOINT. If dsh starts with that set, it uses the"
    " cloud's usual credentials and needs no key."
)
_DEMO = Option("Watch the demo", "needs no key")
_OTHER_SERVER = Option("Another server", "with an OpenAI-compatible API")
_OTHER_MODEL = Option("Another model", "type its id")


async def choose_provider(screen: Screen, agent: Agent, question: str) -> bool:
    """Set up a provider for this and later sessions. Returns True if the demo is chosen instead."""
    llm, current = agent.ctx.require(Llm), agent.ctx.require(Models).current(agent)
    providers = {
        Option(provider.display_name or provider.id, _state(llm, provider)): provider
        for provider in _providers(llm, current.provider)
    }
    options = [*providers, _OTHER_SERVER]
    options.insert(1, _DEMO)
    while (choice := (await screen.ask(Picker(question, options))).choice) is not None:
        if (option := options[choice]) is _DEMO:
            return True
        try:
            if option is _OTHER_SERVER:
                is_done = await _add_server(screen, agent)
            else:
                is_done = await _use(screen, agent, providers[option], current)
            if is_done:
                break
        except DshError as error:
            screen.say(str(error), BAD)
    return False


async def _use(screen: Screen, agent: Agent, provider: Provider, current: ModelConfig) -> bool:
    if not await _ask_for_key(screen, agent, provider):
        return False
    if provider.id == current.provider and provider.models:  # only its key was wanted
        return True
    if id := await _choose_model(screen, agent, provider):
        models = agent.ctx.require(Models)
        if (model := models.select(agent, f"{provider.id}/{id}")).name != models.default.name:
            await _make_default(screen, agent, model)
    return bool(id)


async def _add_server(screen: Screen, agent: Agent) -> bool:
    question = "Its address, such as https://llm.example.com/v1:"
    if not (url := (await screen.ask(Picker(question))).typed):
        return False
    if not (host := re.fullmatch(r"https?://([\w.:\[\]-]+)(/\S*)?", url)):
        raise ConfigError("The address must start with http:// or https://, and hold no password.")
    id = "server-" + re.sub(r"[^a-z0-9]+", "-", host[1].lower()).strip("-")
    provider = Provider(id, "openai-completions", url, any_model=True)
    settings = {"api": provider.api, "baseURL": url}
    needs_key = Picker("Does it need a key?", [Option("Yes"), Option("No")])
    if (await screen.ask(needs_key)).choice == 0:
        settings["apiKeyEnv"] = f"{id.upper().replace('-', '_')}_API_KEY"
        provider = provider._replace(api_key_env=settings["apiKeyEnv"])
    if needs_key.choice is None or not await _ask_for_key(screen, agent, provider):
        return False
    if not (model := await _choose_model(screen, agent, provider)):
        return False
    added = Setting(PROVIDERS_ROW, ("merge", "providers", id), settings)
    await _make_default(screen, agent, ModelConfig(id, model), added)
    agent.ctx.require(Models).select(agent, f"{id}/{model}")
    return True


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
    """Ask for the provider's key if it needs one, and return whether it can now be used."""
    name, credentials = provider.api_key_env, agent.ctx.require(Credentials)
    if name and name in credentials.stored() and credentials.source(name) != "environment":
        options = [Option("Keep it"), Option("Replace it")]
        if (choice := (await screen.ask(Picker(f"{name} is stored.", options))).choice) != 1:
            return choice == 0
    elif not name or agent.ctx.require(Llm).has_key(provider):
        return True
    if provider.sign_in:
        screen.say(_CLOUD_ADVICE, DIM)
    dialog = Picker(f"Type or paste {name}:")
    dialog.secret = True
    if key := (await screen.ask(dialog)).typed:
        credentials.store(name, key)
        screen.say(f"The key is stored in {credentials.source(name)}.", DIM)
    return bool(key)


async def _choose_model(screen: Screen, agent: Agent, provider: Provider) -> str:
    ids = [model.id for model in provider.models]
    try:
        ids = ids or await agent.ctx.require(Llm).offered(provider)
    except DshError as error:
        screen.say(f"Its models could not be listed: {error}", WARN)
    options = [*map(Option, ids), *([_OTHER_MODEL] if provider.any_model or not ids else [])]
    if (choice := (await screen.ask(Picker("Which model?", options))).choice) is None:
        return ""
    return ids[choice] if choice < len(ids) else (await screen.ask(Picker("The model's id:"))).typed


async def _make_default(screen: Screen, agent: Agent, model: ModelConfig, *more: Setting) -> None:
    chosen = {"provider": model.provider, "model": model.model}
    settings = [Setting(DEFAULT_MODEL_ROW, ("merge", key), value) for key, value in chosen.items()]
    await save(agent.ctx.require(Loader), [*more, *settings])
    screen.say(f"{model.name} is now the default, in settings.yaml.", DIM)
