"""The providers that need no settings: the address, key and quirks of each.

Every start imports this module, so it holds plain data. A listed model is only a name to offer in
pickers, with the best default first. Its limits and price are looked up when it is used.
"""

from collections.abc import Mapping

from dsh_hookspecs.models import Model, Provider

CHAT, MESSAGES, RESPONSES = "openai-completions", "anthropic-messages", "openai-responses"
FACTS = frozenset({"context_window", "max_tokens", "images", "price", "efforts", "compat"})
"""The fields of a model that can be looked up."""
_UNKNOWN = Model("", 128_000, 16_384, assumed=FACTS)
_MEBIBYTE = 1024 * 1024
_CLAUDE = "claude-sonnet-5-6 claude-opus-5-6 claude-fable-5-2 claude-haiku-5-5"
_GPT = "gpt-6.2-sol gpt-6.3-astra gpt-6.1-terra gpt-6-luna gpt-5.5"


def _hosted(
    id: str,
    name: str,
    url: str,
    models: str = "",
    *,
    api: str = CHAT,
    key: str = "",
    catalog: str = "",
    sign_in: str | None = None,
    unlisted: Model = _UNKNOWN,
    **compat: object,
) -> Provider:
    listed = [Model(model, *unlisted[1:]) for model in models.split()]
    key = key or f"{id.upper()}_API_KEY"
    details = {"unlisted": unlisted, "catalog": catalog or id, "sign_in": sign_in}
    return Provider(id, api, url, key, listed, True, compat, name, **details)  # type: ignore[arg-type]


def _local(id: str, name: str, port: int, **compat: object) -> Provider:
    free = Model("", 32_768, 8192, price={"input": 0, "output": 0}, assumed=FACTS - {"price"})
    compat = {"local": True, "strictRoles": True, "thinkingFormat": "chat-template", **compat}
    url, key = f"http://127.0.0.1:{port}/v1", f"{id.upper()}_API_KEY"
    return Provider(id, CHAT, url, key, (), True, compat, name, key_optional=True, unlisted=free)


def _deepseek(id: str, input: float, output: float, cached: float, *, pro: bool = False) -> Model:
    """Describe a default model in full, so that a default run looks nothing up."""
    price = {"input": input, "output": output, "cached": cached, "off_peak_factor": 0.5}
    efforts = dict.fromkeys(("off", "high", "max") if pro else ("off", "low", "high", "max"))
    return Model(id, 1_000_000, 256_000, not pro, price, efforts)


