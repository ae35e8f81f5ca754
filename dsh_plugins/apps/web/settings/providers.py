"""The General and Models sections of the settings. Keys can be written here, and never read."""

import re

from starlette.requests import Request

from dsh_core import Loader
from dsh_core.hiding import without_secrets
from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError
from dsh_hookspecs.models import Credentials, Llm, ModelConfig, Provider
from dsh_hookspecs.web import Web
from dsh_plugins.apps.web import STATIC
from dsh_plugins.apps.web.server.exchange import Fields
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
        self.web.route("POST", "/keys", self._store_key)
        self.web.route("POST", "/default-model", self._set_default)
        self.web.route("GET", "/providers", self._providers)
        self.web.route("POST", "/providers", self._save_provider)
        self.web.route("DELETE", "/providers/{id}", self._remove_provider)
        self.web.route("POST", "/offered", self._offered)

    async def _store_key(self, request: Request) -> None:
        fields = await Fields.of(request)
        value = fields.get("value", str)
        self.credentials.store(fields.need("name", str), value and value.strip())
        self.web.refresh()

    async def _set_default(self, request: Request) -> Json:
        provider, _, model = (await Fields.of(request)).need("model", str).partition("/")
        self.llm.route(ModelConfig(provider, model))
        chosen = {"provider": provider, "model": model}.items()
        return await save(self.loader, [Setting(_DEFAULT_ROW, ("merge", k), v) for k, v in chosen])

    def _own_providers(self) -> Json:
        rows = (row for row in self.loader.inventory() if row.id == _PROVIDERS_ROW)
        return next((row.config.get("providers", {}) for row in rows), {})

    async def _providers(self, request: Request) -> list[Json]:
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

    async def _save_provider(self, request: Request) -> Json:
        fields = await Fields.of(request)
        id, key = fields.need("id", str), (fields.get("key", str) or "").strip()
        if not re.fullmatch(r"[a-z][a-z0-9-]*", id):
            raise ConfigError("a provider's name takes small letters, digits and hyphens.")
        old = self._own_providers().get(id) or {}
        known = {model["id"]: model for model in old.get("models", ()) if isinstance(model, dict)}
        provider = {
            "api": fields.need("api", str),
            "baseURL": fields.need("url", str),
            "models": [known.get(m, {"id": m}) for m in map(str, fields.need("models", list))],
        }
        present = self.llm.providers().get(id)
        if present and fields.get("new", bool):
            raise ConfigError(f"there is a provider {id!r} already. Edit that, or rename this one.")
        shown = self._describe(present) if present else {}
        # Only what was changed is saved: the rest may hold a secret, or follow a preset.
        for setting, field in [("api", "api"), ("baseURL", "url"), ("models", "models")]:
            if fields.need(field, type(provider[setting])) == shown.get(field):
                del provider[setting]
        name = shown.get("key") or f"{id.upper().replace('-', '_')}_API_KEY"
        provider |= {"apiKeyEnv": name} if key and not shown.get("key") else {}
        path = ("merge", "providers", id)
        saved = await save(
            self.loader, [Setting(_PROVIDERS_ROW, (*path, k), v) for k, v in provider.items()]
        )
        if key:
            self.credentials.store(name, key)
        return saved

    async def _remove_provider(self, request: Request) -> Json:
        path = ("merge", "providers", request.path_params["id"])
        return await save(self.loader, [Setting(_PROVIDERS_ROW, path, None)])

    async def _offered(self, request: Request) -> list[str]:
        """As the form is filled in. A saved key goes only to the address that it was saved for."""
        fields = await Fields.of(request)
        id, api, url = (fields.need(name, str) for name in ("id", "api", "url"))
        saved = self.llm.providers().get(id)
        is_saved = saved and without_secrets(saved.base_url) == url
        provider = saved._replace(api=api) if saved and is_saved else Provider(id or url, api, url)
        return await self.llm.offered(provider, (fields.get("key", str) or "").strip() or None)
