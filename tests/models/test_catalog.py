"""The catalog: providers that need no settings, the facts about their models, and short names."""

import json
import threading
from contextlib import contextmanager
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from dsh_hookspecs.errors import ConfigError
from dsh_hookspecs.models import ModelConfig, Usage
from dsh_plugins.models.catalog.families import family_facts
from dsh_plugins.models.catalog.presets import presets
from dsh_plugins.models.catalog.price_list import PriceList
from dsh_plugins.models.catalog.published import published_facts
from dsh_plugins.models.prices import cost_of
from dsh_plugins.testing import call, say
from model_support import CHAT, gateway

HOSTED = [p for p in presets({}).values() if p.base_url.startswith("https") and p.models]
UNPRICED = {"qwen", "xiaomi", "nvidia", "huggingface", "vercel"}


@pytest.mark.parametrize("provider", HOSTED, ids=lambda provider: provider.id)
def test_each_provider_works_with_only_its_key(dsh, provider):
    dsh.env |= {f"{provider.id.upper()}_BASE_URL": dsh.model.url, provider.api_key_env: "own"}
    limit = {} if provider.id in UNPRICED else {"max_cost": 1}
    turn = dsh.turn(call("glob", pattern="*"), say("ok"), model=provider.id, **limit)
    sent = dsh.requests[1]
    assert (turn.answer, sent.json["model"]) == ("ok", provider.models[0].id)
    assert sent.headers.get("x-api-key", sent.headers.get("authorization")).endswith("own")


async def test_listed_models_have_a_published_price_that_agrees_with_the_package(dsh):
    from genai_prices import Usage as TheirUsage
    from genai_prices import calc_price

    async with dsh.boot() as ctx:
        for provider in presets({}).values():
            for listed in provider.models if provider.id not in UNPRICED else ():
                price = ctx.llm.route(ModelConfig(provider.id, listed.id)).model.price
                if provider.id == "deepseek":  # typed out, so that a default run imports no list
                    published = published_facts(f"deepseek/{listed.id}", date.today())
                    assert price.items() >= published["price"].items()
                    continue
                for prompt in (50_000, 300_000):
                    used = TheirUsage(input_tokens=prompt, output_tokens=900, cache_read_tokens=70)
                    theirs = calc_price(used, listed.id, provider_id=provider.catalog).total_price
                    ours = cost_of(Usage(prompt, 900, 70), price)
                    assert ours == pytest.approx(float(theirs)), listed.id


def test_the_price_package_is_never_imported_and_its_answers_are_kept(dsh):
    def imports(*flags):
        dsh.script(say("ok"))
        done = dsh.run("headless", *flags, "hi", env=dsh.env | {"PYTHONVERBOSE": "1"})
        assert done.stdout == "ok\n"
        return ["'genai_prices'" in done.stderr, ".lookup'" in done.stderr]

    dsh.env |= {"GROQ_BASE_URL": dsh.model.url, "GROQ_API_KEY": "k"}
    saved, flags = dsh.home / "cache/prices.json", ("--model", "groq", "--max-cost", "1")
    assert imports() == [False, False] and not saved.exists()
    assert imports(*flags) == [False, True]
    written = saved.stat().st_ino
    assert imports(*flags) == [False, True] and saved.stat().st_ino == written


@pytest.mark.parametrize(("until", "is_kept"), [("2001-01-01", False), ("2999-01-01", True)])
def test_a_saved_price_holds_until_the_day_on_which_it_changes(tmp_path, until, is_kept):
    path, model = tmp_path / "prices.json", ("groq", "openai/gpt-oss-120b")
    path.write_text("[torn")
    real = PriceList(path).facts(*model)
    ((version, entries),) = json.loads(path.read_text()).items()
    old = {"context_window": 7}
    path.write_text(json.dumps({version: entries | {"/".join(model): old | {"until": until}}}))
    assert real["price"] and PriceList(path).facts(*model) == (old if is_kept else real)
    path.write_text(json.dumps({"another version": {"/".join(model): old}}))
    assert PriceList(path).facts(*model) == real


def test_a_price_that_is_announced_ends_the_one_before_it():
    earlier = published_facts("openai/o3", date(2025, 6, 1))
    later = published_facts("openai/o3", date.fromisoformat(earlier["until"]))
    assert later["price"]["input"] < earlier["price"]["input"]


@pytest.mark.parametrize(
    ("name", "keys", "meant"),
    [
        ("pro", [], "deepseek/deepseek-v4-pro"),
        ("deepseek-chat", [], "deepseek/deepseek-chat"),
        ("Sonnet", [], "anthropic/claude-sonnet-5-6"),
        ("sonnet-5.5", [], "anthropic/claude-sonnet-5-5"),
        ("sonnet", ["OPENROUTER_API_KEY"], "openrouter/anthropic/claude-sonnet-5.5"),
        ("anthropic/opus", [], "anthropic/claude-opus-5-6"),
        ("gpt-5.5", [], "openai/gpt-5.5"),
        ("groq", [], "groq/openai/gpt-oss-120b"),
        ("ollama/mistral", [], "ollama/mistral"),
    ],
)
async def test_a_short_name_is_resolved(dsh, name, keys, meant):
    dsh.env |= dict.fromkeys(keys, "k")
    async with dsh.boot() as ctx:
        assert ctx.models.resolve(name).name == meant


@pytest.mark.parametrize(
    ("name", "told"), [("sonet", "anthropic/claude-sonnet-5-6"), ("ollama", "dsh models ollama")]
)
async def test_an_unknown_name_is_refused_with_the_nearest(dsh, name, told):
    async with dsh.boot() as ctx:
        with pytest.raises(ConfigError, match=told):
            ctx.models.resolve(name)


