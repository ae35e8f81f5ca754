"""The `llm` service: makes sure that a request is logged, and sends it to its provider."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING

import attrs

from dsh_core.wording import nearest
from dsh_hookspecs import events
from dsh_hookspecs.codec import encode_message
from dsh_hookspecs.errors import ModelError
from dsh_hookspecs.http import Http
from dsh_hookspecs.messages import Block, CallBlock
from dsh_hookspecs.models import (
    Adapter,
    Credentials,
    ModelConfig,
    Models,
    OnDeltas,
    Provider,
    Reply,
    Request,
    Route,
)
from dsh_plugins.kit import Context, Service, inject, plugin
from dsh_plugins.kit.codec import encode_header
from dsh_plugins.models.credentials import is_from_project
from dsh_plugins.models.markup import MarkupFilter
from dsh_plugins.models.sizes import header_tokens, text_tokens

if TYPE_CHECKING:
    from dsh_plugins.models.catalog.lookup import Lookup
    from dsh_plugins.models.tokens import CommandTokens


@plugin
class Router(Service):
    name = "llm"
    ctx: Context = inject()
    credentials: Credentials = inject()

    def apply(self, ctx: Context) -> None:
        self._adjustments: dict[str, dict[str, object]] = {}
        """By model, the `compat` switches that its server's refusals have called for."""

    def providers(self) -> dict[str, Provider]:
        return {item.id: item for item in self._registered() if isinstance(item, Provider)}

    def route(self, config: ModelConfig) -> Route:
        return self._route(self._provider(config.provider), config)

    def _route(self, provider: Provider, config: ModelConfig) -> Route:
        model = next((model for model in provider.models if model.id == config.model), None)
        if model is None:
            if not (provider.any_model and config.model):
                hint = nearest(config.model, (model.id for model in provider.models))
                problem = f"{provider.id} has no model {config.model!r}.{hint}"
                raise ModelError(problem, "UNKNOWN_MODEL")
            model = provider.unlisted._replace(id=config.model)
        return Route(provider, self._lookup.completed(provider, model) if model.assumed else model)

    async def describe(self, config: ModelConfig) -> Route:
        provider = self._provider(config.provider)
        http = self.ctx.get(Http) if provider.compat.get("describedBy") else None
        if http and not self._lookup.has_asked(provider, config.model):
            with suppress(ModelError):  # the request itself will report a missing key
                await self._lookup.ask(http, provider, config.model, await self._key(provider))
        return self._route(provider, config)

    def has_key(self, provider: Provider) -> bool:
        name = provider.api_key_env
        needs_none = not name or provider.key_optional or provider.api_key_command
        return bool(needs_none or self.credentials.source(str(name)))

    async def offered(self, provider: str | Provider, key: str | None = None) -> list[str]:
        found = self._provider(provider) if isinstance(provider, str) else provider
        if (ask := getattr(self._adapter(found), "offered", None)) is None:
            return [model.id for model in found.models]
        with self._keys_hidden(key):
            return list(await ask(found, key or await self._key(found)))

    async def stream(self, request: Request, on_deltas: OnDeltas | None = None) -> Reply:
        session = request.session
        reply: Reply = await session.ctx.hooks.llm_stream(
            request=request, on_deltas=on_deltas or (lambda deltas: None), call_next=self._send
        )
        if request.purpose != "step":
            session.log(events.SideReply(purpose=request.purpose, **reply._asdict()))
        return _with_usable_call_ids(reply, request)

    async def _send(self, request: Request, on_deltas: OnDeltas) -> Reply:
        _ensure_logged(request)
        route = await self.describe(request.header.config)
        markup = MarkupFilter(request, on_deltas, reads_calls=route.compat("callsInText", True))
        reply = await self._send_adjusted(request, route, markup)
        if reply.usage and route.compat("cutsPrompts"):
            _ensure_whole(request, reply.usage.input_tokens)
        reply = markup.finish(reply)
        if reply.finish == "stop" and not (reply.message.text.strip() or reply.message.calls):
            # A step is nudged instead, since the same request tends to get the same reply.
            retryable = request.purpose not in ("step", "probe")
            problem = "the model sent an empty reply."
            raise ModelError(problem, "EMPTY_RESPONSE", retryable=retryable)
        return reply

    async def _send_adjusted(self, request: Request, route: Route, on_deltas: OnDeltas) -> Reply:
        """Send a request, and repeat it if the refusal names a setting that is not yet in use."""
        provider, model = route
        adapter = self._adapter(provider._replace(api=route.compat("api", provider.api)))
        name = request.header.config.name
        learned = self._adjustments.setdefault(name, {})
        may_renew = bool(provider.api_key_command)
        while True:
            key, tried = await self._key(provider), {**model.compat, **learned}
            try:
                with self._keys_hidden(key if provider.api_key_command else None):
                    route = Route(provider, model._replace(compat=tried))
                    return await adapter.stream(request, route, key, on_deltas)
            except ModelError as error:
                from dsh_plugins.models.failures import adjustments

                if error.code == "AUTH" and may_renew:
                    self._tokens.forget(provider)
                    may_renew = False
                    continue
                wanted = adjustments(error).items()
                new = {switch: value for switch, value in wanted if route.compat(switch) != value}
                if not new:
                    raise
                learned |= new
                if "supportsReasoningEffort" in new:
                    self.ctx.notice(f"{name} refuses the effort, so none is sent.")

    def _provider(self, id: str) -> Provider:
        for item in reversed(self._registered()):
            if isinstance(item, Provider) and item.id == id:
                return item
        problem = f"there is no provider {id!r}.{nearest(id, self.providers())}"
        raise ModelError(problem, "UNKNOWN_MODEL")

    def _adapter(self, provider: Provider) -> Adapter:
        adapters = {item.api: item for item in self._registered() if not isinstance(item, Provider)}
        if (api := provider.api) not in adapters:
            problem = f"{provider.id} has the api {api!r}, which no enabled row supports."
            raise ModelError(problem + nearest(api, adapters), "UNKNOWN_MODEL")
        return adapters[api]

    async def _key(self, provider: Provider) -> str | None:
        if provider.api_key_command:
            return await self._tokens.get(provider)
        name = provider.api_key_env
        if not name:
            return None
        if provider.key_optional or provider.sign_in:
            source = self.credentials.source(name)
            # A cloned repository must not displace the user's own sign-in to a cloud.
            if not source or (provider.sign_in and is_from_project(source, self.ctx.launch)):
                return None
        try:
            return self.credentials.resolve(name)
        except ModelError as error:
            models = self.ctx.get(Models)
            if models and not self.credentials.source(name) and (others := models.suggestions()):
                flags = " or ".join(f"`--model {other}`" for other in others[:3])
                error.args = (f"{error} To use a key that you have set already, add {flags}.",)
            raise

    @cached_property
    def _lookup(self) -> "Lookup":
        from dsh_plugins.models.catalog.lookup import Lookup

        return Lookup(self.ctx.launch)

    @cached_property
    def _tokens(self) -> "CommandTokens":
        from dsh_plugins.models.tokens import CommandTokens

        return CommandTokens(self.ctx.launch)

    @contextmanager
    def _keys_hidden(self, unsaved: str | None = None) -> Iterator[None]:
        """Redact keys in errors, since servers quote the key that they refuse."""
        try:
            yield
        except ModelError as error:
            text = str(error).replace(unsaved, "[key]") if unsaved else str(error)
            error.args = (self.credentials.redact(text),)
            raise

    def _registered(self) -> list[Provider | Adapter]:
        items: list[Provider | Adapter] = []
        self.ctx.hooks.llm_register(register=items.append)
        return items


