"""Asks a server what it knows about one of its models. Each kind of server has its own way."""

import math
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from dsh_hookspecs import Json
from dsh_hookspecs.http import Http
from dsh_hookspecs.models import Provider
from dsh_plugins.kit import json
from dsh_plugins.kit.http import request

_MAX_BYTES = 32 * 1024 * 1024
_OLLAMA_WINDOW = 32_768
"""Ollama sets memory aside for the whole window, so a model's full one is not asked for."""
_OPENROUTER_RATES = {
    "input": "prompt",
    "output": "completion",
    "cached": "input_cache_read",
    "cache_write": "input_cache_write",
}
_LITELLM_RATES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cached": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}


class Server(NamedTuple):
    http: Http
    provider: Provider
    key: str | None
    env: Mapping[str, str]

    async def ask(self, path: str, question: Json | None = None) -> Any:
        """Return the JSON at a path. One that starts with `/` does not lie under `/v1`."""
        base = self.provider.base_url.partition("?")[0].rstrip("/")
        url = base.removesuffix("/v1") + path if path.startswith("/") else f"{base}/{path}"
        headers = {"authorization": f"Bearer {self.key}"} if self.key else {}
        headers |= {"content-type": "application/json", **self.provider.headers}
        method, body = ("POST", json.dumps(question)) if question else ("GET", b"")
        async with request(self.http, method, url, headers, body) as response:
            return json.loads(await response.read(_MAX_BYTES)) if response.status == 200 else {}


async def reported_facts(server: Server, model: str) -> Json:
    """Return the fields of `Model` that a server reports. Raises HttpError if it is unreachable."""
    try:
        facts = await _READERS[str(server.provider.compat["describedBy"])](server, model)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}  # another kind of server, or another version, answers at this address
    return {name: value for name, value in facts.items() if value is not None}


async def _from_listing(server: Server, model: str) -> Json:
    """Read the list of models that OpenRouter, vLLM and SGLang extend with their limits."""
    entries = {entry["id"]: entry for entry in (await server.ask("models"))["data"]}
    entry = entries.get(model) or entries[model.partition(":")[0]]  # such as `ID:nitro`
    inputs = (entry.get("architecture") or {}).get("input_modalities")
    window = _count(entry.get("context_length") or entry.get("max_model_len"))
    most = _count((entry.get("top_provider") or {}).get("max_completion_tokens"))
    return {
        "context_window": window,
        "max_tokens": most and min(most, 128_000, (window or most) // 2),
        "images": None if inputs is None else "image" in inputs,
        "price": _price(entry.get("pricing") or {}, _OPENROUTER_RATES),
        "efforts": None if "reasoning" in entry.get("supported_parameters", ["reasoning"]) else {},
    }


async def _from_llamacpp(server: Server, model: str) -> Json:
    properties = await server.ask("/props")
    return {
        "context_window": _count(properties["default_generation_settings"]["n_ctx"]),
        "images": bool(properties.get("modalities", {}).get("vision")),
    }


async def _from_lmstudio(server: Server, model: str) -> Json:
    entry = {each["id"]: each for each in (await server.ask("/api/v0/models"))["data"]}[model]
    window = _count(entry.get("loaded_context_length"))
    return {"context_window": window, "images": entry.get("type") == "vlm"}


async def _from_litellm(server: Server, model: str) -> Json:
    entries = (await server.ask("/model/info"))["data"]
    info = {entry["model_name"]: entry["model_info"] for entry in entries}[model]
    price = _price(info, _LITELLM_RATES)
    return {
        "context_window": _count(info.get("max_input_tokens")),
        "max_tokens": _count(info.get("max_output_tokens")),
        "images": info.get("supports_vision"),
        # LiteLLM reports 0 for a model whose price it does not know.
        "price": price if price and any(price.values()) else None,
    }


async def _from_ollama(server: Server, model: str) -> Json:
    """Switch to Ollama's own API, the only one that sets the window and forbids cutting."""
    if "version" not in await server.ask("/api/version"):
        return {}
    shown = await server.ask("/api/show", {"model": model})
    facts: Json = {"compat": {"api": "ollama-chat"}}
    if info := shown.get("model_info"):
        trained = _count(info.get(f"{info.get('general.architecture')}.context_length"))
        own = re.search(r"^num_ctx\s+(\d+)", shown.get("parameters") or "", re.MULTILINE)
        wanted = own[1] if own else server.env.get("OLLAMA_CONTEXT_LENGTH", "")
        window = (wanted.isdecimal() and int(wanted)) or _OLLAMA_WINDOW
        facts["context_window"] = min(window, trained or window)
        if shown.get("remote_host"):  # a model in Ollama's cloud takes no memory here
            facts["context_window"] = trained
    if (abilities := shown.get("capabilities")) is not None:
        facts |= {"images": "vision" in abilities}
        facts |= {} if "thinking" in abilities else {"efforts": {}}
    return facts


def _count(value: object) -> int | None:
    return value if isinstance(value, int) and value > 0 else None


def _price(per_token: Json, names: Mapping[str, str]) -> dict[str, float] | None:
    """Convert to dollars per million tokens. A negative price means that it varies."""
    given = {name: per_token.get(key) for name, key in names.items()}
    price = {name: round(float(rate) * 1e6, 9) for name, rate in given.items() if rate is not None}
    is_sound = all(0 <= rate < math.inf for rate in price.values())
    return price if is_sound and {"input", "output"} <= price.keys() else None


_READERS: dict[str, Callable[[Server, str], Awaitable[Json]]] = {
    "models": _from_listing,
    "llamacpp": _from_llamacpp,
    "lmstudio": _from_lmstudio,
    "litellm": _from_litellm,
    "ollama": _from_ollama,
}
