"""Providers that need no settings. Limits and prices are those published at the end of 2026."""

from collections.abc import Mapping

from dsh_hookspecs.models import Model, Provider


def _price(input: float, output: float, cached: float, written: float = 1.0) -> dict[str, float]:
    return {"input": input, "output": output, "cached": cached, "cache_write": input * written}


def _long(above: int, input: float, output: float) -> dict[str, float]:
    return {"long_above": above, "long_input_factor": input, "long_output_factor": output}


def _deepseek(id: str, price: dict[str, float], *, images: bool) -> Model:
    return Model(id, 1_000_000, 256_000, images, price | {"off_peak_factor": 0.5})


def _gpt(id: str, input: float, output: float, cached: float) -> Model:
    price = _price(input, output, cached, 1.25) | _long(272_000, 2, 1.5)
    return Model(id, 272_000, 128_000, True, price)


def _claude(id: str, input: float, output: float, cached: float, **more: float) -> Model:
    return Model(id, 1_000_000, 128_000, True, _price(input, output, cached, 1.25) | more)


def _gemini(id: str, input: float, output: float, cached: float, **more: float) -> Model:
    return Model(id, 1_048_576, 65_536, True, _price(input, output, cached) | more)


def _hosted(
    name: str, api: str, url: str, models: list[Model], unlisted: Model, **compat: object
) -> Provider:
    id = name.lower().replace(".", "")
    key = f"{id.upper()}_API_KEY"
    return Provider(id, api, url, key, models, True, compat, name, unlisted=unlisted)


def _local(name: str, port: int, **compat: object) -> Provider:
    free = Model("", 32_768, 8192, price={"input": 0, "output": 0})
    url = f"http://127.0.0.1:{port}/v1"
    provider = _hosted(name, "openai-completions", url, [], free, **compat)
    return provider._replace(key_optional=True)


_BUDGETED = {"thinkingFormat": "budget"}
_PRESETS = (
    _hosted(
        "DeepSeek",
        "openai-completions",
        "https://api.deepseek.com",
        [
            _deepseek("deepseek-flash", _price(0.30, 1.20, 0.006), images=True),
            _deepseek("deepseek-v4-flash", _price(0.30, 1.20, 0.006), images=True),
            _deepseek("deepseek-v4-pro", _price(1.32, 3.96, 0.044), images=False),
        ],
        Model(""),
        thinkingFormat="deepseek",
    ),
    _hosted(
        "OpenAI",
        "openai-responses",
        "https://api.openai.com/v1",
        [
            _gpt("gpt-6.3-astra", 8, 40, 0.4),
            _gpt("gpt-6.2-sol", 2, 10, 0.1),
            _gpt("gpt-6.1-terra", 1, 5, 0.05),
            _gpt("gpt-6-luna", 0.1, 0.5, 0.01),
            _gpt("gpt-5.5", 5, 30, 0.5),
        ],
        Model("", 128_000, 16_384, images=True),
        maxTokensField="max_completion_tokens",
        promptCacheKey=True,
    ),
    _hosted(
        "Anthropic",
        "anthropic-messages",
        "https://api.anthropic.com",
        [
            _claude("claude-fable-5-2", 8, 40, 0.2),
            _claude("claude-fable-5-1", 10, 50, 0.25),
            _claude("claude-opus-5-6", 4, 20, 0.2),
            _claude("claude-opus-5-5", 4, 20, 0.2),
            _claude("claude-sonnet-5-6", 2, 10, 0.1),
            _claude("claude-sonnet-5-5", 2, 10, 0.1),
            _claude("claude-haiku-5-5", 0.1, 0.5, 0.01, **_long(100_000, 5, 5)),
            Model(
                "claude-haiku-4-5", 200_000, 64_000, True, _price(1, 5, 0.1, 1.25), compat=_BUDGETED
            ),
        ],
        Model("", 200_000, 32_000, images=True),
    ),
    _hosted(
        "Gemini",
        "openai-completions",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        [
            _gemini("gemini-3.8-flash", 1.5, 7.5, 0.15),
            _gemini("gemini-3.5-flash-lite", 0.3, 2.5, 0.03),
            _gemini("gemini-3.1-pro-preview", 2, 12, 0.2, **_long(200_000, 2, 1.5)),
        ],
        Model("", 1_048_576, 65_536, images=True),
        thoughtSignatures=True,
    ),
    _hosted(
        "OpenRouter",
        "openai-completions",
        "https://openrouter.ai/api/v1",
        [],
        Model("", 128_000, 16_384),
        thinkingFormat="openrouter",
        cacheControl=True,
        reportsCost=True,
    ),
    _local("Ollama", 11434, thinkingFormat="standard", cutsPrompts=True),
    _local("llama.cpp", 8080, thinkingFormat="chat-template"),
    _local("vLLM", 8000, thinkingFormat="chat-template"),
)


def presets(env: Mapping[str, str]) -> dict[str, Provider]:
    """Return the presets, each with the address from `ID_BASE_URL` if that variable is set."""
    found = {}
    for preset in _PRESETS:
        url = env.get(f"{preset.id.upper()}_BASE_URL", "").strip()
        found[preset.id] = preset._replace(base_url=url) if url else preset
    return found