# fmt: off
_PRESETS = (
    _hosted("deepseek", "DeepSeek", "https://api.deepseek.com",
            thinkingFormat="deepseek", maxTools=128)._replace(models=[
        _deepseek("deepseek-flash", 0.30, 1.20, 0.006),
        _deepseek("deepseek-v4-flash", 0.30, 1.20, 0.006),
        _deepseek("deepseek-v4-pro", 1.32, 3.96, 0.044, pro=True),
    ]),
    _hosted("anthropic", "Anthropic", "https://api.anthropic.com",
            f"{_CLAUDE} claude-sonnet-5-5 claude-opus-5-5 claude-fable-5-1 claude-haiku-4-5",
            api=MESSAGES, unlisted=Model("", 200_000, 32_000, True, assumed=FACTS),
            maxImages=100, maxRequestBytes=32_000_000),
    _hosted("openai", "OpenAI", "https://api.openai.com/v1", _GPT,
            api=RESPONSES, unlisted=_UNKNOWN._replace(images=True),
            maxTokensField="max_completion_tokens", promptCacheKey=True, maxImages=1500),
    _hosted("gemini", "Gemini", "https://generativelanguage.googleapis.com/v1beta/openai",
            "gemini-3.8-flash gemini-4-argon gemini-3.5-flash-lite gemini-3.1-pro-preview",
            catalog="google", unlisted=Model("", 1_048_576, 65_536, True, assumed=FACTS),
            thoughtSignatures=True, plainSchemas=True, maxRequestBytes=20 * _MEBIBYTE),
    _hosted("xai", "xAI", "https://api.x.ai/v1", "grok-4.7", api=RESPONSES, catalog="x-ai"),
    _hosted("mistral", "Mistral", "https://api.mistral.ai/v1",
            "mistral-medium-latest mistral-large-4 mistral-small-latest",
            thinkingFormat="standard", strictRoles=True, shortCallIds=True,
            supportsUsageInStreaming=False),
    _hosted("moonshot", "Moonshot", "https://api.moonshot.ai/v1", "kimi-k3.1-pro kimi-k2.7-code",
            catalog="moonshotai"),
    _hosted("zai", "Z.ai", "https://api.z.ai/api/paas/v4", "glm-5.4 glm-5.3-flash",
            thinkingFormat="zai"),
    _hosted("minimax", "MiniMax", "https://api.minimax.io/anthropic", "MiniMax-M4 MiniMax-M3",
            api=MESSAGES),
    _hosted("qwen", "Qwen", "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
            "qwen3.8-max qwen3.8-flash", key="DASHSCOPE_API_KEY", thinkingFormat="qwen"),
    _hosted("meta", "Meta", "https://api.meta.ai/v1", "muse-spark-1.3", api=RESPONSES),
    _hosted("xiaomi", "Xiaomi", "https://api.xiaomimimo.com/v1", "mimo-v2.6-pro",
            thinkingFormat="deepseek"),

    # Hosts of open models, and routers
    _hosted("groq", "Groq", "https://api.groq.com/openai/v1", "openai/gpt-oss-120b",
            thinkingFormat="standard", maxTools=128, maxImages=5),
    _hosted("cerebras", "Cerebras", "https://api.cerebras.ai/v1", "gpt-oss-120b",
            maxTokensField="max_completion_tokens"),
    _hosted("together", "Together", "https://api.together.ai/v1", "moonshotai/Kimi-K3",
            thinkingFormat="together"),
    _hosted("fireworks", "Fireworks", "https://api.fireworks.ai/inference/v1",
            "accounts/fireworks/models/kimi-k3", thinkingFormat="standard"),
    _hosted("baseten", "Baseten", "https://inference.baseten.co/v1", "zai-org/GLM-5.3",
            thinkingFormat="standard"),
    _hosted("novita", "Novita", "https://api.novita.ai/v3/openai", "zai-org/glm-5.3"),
    _hosted("ovhcloud", "OVHcloud", "https://oai.endpoints.kepler.ai.cloud.ovh.net/v1",
            "gpt-oss-120b"),
    _hosted("nvidia", "NVIDIA", "https://integrate.api.nvidia.com/v1",
            "nvidia/nemotron-3.5-super-vl-120b-a12b", thinkingFormat="chat-template"),
    _hosted("deepinfra", "DeepInfra", "https://api.deepinfra.com/v1/openai"),
    _hosted("sambanova", "SambaNova", "https://api.sambanova.ai/v1"),
    _hosted("huggingface", "Hugging Face", "https://router.huggingface.co/v1", "zai-org/GLM-5.3",
            key="HF_TOKEN"),
    _hosted("openrouter", "OpenRouter", "https://openrouter.ai/api/v1",
            "anthropic/claude-sonnet-5.5 moonshotai/kimi-k2.7-code",
            thinkingFormat="openrouter", cacheControl=True, reportsCost=True, describedBy="models"),
    _hosted("vercel", "Vercel AI Gateway", "https://ai-gateway.vercel.sh", "zai/glm-5.3",
            api=MESSAGES, key="AI_GATEWAY_API_KEY"),

    # Companies' clouds, whose addresses follow from a region, a project or a resource
    _hosted("bedrock", "Amazon Bedrock", "",
            "global.anthropic.claude-sonnet-5-6 global.anthropic.claude-sonnet-5-5",
            api="bedrock", key="AWS_BEARER_TOKEN_BEDROCK", catalog="aws", sign_in="aws",
            maxImages=100, maxRequestBytes=20_000_000),
    _hosted("vertex", "Google Vertex AI", "", "gemini-3.8-flash claude-sonnet-5-6",
            api="vertex", key="VERTEX_ACCESS_TOKEN", catalog="google", sign_in="google",
            maxImages=100, maxRequestBytes=30_000_000),
    _hosted("azure", "Azure", "", "gpt-6.2-sol",
            api="azure", key="AZURE_OPENAI_API_KEY", sign_in="azure", maxImages=50, maxTools=128),

    # Servers that users run themselves
    _local("ollama", "Ollama", 11434, describedBy="ollama", thinkingFormat="standard",
           cutsPrompts=True),
    _local("llamacpp", "llama.cpp", 8080, describedBy="llamacpp"),
    _local("lmstudio", "LM Studio", 1234, describedBy="lmstudio", thinkingFormat="standard"),
    _local("vllm", "vLLM", 8000, describedBy="models"),
    _local("sglang", "SGLang", 30000, describedBy="models"),
    _hosted("litellm", "LiteLLM", "http://127.0.0.1:4000/v1",
            describedBy="litellm")._replace(key_optional=True),
)
# fmt: on
_SIGNS_OF_USE = {
    "aws": ("AWS_PROFILE", "AWS_ACCESS_KEY_ID", "AWS_REGION", "AWS_DEFAULT_REGION"),
    "google": ("GOOGLE_CLOUD_PROJECT", "GOOGLE_APPLICATION_CREDENTIALS", "CLOUD_ML_REGION"),
    "azure": ("AZURE_OPENAI_ENDPOINT", "AZURE_BASE_URL"),
}
"""With one of these variables set, a cloud's own credentials are expected to stand in for a key."""


def presets(env: Mapping[str, str]) -> dict[str, Provider]:
    """Return the presets by id, with the addresses and kinds of key that the environment names."""
    return {preset.id: _adapted(preset, env) for preset in _PRESETS}


def _adapted(preset: Provider, env: Mapping[str, str]) -> Provider:
    url = env.get(f"{preset.id.upper()}_BASE_URL", "").strip()
    if preset.id == "azure":
        url = url or env.get("AZURE_OPENAI_ENDPOINT", "").strip()
    elif preset.id == "ollama" and not url and (host := env.get("OLLAMA_HOST", "").strip()):
        url = _ollama_address(host)
    elif preset.id == "anthropic" and url and _has_only_a_token(env):
        compat = {**preset.compat, "bearerToken": True}
        preset = preset._replace(api_key_env="ANTHROPIC_AUTH_TOKEN", compat=compat)
    if preset.sign_in and any(map(env.get, _SIGNS_OF_USE[preset.sign_in])):
        preset = preset._replace(key_optional=True)
    return preset._replace(base_url=url) if url else preset


def _has_only_a_token(env: Mapping[str, str]) -> bool:
    """Say whether a gateway is set up as for Anthropic's own clients, with a bearer token."""
    return bool(env.get("ANTHROPIC_AUTH_TOKEN")) and not env.get("ANTHROPIC_API_KEY")


def _ollama_address(host: str) -> str:
    """Read `OLLAMA_HOST` as Ollama's own client does: the scheme and the port are optional."""
    host = host.rstrip("/").replace("0.0.0.0", "127.0.0.1")
    if "://" in host:
        return f"{host}/v1"
    has_port = ":" in host.rpartition("]")[2]
    return f"http://{'127.0.0.1' * host.startswith(':')}{host}{'' if has_port else ':11434'}/v1"