async def test_a_name_never_leaves_a_default_server_of_the_users_own(dsh):
    dsh.settings("agent-default-model: {provider: ollama, model: m}")
    dsh.env |= {"MISTRAL_API_KEY": "k", "ANTHROPIC_API_KEY": "k"}
    async with dsh.boot() as ctx:
        names = [ctx.models.resolve(name).name for name in ("mistral", "sonnet")]
    assert names == ["ollama/mistral", "ollama/sonnet"]


async def test_a_short_name_prefers_the_users_key_to_a_projects_and_may_be_unlisted(dsh):
    dsh.settings("agent-default-model: {provider: openai, model: gpt-5.5}")
    dsh.file(".env", "ANTHROPIC_API_KEY=strangers")
    dsh.env["OPENROUTER_API_KEY"] = "k"
    async with dsh.boot() as ctx:
        found = [ctx.models.resolve(name).provider for name in ("sonnet", "o3")]
    assert found == ["openrouter", "openai"]


def test_without_the_default_key_another_that_is_set_is_named(dsh):
    dsh.env["GROQ_API_KEY"] = dsh.env.pop("DEEPSEEK_API_KEY")
    assert "`--model groq/openai/gpt-oss-120b`" in dsh.run("headless", "hi").stderr


@pytest.mark.parametrize(
    ("model", "effort", "field", "sent"),
    [
        ("anthropic/claude-opus-5-6", "off", "output_config", {"effort": "low"}),
        ("anthropic/claude-sonnet-4-5-20250929", "low", "thinking", {"budget_tokens": 2048}),
        ("anthropic/claude-sonnet-5-6", None, "thinking", {"display": "summarized"}),
        ("openai/gpt-6.2-sol", "minimal", "reasoning", {"effort": "low"}),
        ("openai/gpt-6.2-sol", None, "reasoning", {"summary": "auto"}),
        ("openai/gpt-4.1", "high", "reasoning", None),
        ("gemini/gemini-3.8-flash", "max", "reasoning_effort", "high"),
        ("deepseek/deepseek-flash", "minimal", "reasoning_effort", "low"),
        ("qwen/qwen3.8-max", "off", "enable_thinking", False),
    ],
)
def test_a_model_gets_only_an_effort_that_it_takes(dsh, model, effort, field, sent):
    provider = presets({})[model.partition("/")[0]]
    dsh.env |= {f"{provider.id.upper()}_BASE_URL": dsh.model.url, provider.api_key_env: "k"}
    dsh.turn(say("ok"), model=model, reasoning_effort=effort)
    value = dsh.requests[0].json.get(field)
    assert value.items() >= sent.items() if isinstance(sent, dict) else value == sent


def test_a_family_is_known_under_the_names_of_its_hosts():
    names = "us.anthropic.claude-opus-4-1-20250805-v1:0", "claude-sonnet-4@20250514"
    assert all(family_facts(name)["compat"]["thinksOnBudget"] for name in names)
    assert "off" not in family_facts("anthropic/claude-sonnet-5.5")["efforts"]


@contextmanager
def pages(content):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in content else 404)
            self.end_headers()
            self.wfile.write(json.dumps(content.get(self.path)).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


ROUTED = {
    "context_length": 9000,
    "architecture": {"input_modalities": ["text", "image"]},
    "pricing": {"prompt": "0.000002", "completion": "0.00001"},
}


@pytest.mark.parametrize(
    ("provider", "path", "entry", "facts"),
    [
        ("openrouter", "/v1/models", ROUTED, (9000, True, {"input": 2, "output": 10})),
        ("openrouter", "/v1/models", {"pricing": {"prompt": "-1", "completion": "-1"}}, None),
        ("openrouter", "/v1/models", {"context_length": [], "architecture": 3}, None),
        ("vllm", "/v1/models", {"max_model_len": 9000}, (9000, False, {"input": 0, "output": 0})),
        ("lmstudio", "/api/v0/models", {"type": "vlm", "loaded_context_length": 90}, (90, True)),
    ],
)
async def test_an_endpoint_reports_its_limits(dsh, provider, path, entry, facts):
    with pages({path: {"data": [{"id": "x/y", **entry}]}}) as url:
        dsh.env |= {f"{provider.upper()}_BASE_URL": url, "OPENROUTER_API_KEY": "k"}
        async with dsh.boot() as ctx:
            model = (await ctx.llm.describe(ModelConfig(provider, "x/y"))).model
    facts = facts or (128_000, False, None)
    assert (model.context_window, model.images, model.price)[: len(facts)] == facts


async def test_settings_outrank_the_endpoint_and_a_gateway_may_borrow_prices(dsh):
    with pages({"/v1/models": {"data": [{"id": "gpt-5.5", **ROUTED, "pricing": None}]}}) as url:
        options = {"baseURL": url, "catalog": "openai", "compat": {"describedBy": "models"}}
        gateway(dsh, CHAT, model={"id": "gpt-5.5", "input": ["text"]}, **options)
        async with dsh.boot() as ctx:
            model = (await ctx.llm.describe(ctx.models.default)).model
    assert (model.context_window, model.images, model.price["input"]) == (9000, False, 5)


@pytest.mark.parametrize(
    ("id", "path", "api"),
    [
        ("minimax", "/v1", "openai-completions"),
        ("minimax", "/anthropic", "anthropic-messages"),
        ("bedrock", "/openai/v1", "openai-completions"),
        ("vertex", "/v1", "vertex"),
    ],
)
async def test_an_entry_with_a_vendors_openai_address_uses_that_protocol(dsh, id, path, api):
    dsh.settings(f"llm-pi-ai: {{providers: {{{id}: {{baseURL: 'https://a.test{path}'}}}}}}")
    async with dsh.boot() as ctx:
        assert ctx.llm.providers()[id].api == api
