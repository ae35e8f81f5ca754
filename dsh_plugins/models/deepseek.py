"""DeepSeek as a provider."""

from collections.abc import Callable
from typing import Literal

from dsh_hookspecs.checks import HttpUrl, KeyName, PositiveInt
from dsh_hookspecs.models import Provider
from dsh_plugins.kit import Context, hookimpl, plugin
from dsh_plugins.models.catalog.presets import presets


@plugin
class DeepSeek:
    base_url: HttpUrl | Literal[""] | None = None
    """Default: `DEEPSEEK_BASE_URL`, else DeepSeek's own."""
    api_key_env: KeyName = "DEEPSEEK_API_KEY"
    context_window: PositiveInt = 1_000_000
    max_tokens: PositiveInt = 256_000

    def apply(self, ctx: Context) -> None:
        preset = presets(ctx.launch.env)["deepseek"]
        window, most = self.context_window, self.max_tokens
        provider = preset._replace(
            base_url=self.base_url or preset.base_url,
            api_key_env=self.api_key_env,
            models=[m._replace(context_window=window, max_tokens=most) for m in preset.models],
        )
        # DeepSeek Harness's settings use the second name.
        self._providers = provider, provider._replace(id="deepseek-official")

    @hookimpl
    def llm_register(self, register: Callable[[Provider], None]) -> None:
        for provider in self._providers:
            register(provider)
