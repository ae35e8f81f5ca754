"""The `models` service: which model an agent uses, and which take over when that one is down."""

import contextlib
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from dsh_core.wording import nearest
from dsh_hookspecs import events
from dsh_hookspecs.agents import SystemPrompt
from dsh_hookspecs.checks import NonEmptyText
from dsh_hookspecs.errors import ConfigError, Failure, ModelError
from dsh_hookspecs.models import EFFORTS, Credentials, Delta, Llm, ModelConfig, Provider
from dsh_hookspecs.sessions import Session
from dsh_plugins.kit import Agent, Context, Service, hookimpl, inject, plugin
from dsh_plugins.kit.reactions import calls_for
from dsh_plugins.models.credentials import is_from_project

_UNUSABLE = ("AUTH", "MISSING_CREDENTIAL", "UNKNOWN_MODEL")
_NO_KEY, _PROJECTS_KEY, _NEEDS_NO_KEY, _OWN_KEY = range(4)
"""How ready a provider is for use. A short name goes to the most ready one that has the model."""


@plugin
class DefaultModel(Service):
    name = "models"
    ctx: Context = inject()
    llm: Llm = inject()
    system_prompt: SystemPrompt = inject()
    provider: NonEmptyText = "deepseek"
    model: NonEmptyText = "deepseek-flash"
    reasoning_effort: str | None = None
    fallback: Sequence[NonEmptyText] = ()
    """Models, as `PROVIDER/ID`, that take over in this order when the chosen one stays down."""

    def apply(self, ctx: Context) -> None:
        self._in_use: WeakKeyDictionary[Session, tuple[int, ModelConfig]] = WeakKeyDictionary()
        """The fallback model that has taken over in a session, and the turn that it finishes."""
        self.system_prompt.variable("model", lambda agent: self.current(agent).model)
        description = "Show or switch the model and its reasoning effort"
        ctx.inject(
            ["commands"],
            lambda ctx: ctx.commands.register(
                "model", self._command, description, "[PROVIDER/ID] [EFFORT]"
            ),
        )

    @property
    def default(self) -> ModelConfig:
        return ModelConfig(self.provider, self.model, self.reasoning_effort)

    def resolve(self, name: str) -> ModelConfig:
        return self._changed(self.default, name, None)

    def suggestions(self) -> list[str]:
        return [
            f"{provider.id}/{provider.models[0].id}"
            for provider in self._offered_providers().values()
            if provider.models and self._readiness(provider) in (_OWN_KEY, _PROJECTS_KEY)
        ]

    def current(self, agent: Agent) -> ModelConfig:
        return self._active_fallback(agent) or self._chosen(agent)

    def select(
        self, agent: Agent, model: str | None = None, effort: str | None = None
    ) -> ModelConfig:
        config = self._changed(self._chosen(agent), model, effort)
        if effort and effort.lower() not in ("default", config.reasoning_effort):
            used = config.reasoning_effort or "its default"
            self.ctx.notice(f"{config.name} has no effort {effort!r}, so {used} is used.")
        self._in_use.pop(agent.session, None)
        _log_choice(agent.session, config)
        return config

    def configured(self) -> dict[str, bool]:
        listed: dict[str, bool] = {}
        for provider in self._offered_providers().values():
            ready = self.llm.has_key(provider)
            listed |= {f"{provider.id}/{model.id}": ready for model in provider.models}
        return listed

    def fallbacks(self, agent: Agent) -> Sequence[str]:
        own = agent.options.choices.get("fallback_model")
        if not own and agent.options.parent:
            return self.fallbacks(agent.options.parent)
        names = [own] if isinstance(own, str) else own or self.fallback
        return [self.resolve(name).name for name in names]

    @hookimpl
    def cli_options(self, parser: ArgumentParser) -> None:
        default = self.default.name.replace("%", "%%")
        help = f"the model, or a short name such as sonnet (default: {default})"
        parser.add_argument("--model", metavar="PROVIDER/ID", help=help)
        help = f"how much the model reasons: {', '.join(EFFORTS)}"
        parser.add_argument("--reasoning-effort", "--effort", metavar="LEVEL", help=help)
        help = "a model that takes over when the chosen one stays down; can be repeated"
        parser.add_argument("--fallback-model", action="append", metavar="PROVIDER/ID", help=help)

    @hookimpl
    async def cli_parsed(self, args: Namespace) -> None:
        """Refuse a mistyped name now, before a session is created."""
        self._check_configured_effort()
        if args.model is not None or args.reasoning_effort:
            self._changed(self.default, args.model, args.reasoning_effort)
        for name in args.fallback_model or self.fallback:
            self.resolve(name)

    @hookimpl(tryfirst=True)
    async def agent_session_start(self, agent: Agent) -> None:
        choices = agent.options.choices
        model, effort = choices.get("model"), choices.get("reasoning_effort")
        if model or effort:
            self.select(agent, model, effort)
        await self._describe(agent)

    @hookimpl(tryfirst=True)
    async def agent_pre_step(self, agent: Agent) -> None:
        await self._describe(agent)

    async def _describe(self, agent: Agent) -> None:
        """Learn the model's real limits before compaction or a tool relies on them."""
        with contextlib.suppress(ModelError):  # the request will report an unknown model
            await self.llm.describe(self.current(agent))

    @hookimpl(trylast=True)
    async def agent_request(self, agent: Agent) -> ModelConfig:
        return self.current(agent)

    @hookimpl(trylast=True)
    async def agent_request_error(self, agent: Agent, error: ModelError) -> bool | None:
        """Switch to the next fallback, but not over a wrong key, which the user must correct."""
        session, fallback = agent.session, self._active_fallback(agent)
        if not calls_for(error.code, "fall back") and not (fallback and error.code in _UNUSABLE):
            return None
        chosen, failed = self._chosen(agent), self.current(agent).name
        others = [self._changed(chosen, name, None) for name in self.fallbacks(agent)]
        configs = {config.name: config for config in (chosen, *others)}
        names = list(configs)
        if not (waiting := names[names.index(failed) + 1 :] if failed in configs else names[1:]):
            return None
        _log_choice(session, chosen)  # the header will name the fallback, but the choice stays
        self._in_use[session] = session.turn, configs[waiting[0]]
        failure = Failure(error.code, str(error))
        session.log(events.ReplyChunk(deltas=[Delta("restart")]))
        session.log(events.FallbackChosen(from_=failed, to=waiting[0], failure=failure))
        self.ctx.notice(f"{waiting[0]} takes over from {failed}: {error}")
        return True

    async def _command(self, agent: Agent, text: str) -> str:
        words = text.split()
        if len(words) > 2:
            raise ConfigError("usage: /model [PROVIDER/ID] [EFFORT].")
        if len(words) == 1 and words[0].lower() in (*EFFORTS, "default"):
            config = self.select(agent, effort=words[0])
        else:
            config = self.select(agent, *words) if words else self.current(agent)
        await self._describe(agent)
        said = f"The model is {config.name}, with {config.reasoning_effort or 'default'} effort."
        ready = [f"  {name}" for name, has_key in self.configured().items() if has_key]
        return said if words or not ready else "\n".join([said, "Ready to use:", *ready])

    def _check_configured_effort(self) -> None:
        """Check the effort once all rows have loaded, since any may add a model with its own."""
        if (effort := self.reasoning_effort) and effort not in EFFORTS:
            with contextlib.suppress(ModelError):
                if effort not in (own := self.llm.route(self.default).model.efforts or ()):
                    known = ", ".join(dict.fromkeys((*EFFORTS, *own)))
                    setting = f"reasoningEffort of {self.ctx.name}"
                    raise ConfigError(f"the {setting} is {effort!r}, not one of: {known}.")

    def _active_fallback(self, agent: Agent) -> ModelConfig | None:
        turn, config = self._in_use.get(agent.session, (0, None))
        return config if turn == agent.session.turn and agent.status == "running" else None

    def _chosen(self, agent: Agent) -> ModelConfig:
        if selected := _selected(agent.session):
            return selected
        if agent.session.header:  # a limit on the reply was set for that one request
            return agent.session.header.config._replace(max_tokens=None)
        return self.current(agent.options.parent) if agent.options.parent else self.default

    def _changed(self, config: ModelConfig, model: str | None, effort: str | None) -> ModelConfig:
        """Apply a new model or effort. The old effort stays if the new model supports it."""
        if model is not None:
            config = ModelConfig(*self._named(model.strip()), config.reasoning_effort)
        try:
            found = self.llm.route(config).model
        except ModelError as error:
            raise ConfigError(f"{error.code}: {error}", error.code) from error
        efforts = EFFORTS if found.efforts is None else found.efforts
        wanted = (effort or "").lower()
        if wanted and wanted not in (*efforts, *EFFORTS, "default"):
            raise ConfigError(f"{config.name} has no effort {effort!r}.{nearest(wanted, efforts)}")
        kept = found.nearest_effort(wanted) if wanted else config.reasoning_effort
        return config._replace(reasoning_effort=kept if kept in efforts else None)

    def _named(self, name: str) -> tuple[str, str]:
        """Return the provider and the id that a full or a short name stands for."""
        provider, slash, id = (part.strip() for part in name.partition("/"))
        if slash and not id.isalpha():
            return provider, id
        from dsh_plugins.models.catalog import names

        providers = self._offered_providers()
        if not slash:
            return names.full_name(name, self.provider, providers, self._readiness, self._is_priced)
        known = providers.get(provider)
        return provider, (names.within(known, id) if known and known.catalog else None) or id

    def _is_priced(self, id: str) -> bool:
        with contextlib.suppress(ModelError):
            return self.llm.route(ModelConfig(self.provider, id)).model.price is not None
        return False

    def _offered_providers(self) -> dict[str, Provider]:
        """Return the providers, without DeepSeek's second name unless that is the default."""
        providers = self.llm.providers().items()
        return {id: p for id, p in providers if id != "deepseek-official" or id == self.provider}

    def _readiness(self, provider: Provider) -> int:
        name = provider.api_key_env
        source = self.ctx.require(Credentials).source(name) if name else None
        if is_from_project(source, self.ctx.launch):
            return _PROJECTS_KEY
        if source or provider.api_key_command:
            return _OWN_KEY
        return _NEEDS_NO_KEY if self.llm.has_key(provider) else _NO_KEY


def _selected(session: Session) -> ModelConfig | None:
    last = session.last(events.ModelSelected)
    return ModelConfig(last.provider, last.model, last.reasoning_effort) if last else None


def _log_choice(session: Session, config: ModelConfig) -> None:
    provider, model, effort = config.provider, config.model, config.reasoning_effort or None
    if ModelConfig(provider, model, effort) != _selected(session):
        session.log(events.ModelSelected(provider=provider, model=model, reasoning_effort=effort))
