import json

import pytest

from dsh_hookspecs.agents import AgentOptions
from dsh_hookspecs.errors import ConfigError
from dsh_hookspecs.messages import Message, TextBlock
from dsh_hookspecs.models import Model, ModelConfig, Provider, Reply
from dsh_plugins.testing import say
from model_support import CHAT, MESSAGES, gateway


@pytest.mark.parametrize(
    ("id", "path", "keyed"),
    [
        ("deepseek", "/chat/completions", True),
        ("openai", "/responses", True),
        ("anthropic", "/v1/messages", True),
        ("gemini", "/chat/completions", True),
        ("openrouter", "/chat/completions", True),
        ("ollama", "/chat/completions", False),
        ("llamacpp", "/chat/completions", False),
        ("vllm", "/chat/completions", False),
    ],
)
def test_a_preset_needs_no_file_and_gets_only_its_own_key(dsh, id, path, keyed):
    dsh.env[f"{id.upper()}_BASE_URL"] = dsh.model.url
    if keyed:
        dsh.env[f"{id.upper()}_API_KEY"] = "own"
    assert dsh.turn(say("ok"), model=f"{id}/maker/new:7b").answer == "ok"
    sent = dsh.requests[0]
    key = sent.headers.get("x-api-key") or sent.headers.get("authorization")
    assert (sent.path, sent.json["model"]) == (path, "maker/new:7b")
    assert key in (("own", "Bearer own") if keyed else (None,))


async def test_settings_change_a_preset_and_keep_the_rest(dsh):
    dsh.patch("""
        - id: llm-pi-ai
          merge:
            providers:
              openai:
                apiKeyEnv: WORK_KEY
                models: [{id: gpt-5.5, contextWindow: 9000}, extra]
    """)
    async with dsh.boot() as ctx:
        provider = ctx.llm.providers()["openai"]
        models = {m.id: ctx.llm.route(ModelConfig("openai", m.id)).model for m in provider.models}
    assert (provider.api, provider.api_key_env) == ("openai-responses", "WORK_KEY")
    assert (models["gpt-5.5"].context_window, models["gpt-5.5"].price["input"]) == (9000, 5)
    assert (models["extra"].images, models["extra"].price) == (True, None)


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"baseURL": "gw.example/v1"}, "baseURL must be an address"),
        ({"apiKeyEnf": "A"}, "Did you mean 'api_key_env'"),
        ({"model": {"contextWindow": 0}}, "must be above 0"),
        ({"model": {"price": {"input": -1, "output": 1}}}, "must be 0 or more"),
        ({"compat": {"thinkingFormat": "deepsek"}}, "must be one of"),
        ({"compat": {"cacheControl": "no"}}, "must be true or false"),
    ],
)
def test_wrong_settings_stop_the_start(dsh, settings, told):
    gateway(dsh, CHAT, **settings)
    with pytest.raises(ConfigError, match=told):
        dsh.turn()


def test_an_unknown_protocol_is_named(dsh):
    gateway(dsh, "anthropic-message")
    assert "Did you mean 'anthropic-messages'" in dsh.turn().end.message


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        (["--model", "gw/n"], "UNKNOWN_MODEL: gw has no model 'n'"),
        (["--effort", "hihg"], "Did you mean 'high'"),
        (["--fallback-model", "opnai/x"], "Did you mean 'openai'"),
        (["--max-cost", "1"], "--max-cost needs a price for gw/m"),
        (["--max-time", "nan"], "--max-time must be a number above 0"),
    ],
)
def test_a_wrong_flag_starts_nothing(dsh, flags, told):
    gateway(dsh, CHAT)
    done = dsh.run("headless", *flags, "hi")
    assert (done.returncode, told in done.stderr, dsh.logs) == (2, True, [])


def test_a_model_may_rename_efforts(dsh):
    gateway(dsh, CHAT, model={"reasoningEfforts": {"off": None, "max": "ultra"}})
    dsh.turn(say("ok"), reasoning_effort="max")
    assert dsh.requests[0].json["reasoning_effort"] == "ultra"


async def test_a_switch_outlasts_the_flag_a_resume_and_reaches_subagents(dsh):
    gateway(dsh, MESSAGES, default=False)
    async with dsh.boot() as ctx:
        agent = await ctx.agents.start(AgentOptions(choices={"model": "deepseek-v4-pro"}))
        assert "deepseek/deepseek-v4-pro" in (await ctx.commands.run(agent, "/model")).text
        assert (await ctx.commands.run(agent, "/model gw/nope")).failed
        await ctx.commands.run(agent, "/model gw/m")
        await ctx.commands.run(agent, "/model high")
        child = await ctx.agents.start(AgentOptions(parent=agent))
        assert ctx.models.current(child)[:3] == ("gw", "m", "high")
    dsh.script(say("ok"))
    async with dsh.agent(resume=True) as agent:
        await agent.run("Hi.")
    assert dsh.requests[0].json["output_config"] == {"effort": "high"}


def test_a_plugin_adds_a_provider_and_a_protocol_through_one_hook(dsh):
    class Parrot:
        api = "parrot"

        async def stream(self, request, route, key, on_deltas):
            return Reply(Message("assistant", (TextBlock(route.model.id),), "zoo/polly"))

    def offer(register):
        register(Provider("zoo", "parrot", models=[Model("polly")]))
        register(Parrot())

    turn = dsh.turn(plugins=[lambda ctx: ctx.on("llm/register", offer)], model="zoo/polly")
    assert turn.answer == "polly"


def test_the_command_lists_what_is_configured_and_what_is_offered(dsh):
    gateway(dsh, CHAT)
    table = [line.split() for line in dsh.run("models").stdout.splitlines()]
    assert [">", "gw/m", "262,144", "yes", "unknown", "set"] in table
    facts = {
        f["model"]: f for f in map(json.loads, dsh.run("models", "--json").stdout.splitlines())
    }
    assert (facts["ollama/*"]["ready"], facts["openai/gpt-5.5"]["ready"]) == (True, False)
    dsh.model.offers = ["b\x1b[2J", "a"]
    dsh.patch("- {id: agent-default-model, merge: {model: typo}}")
    done = dsh.run("models", "gw")
    assert (done.stdout, "has no model 'typo'" in done.stderr) == ("gw/a\ngw/b[2J\n", True)


def test_only_the_protocol_in_use_is_loaded(dsh):
    dsh.script(say("ok"))
    loaded = dsh.run("headless", "hi", env=dsh.env | {"PYTHONVERBOSE": "1"}).stderr
    found = [
        name in loaded for name in ("protocols.chat_c", "protocols.messages", "protocols.resp")
    ]
    assert found == [True, False, False]


@pytest.mark.parametrize(("command", "own"), [("models", "--json"), ("hooks", "--input")])
def test_a_command_that_runs_no_task_lists_no_flag_of_an_agent(dsh, command, own):
    help = dsh.run(command, "--help").stdout
    assert own in help and "--max-steps" not in help and "--permission" not in help
