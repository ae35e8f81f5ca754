"""The presets, and the providers that a user adds or changes in `settings.yaml`."""

from collections.abc import Callable

import attrs

from dsh_hookspecs import Json
from dsh_hookspecs.models import Provider
from dsh_plugins.kit import Context, hookimpl, plugin
from dsh_plugins.models.catalog.presets import presets


@plugin
class Providers:
    providers: Json = attrs.field(factory=dict)
    """By id: `api`, `baseURL`, `apiKeyEnv`, `models` and more. A preset's id edits it."""

    def apply(self, ctx: Context) -> None:
        known = presets(ctx.launch.env)
        # DeepSeek has a row of its own.
        self._all = {id: preset for id, preset in known.items() if id != "deepseek"}
        if self.providers:
            from dsh_plugins.models.settings import read_provider

            for id, settings in self.providers.items():
                self._all[id] = read_provider(id, settings, known.get(id))

    @hookimpl
    def llm_register(self, register: Callable[[Provider], None]) -> None:
        for provider in self._all.values():
            register(provider)
