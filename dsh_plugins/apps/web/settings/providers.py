"""The General and Models sections of the settings. Keys can be written here, and never read."""

import contextlib
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from dsh_core import Loader
from dsh_core.hiding import HIDDEN, without_secrets
from dsh_core.profiles import merged, walk
from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError, DshError
from dsh_hookspecs.models import Credentials, Llm, ModelConfig, Models, Provider
from dsh_hookspecs.web import Web
from dsh_plugins.apps.web import STATIC
from dsh_plugins.apps.web.server.exchange import add_routes, route
from dsh_plugins.apps.web.session_views import SessionViews
from dsh_plugins.apps.web.settings.patch_file import DEFAULT_MODEL_ROW, PROVIDERS_ROW, Setting, save
from dsh_plugins.kit import Context, inject, plugin

_ALIAS = "deepseek-official"


@plugin
class Settings:
    ctx: Context = inject()
    web: Web = inject()
    loader: Loader = inject()
    llm: Llm = inject()
    credentials: Credentials = inject()

    def apply(self, ctx: Context) -> None:
        style = STATIC / "settings/settings.css"
        for order, id in enumerate(("general", "models")):
            script = STATIC / f"settings/{id}.js"
            self.web.add("settings", id, title=id.title(), order=order, script=script, style=style)
        add_routes(self.web, self)

    @route("POST /keys")
    async def _store_key(self, name: str, value: str | None = None) -> None:
        source = self.credentials.source(name)
        if source == "environment":
            raise ConfigError(f"{name} is set in the environment of dsh web. Change it there.")
        if value is None and source and name not in self.credentials.stored():
            raise ConfigError(f"{name} is set in {source}. Remove it from that file.")
        self.credentials.store(name, value and value.strip())
        users = [p.id for p in self.llm.providers().values() if p.api_key_env == name]
        if value and users:
            await self._adopt(users[0])
        self.web.refresh()

    @route("POST /default-model")
    async def _set_default(self, model: str) -> Json:
        provider, _, model = model.partition("/")
        self.llm.route(ModelConfig(provider, model))
        chosen = {"provider": provider, "model": model}.items()
        settings = [Setting(DEFAULT_MODEL_ROW, ("merge", key), value) for key, value in chosen]
        saved = await save(self.loader, [*self._provider_settings(provider, {}), *settings])
        if views := self.ctx.get(SessionViews):
            views.flags["model"] = None  # the user's later choice replaces --model
        return saved

    async def _adopt(self, id: str) -> None:
        """Make a provider that has just become usable the default, if the default is not."""
        with contextlib.suppress(DshError):
            present = self.llm.route(self.ctx.require(Models).default).provider
            provider = self.llm.providers()[id]
            if self.llm.has_key(provider) and not self.llm.has_key(present):
                ids = [model.id for model in provider.models] or await self.llm.offered(provider)
                for first in ids[:1]:
                    await self._set_default(f"{id}/{first}")

    def _own_providers(self) -> Json:
        rows = (row for row in walk(self.loader.composition.rows) if row.id == PROVIDERS_ROW)
        return next((row.config.get("providers") or {} for row in rows), {})

    def _provider_settings(self, id: str, changes: Json) -> list[Setting]:
        """Save a provider whole, since other apps may not read the file that has its other keys."""
        whole = merged(self._own_providers().get(id) or {}, changes)
        path = ("merge", "providers", id)
        return [Setting(PROVIDERS_ROW, (*path, key), value) for key, value in whole.items()]

    @route("GET /providers")
    async def _providers(self) -> list[Json]:
        own = self._own_providers()
        providers = [p for p in self.llm.providers().values() if p.base_url and p.id != _ALIAS]
        return [self._describe(provider) | {"own": provider.id in own} for provider in providers]

    def _describe(self, provider: Provider) -> Json:
        key = provider.api_key_env
        source = key and self.credentials.source(key)
        return {
            "id": provider.id,
            "name": provider.display_name or provider.id,
            "api": provider.api,
            "url": without_secrets(provider.base_url),
            "key": key,
            "keySource": source and Path(source).name,
            "keyStored": source != "environment" and key in self.credentials.stored(),
            "keyOptional": bool(provider.key_optional or provider.api_key_command or not key),
            "models": [model.id for model in provider.models],
        }

    @route("POST /providers")
    async def _save_provider(
        self,
        id: str,
        api: str | None = None,
        url: str | None = None,
        models: list[str] | None = None,
        key: str = "",
        new: bool = False,
    ) -> Json:
        """Save the given fields. A page leaves out the others, which may have changed elsewhere."""
        key = key.strip()
        if not re.fullmatch(r"[a-z][a-z0-9-]*", id):
            raise ConfigError(
                "a provider's name may have only lowercase letters, digits and hyphens."
            )
        old = self._own_providers().get(id) or {}
        known = {m["id"] if isinstance(m, dict) else m: m for m in old.get("models") or ()}
        entries = models and [known.get(model, {"id": model}) for model in models]
        given = {"api": api, "baseURL": url, "models": entries}
        provider: Json = {field: value for field, value in given.items() if value is not None}
        present = self.llm.providers().get(id)
        if present and new:
            raise ConfigError(f"there is a provider {id!r} already. Edit that, or rename this one.")
        shown = self._describe(present) if present else {}
        if url and HIDDEN in url:
            raise ConfigError("the address has a hidden secret in it. Type that in again.")
        name = shown.get("key") or ""
        if key and (not name or shown["keySource"] == "environment"):
            name = provider["apiKeyEnv"] = self._unused_name(id)
        with self._key_unless_it_fails(name, key):
            saved = await save(self.loader, self._provider_settings(id, provider))
        await self._adopt(id)
        return saved

    def _unused_name(self, id: str) -> str:
        """Name a new key. Under a name that is set already, that other key would be sent."""
        taken = {provider.api_key_env for provider in self.llm.providers().values()}
        usual = f"{id.upper().replace('-', '_')}_API_KEY"
        names = (f"{usual}_{number}".removesuffix("_1") for number in count(1))
        return next(n for n in names if n not in taken and not self.credentials.source(n))

    @contextlib.contextmanager
    def _key_unless_it_fails(self, name: str, key: str) -> Iterator[None]:
        if not key:
            yield
            return
        before = self.credentials.resolve(name) if name in self.credentials.stored() else None
        self.credentials.store(name, key)
        try:
            yield
        except BaseException:
            self.credentials.store(name, before)
            raise

    @route("DELETE /providers/{id}")
    async def _remove_provider(self, id: str) -> Json:
        """Remove a provider's settings and, unless another provider uses it, its stored key."""
        name = removed.api_key_env if (removed := self.llm.providers().get(id)) else None
        saved = await save(self.loader, [Setting(PROVIDERS_ROW, ("merge", "providers", id), None)])
        others = (p.api_key_env for p in self.llm.providers().values() if p.id != id)
        if name and name in self.credentials.stored() and name not in others:
            self.credentials.store(name, None)
        return saved

    @route("POST /offered")
    async def _offered(self, id: str, api: str, url: str, key: str = "") -> list[str]:
        """List a server's models. A saved key goes only to the address that it was saved for."""
        saved = self.llm.providers().get(id)
        is_saved = saved and without_secrets(saved.base_url) == url
        provider = saved._replace(api=api) if saved and is_saved else Provider(id or url, api, url)
        return await self.llm.offered(provider, key.strip() or None)
