"""A change of settings is checked whole before any of it is saved."""

import pytest

from dsh_core.files import parse_yaml
from dsh_hookspecs.errors import ConfigError
from dsh_plugins.apps.web.settings.shared_file import with_value
from dsh_plugins.testing import say
from web_support import Site, Stream

REFUSED = [
    ("web-server", {"values": {"port": 99999}}, "65535"),
    ("tool-bash", {"values": {"timeout_ms": 0, "max_output_bytes": 999}}, "above 0"),
    ("llm-transport", {"values": {"idle_timeout_ms": -1}}, "must be"),
    ("modes", {"values": {"default": "nosuch"}}, "no mode 'nosuch'"),
    ("agent-default-model", {"values": {"provider": "nosuch"}}, "nosuch"),
    ("agent-default-model", {"values": {"reasoning_effort": "nosuch"}}, "not one of"),
    ("compaction-basic", {"values": {"threshold_ratio": 80}}, "at most 1"),
    ("llm-deepseek", {"values": {"base_url": "nowhere"}}, "http"),
    ("llm-deepseek", {"enabled": False}, "default model"),
    ("llm-protocols", {"enabled": False}, "protocol of the default model"),
    ("agent-loop", {"enabled": False}, "run the agent"),
    ("web-start", {"enabled": False}, "this page needs"),
]


@pytest.mark.slow
def test_a_setting_that_would_break_sessions_is_refused_and_leaves_no_trace(site):
    with site.client() as client:
        for row, change, problem in REFUSED:
            answer = client.post(f"/api/plugins/{row}", json=change)
            assert problem in answer.json().get("error", "saved"), (row, change)
        assert list(site.home.glob("profiles/*/*.yml")) + list(site.home.glob("*.yaml")) == []
        client.post("/api/plugins/tool-bash", json={"values": {"timeout_ms": 5000}})
        rows = {row["id"]: row for row in client.get("/api/plugins").json()["rows"]}
        assert (rows["tool-bash"]["guard"], rows["permission"]["guard"]) == (False, True)
        site.script(say("Still here."))
        id = client.post("/api/sessions").json()["id"]
        client.post(f"/api/sessions/{id}/messages", json={"text": "Hello."})
        with Stream(client, id) as stream:
            stream.wait("session/state", lambda state: state["usage"]["steps"] == 1)


@pytest.mark.slow
def test_a_first_provider_gets_its_own_key_and_becomes_the_default_of_every_app(tmp_path):
    with Site(tmp_path) as site:
        del site.env["DEEPSEEK_API_KEY"]
        site.env["MYENV_API_KEY"] = "sk-of-something-else"
        site.file(".env", "GROQ_API_KEY=sk-from-dotenv\n")
        provider = {"id": "myenv", "api": "openai-completions", "url": site.model.url}
        provider |= {"models": ["small"], "new": True}
        with site.serve("--model=deepseek/deepseek-flash"), site.client() as client:
            for wrong in ({"key": "sk-\u00e9"}, {"key": "sk-typed-123456", "url": "nowhere"}):
                assert client.post("/api/providers", json=provider | wrong).status_code == 400
            client.post("/api/providers", json=provider | {"key": "sk-typed-123456"})
            with Stream(client) as stream:
                setup = stream.wait("setup")
            assert (setup["model"], setup["missingKey"]) == ("myenv/small", None)
            site.script(say("Hello."))
            assert site.run("headless", "Hi.").stdout == "Hello.\n"
            assert site.requests[-1].headers["authorization"] == "Bearer sk-typed-123456"

            assert ".env" in client.post("/api/keys", json={"name": "GROQ_API_KEY"}).json()["error"]
            assert "default model" in client.delete("/api/providers/myenv").json()["error"]
            client.post("/api/default-model", json={"model": "deepseek/deepseek-flash"})
            assert client.delete("/api/providers/myenv").status_code == 200
            assert "sk-typed" not in (site.home / ".credentials.yaml").read_text()


@pytest.mark.parametrize(
    "before",
    [
        "",
        "# mine\n",
        "{z: 1}\n# mine\n",
        "a:  # mine\n",
        "z: 1\ra:\r  b: 1  # mine\r",
        "\ufeffa:\r\n  b: 1  # mine\r\n\r\nz: 1\r\n",
        "---\na:\n    b:\n        d: [1,\n         2]\n        e: |\n          text\n# mine\nz: 1",
        "a: {b: {someKey: 1}, y: 2}  # mine\n",
        "a:\n  b:\n    some_key:\n    - 1\n    - 2\n  # mine\n  y: 2\n",
    ],
)
def test_a_value_joins_settings_as_people_save_them(before):
    old = parse_yaml(before.encode(), "").value or {}
    after = with_value(before, ["a", "b", "someKey"], "x: y", "settings.yaml")
    new = parse_yaml(after, "").value
    assert "x: y" in new["a"]["b"].values()
    assert ("# mine" in after, new.get("z")) == ("# mine" in before, old.get("z"))
    removed = parse_yaml(with_value(after, ["a", "b"], None, "settings.yaml"), "").value
    assert removed["a"] == {key: item for key, item in new["a"].items() if key != "b"}


def test_settings_that_share_an_anchor_are_left_alone():
    with pytest.raises(ConfigError, match=r"Set a\.b there"):
        with_value("a: &both\n  b: 1\nz: *both\n", ["a", "b"], 2, "settings.yaml")
