"""The General and Models sections of the settings. Keys can be written here, and never read."""

import re

from dsh_core import Loader
from dsh_core.hiding import without_secrets
from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError
from dsh_hookspecs.models import Credentials, Llm, ModelConfig, Provider
from dsh_hookspecs.web import Web
from dsh_plugins.apps.web import STATIC
from dsh_plugins.apps.web.server.exchange import add_routes, route
from dsh_plugins.apps.web.settings.patch_file import Setting, save
from dsh_plugins.kit import Context, inject, plugin

_PROVIDERS_ROW, _DEFAULT_ROW = "llm-pi-ai", "agent-default-model"
_ALIAS = "deepseek-official"


@plugin
class Settings:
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
        self.credentials.store(name, value and value.strip())
        self.web.refresh()

    @route("POST /default-model")
    async def _set_default(self, model: str) -> Json:
        provider, _, model = model.partition("/")
        self.llm.route(ModelConfig(provider, model))
        chosen = {"provider": provider, "model": model}.items()
        return await save(self.loader, [Setting(_DEFAULT_ROW, ("merge", k), v) for k, v in chosen])

    def _own_providers(self) -> Json:
        rows = (row for row in self.loader.inventory() if row.id == _PROVIDERS_ROW)
        return next((row.config.get("providers", {}) for row in rows), {})

    @route("GET /providers")
    async def _providers(self) -> list[Json]:
        own = self._own_providers()
        providers = [p for p in self.llm.providers().values() if p.base_url and p.id != _ALIAS]
        return [self._describe(provider) | {"own": provider.id in own} for provider in providers]

    def _describe(self, provider: Provider) -> Json:
        key = provider.api_key_env
        return {
            "id": provider.id,
            "name": provider.display_name or provider.id,
            "api": provider.api,
            "url": without_secrets(provider.base_url),
            "key": key,
            "keySource": key and self.credentials.source(key),
            "keyOptional": provider.key_optional or not key,
            "models": [model.id for model in provider.models],
        }

    @route("POST /providers")
    async def _save_provider(
        self, id: str, api: str, url: str, models: list[str], key: str = "", new: bool = False
    ) -> Json:
        key = key.strip()
        if not re.fullmatch(r"[a-z][a-z0-9-]*", id):
            raise ConfigError("a provider's name takes lowercase letters, digits and hyphens.")
        old = self._own_providers().get(id) or {}
        known = {model["id"]: model for model in old.get("models", ()) if isinstance(model, dict)}
        entries = [known.get(model, {"id": model}) for model in models]
        provider = {"api": api, "baseURL": url, "models": entries}
        present = self.llm.providers().get(id)
        if present and new:
            raise ConfigError(f"there is a provider {id!r} already. Edit that, or rename this one.")
        shown = self._describe(present) if present else {}
        # Only what was changed is saved: the rest may hold a secret, or follow a preset.
        same = api == shown.get("api"), url == shown.get("url"), models == shown.get("models")
        provider = {k: v for (k, v), kept in zip(provider.items(), same, strict=True) if not kept}
        name = shown.get("key") or f"{id.upper().replace('-', '_')}_API_KEY"
        provider |= {"apiKeyEnv": name} if key and not shown.get("key") else {}
        path = ("merge", "providers", id)
        saved = await save(
            self.loader, [Setting(_PROVIDERS_ROW, (*path, k), v) for k, v in provider.items()]
        )
        if key:
            self.credentials.store(name, key)
        return saved

    @route("DELETE /providers/{id}")
    async def _remove_provider(self, id: str) -> Json:
        path = ("merge", "providers", id)
        return await save(self.loader, [Setting(_PROVIDERS_ROW, path, None)])

    @route("POST /offered")
    async def _offered(self, id: str, api: str, url: str, key: str = "") -> list[str]:
        """List a server's models. A saved key goes only to the address that it was saved for."""
        saved = self.llm.providers().get(id)
        is_saved = saved and without_secrets(saved.base_url) == url
        provider = saved._replace(api=api) if saved and is_saved else Provider(id or url, api, url)
        return await self.llm.offered(provider, key.strip() or None)
