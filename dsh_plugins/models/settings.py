"""Reads and checks the providers, models and prices in the user's settings."""

import re
from collections.abc import Mapping
from typing import Any, Literal

import attrs

from dsh_core.convert import convert
from dsh_core.wording import snake_case
from dsh_hookspecs import Json, checks
from dsh_hookspecs.errors import ConfigError
from dsh_hookspecs.models import Model, Provider
from dsh_plugins.models.catalog.presets import FACTS
from dsh_plugins.models.retry import JitterRatio


@attrs.define
class _Price:
    input: checks.NonNegativeNumber
    output: checks.NonNegativeNumber
    cached: checks.NonNegativeNumber | None = None
    cache_write: checks.NonNegativeNumber | None = None


_CLOUDS: dict[str | None, str] = {"bedrock": "aws", "vertex": "google", "azure": "azure"}
_CHAT_ADDRESSES = {
    "minimax": r"(?<!/anthropic)/v1/?$",
    "vercel": r"/v1/?$",
    "bedrock": r"/openai/v1/?$",
    "vertex": r"/endpoints/openapi/?$",
}
"""These presets use another protocol, but their vendors also serve OpenAI's at such an address."""
_SWITCHES: Json = {
    "thinkingFormat": Literal[
        "standard",
        "deepseek",
        "openrouter",
        "chat-template",
        "budget",
        "openai",
        "qwen",
        "together",
        "zai",
    ],
    "maxTokensField": Literal["max_tokens", "max_completion_tokens"],
    "keyHeader": str,
    "describedBy": Literal["models", "llamacpp", "lmstudio", "litellm", "ollama"],
    "maxImages": checks.PositiveInt,
    "maxRequestBytes": checks.PositiveInt,
    "maxTools": checks.PositiveInt,
} | dict.fromkeys(
    (
        "bearerToken",
        "cacheControl",
        "callsInText",
        "cutsPrompts",
        "eagerToolInput",
        "local",
        "plainSchemas",
        "promptCacheKey",
        "reasoningSummary",
        "replayReasoning",
        "reportsCost",
        "requiresReasoningContent",
        "shortCallIds",
        "signaturesBind",
        "strictRoles",
        "supportsDeveloperRole",
        "supportsFinishReason",
        "supportsMaxOutputTokens",
        "supportsReasoningEffort",
        "supportsSystemRole",
        "supportsTemperature",
        "supportsUsageInStreaming",
        "thoughtSignatures",
    ),
    bool,
)


@attrs.define
class _Model:
    id: checks.NonEmptyText
    name: str = ""
    context_window: checks.PositiveInt | None = None
    max_tokens: checks.PositiveInt | None = None
    input: list[Literal["text", "image"]] | None = None
    reasoning_efforts: dict[str, str | None] | list[str] | Literal[False] | None = None
    price: _Price | None = None
    compat: Json | None = None


@attrs.define
class _Backoff:
    initial_delay_ms: checks.NonNegativeInt | None = None
    max_delay_ms: checks.NonNegativeInt | None = None
    jitter_ratio: JitterRatio | None = None


@attrs.define
class _RetryPolicy(_Backoff):
    mode: Literal["normal", "always"] = "normal"
    max_retries: checks.NonNegativeInt | None = None
    backoff: _Backoff | None = None


@attrs.define
class _Provider:
    display_name: str | None = None
    api: str | None = None
    base_url: checks.HttpUrl | Literal[""] | None = None
    api_key_env: checks.KeyName | Literal[""] | None = None
    api_key_command: checks.NonEmptyText | None = None
    catalog: checks.NonEmptyText | None = None
    headers: dict[str, str] | None = None
    models: list[_Model | checks.NonEmptyText] | None = None
    default_context_window: checks.PositiveInt | None = None
    default_max_tokens: checks.PositiveInt | None = None
    compat: Json | None = None
    retry_policy: _RetryPolicy | None = None


def read_provider(id: str, data: object, preset: Provider | None) -> Provider:
    """Check a provider's settings. Missing values come from the preset of that id, if any."""
    place = f"config.providers.{id}"
    given: _Provider = convert({} if data is None else data, _Provider, place)
    if "/" in id:
        raise ConfigError(f"{place}: an id cannot contain '/', the separator in PROVIDER/ID.")
    unknown = Model("", assumed=FACTS)
    base = preset or Provider(
        id, "openai-completions", any_model=not given.models, unlisted=unknown
    )
    chat_address = _CHAT_ADDRESSES.get(id)
    if chat_address and not given.api and re.search(chat_address, given.base_url or ""):
        base = base._replace(api="openai-completions")
    if given.api in _CLOUDS:
        base = base._replace(sign_in=_CLOUDS[given.api], key_optional=True)
    if not (url := (given.base_url or base.base_url).strip()) and not base.sign_in:
        raise ConfigError(f"{place}.baseURL is required. Add the provider's address.")
    limits = _given(
        context_window=given.default_context_window, max_tokens=given.default_max_tokens
    )
    unlisted = base.unlisted._replace(**limits, assumed=base.unlisted.assumed - limits.keys())
    models = {model.id: model for model in base.models}
    for entry in given.models or ():
        entry = _Model(entry) if isinstance(entry, str) else entry
        models[entry.id] = _model(
            entry, models.get(entry.id, unlisted), f"{place}.models.{entry.id}"
        )
    return base._replace(
        **_given(display_name=given.display_name, api=given.api, headers=given.headers),
        **_given(api_key_command=given.api_key_command, catalog=given.catalog),
        base_url=url,
        api_key_env=given.api_key_env or base.api_key_env,
        key_optional=base.key_optional and not given.api_key_env,
        models=list(models.values()),
        unlisted=unlisted,
        compat={**base.compat, **_compat(given.compat, place)},
        retry_policy=_retry_policy(given.retry_policy or _RetryPolicy()),
    )


def read_prices(data: Json) -> dict[str, Mapping[str, float]]:
    prices = convert(data, dict[str, _Price], "config.prices")
    for name in prices:
        if "/" not in name:
            raise ConfigError(f"config.prices.{name} needs its provider: write PROVIDER/{name}.")
    return {name: _given(**attrs.asdict(price)) for name, price in prices.items()}


def _model(given: _Model, base: Model, place: str) -> Model:
    efforts = given.reasoning_efforts
    changes = _given(
        context_window=given.context_window,
        max_tokens=given.max_tokens,
        images="image" in given.input if given.input else None,
        price=given.price and _given(**attrs.asdict(given.price)),
        efforts=efforts if isinstance(efforts, dict | None) else dict.fromkeys(efforts or ()),
    )
    compat = {**base.compat, **_compat(given.compat, place)}
    return base._replace(
        id=given.id, compat=compat, assumed=base.assumed - changes.keys(), **changes
    )


def _compat(given: Json | None, place: str) -> Json:
    """Check the known switches. Others are kept, since a plugin's protocol may read them."""
    spellings, switches = {snake_case(name): name for name in _SWITCHES}, {}
    for key, value in (given or {}).items():
        name = spellings.get(snake_case(str(key)), key)
        switches[name] = convert(value, _SWITCHES.get(name, object), f"{place}.compat.{key}")
    return switches


def _retry_policy(given: _RetryPolicy) -> Json:
    values = attrs.asdict(given)
    endless = {"max_retries": 1_000_000} if values.pop("mode") == "always" else {}
    backoff = values.pop("backoff") or {}
    return endless | _given(**values) | _given(**backoff)


def _given(**values: Any) -> Json:
    return {key: value for key, value in values.items() if value is not None}
