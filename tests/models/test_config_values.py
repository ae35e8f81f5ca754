"""A value that is out of range or meaningless is refused at load, with its file and key."""

import json

import pytest

from dsh_plugins.kit import ConfigError

GATEWAY = {"baseURL": "https://a.test"}
SERVER = {"command": "x", "extensionToLanguage": {".x": "x"}}
PASTED_KEY = "sk-made-up-0123456789"


def gateway(**settings):
    return {"providers": {"own": GATEWAY | settings}}


@pytest.mark.parametrize(
    ("row", "config", "key"),
    [
        ("llm-transport", {"idleTimeoutMs": -1}, "idleTimeoutMs"),
        ("llm-transport", {"progressTimeoutMs": 0}, "progressTimeoutMs"),
        ("llm-deepseek", {"baseUrl": "api.test"}, "baseUrl"),
        ("llm-deepseek", {"apiKeyEnv": PASTED_KEY}, "apiKeyEnv"),
        ("llm-deepseek", {"contextWindow": 0}, "contextWindow"),
        ("llm-retry", {"maxRetries": -1}, "maxRetries"),
        ("llm-retry", {"jitterRatio": 80}, "jitterRatio"),
        ("llm-pi-ai", gateway(baseURL="http://"), "baseURL"),
        ("llm-pi-ai", gateway(baseURL=None), "baseURL"),
        ("llm-pi-ai", gateway(models=[{"id": "m", "maxTokens": -5}]), "maxTokens"),
        ("llm-pi-ai", gateway(retryPolicy={"jitterRatio": 10}), "jitterRatio"),
        ("agent-default-model", {"model": " "}, "model"),
        ("token-meter", {"maxCost": -1}, "maxCost"),
        ("token-meter", {"maxSteps": 0}, "maxSteps"),
        ("token-meter", {"prices": {"a/b": {"input": -1, "output": 1}}}, "input"),
        ("tool-web", {"allowNetworks": ["intranet"]}, "allowNetworks"),
        ("tool-web", {"maxResults": 0}, "maxResults"),
        ("web-search-exa", {"baseUrl": "ftp://a.test"}, "baseUrl"),
        ("web-search-exa", {"apiKeyEnv": PASTED_KEY}, "apiKeyEnv"),
        ("tool-lsp", {"servers": {"x": SERVER | {"command": ""}}}, "command"),
        ("tool-lsp", {"servers": {"x": SERVER | {"extensionToLanguage": {"py": "p"}}}}, "py"),
        ("mcp-client", {"serverName": "a", "url": "a.test/mcp"}, "url"),
        ("mcp-client", {"serverName": "a", "command": "x", "toolCallTimeoutMs": -1}, "TimeoutMs"),
    ],
)
def test_a_wrong_value_is_refused_at_load(dsh, row, config, key):
    entry = {"id": row, "config": config, "required": True, "disabled": False}
    dsh.patch(json.dumps([{"insert": [entry | {"name": row}]} if row == "mcp-client" else entry]))
    with pytest.raises(ConfigError) as refusal:
        dsh.turn()
    message = str(refusal.value)
    assert key in message and ".yml" in message and PASTED_KEY not in message


def test_a_wrong_default_effort_starts_nothing(dsh):
    dsh.settings("agent-default-model: {reasoningEffort: hgih}")
    done = dsh.run("headless", "hi")
    assert (done.returncode, dsh.logs) == (2, [])
    assert "reasoningEffort of agent-default-model is 'hgih'" in done.stderr