def _ensure_logged(request: Request) -> None:
    """Log a side request, or check that a step's request is the one that the log stands for."""
    session = request.session
    if request.purpose != "step":
        known = {message.id: message for message in session.history}
        messages = [m.id if known.get(m.id) == m else encode_message(m) for m in request.history]
        header = encode_header(request.header, session.header)
        session.log(events.SideRequest(purpose=request.purpose, header=header, messages=messages))
    # Histories and headers are immutable, so their identity proves that they are unchanged.
    elif request.history is not session.history or request.header is not session.header:
        raise ModelError(
            "a plugin changed the request without logging the change. Add messages in"
            " agent/pre-step, and build requests with session.request(header).",
            "UNLOGGED_REQUEST",
        )


def _ensure_whole(request: Request, counted: int) -> None:
    """Fail if the token count shows that an old or proxied Ollama dropped part of the prompt."""
    sent = header_tokens(request.header) + sum(text_tokens(m.text) for m in request.history)
    if 0 < counted < sent / 2:
        raise ModelError(
            f"the server read only {counted:,} of about {sent:,} tokens. Give it a larger window:"
            " start Ollama with OLLAMA_CONTEXT_LENGTH=32768.",
            "PROMPT_CUT",
        )


def _with_usable_call_ids(reply: Reply, request: Request) -> Reply:
    """Replace missing and repeated ids. Some servers number the calls of each reply from 0."""
    taken = {""}
    blocks: list[Block] = []
    for block in reply.message.content:
        if isinstance(block, CallBlock):
            if block.id in taken or request.session.has_call(block.id):
                block = attrs.evolve(block, id=f"call_{os.urandom(8).hex()}")
            taken.add(block.id)
        blocks.append(block)
    return reply._replace(message=attrs.evolve(reply.message, content=tuple(blocks)))
