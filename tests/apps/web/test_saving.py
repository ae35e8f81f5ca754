"""A change of settings is checked whole before any of it is saved."""

import re

import pytest
from playwright.sync_api import expect

from dsh_core.files import parse_yaml
from dsh_hookspecs.errors import ConfigError
from dsh_plugins.apps.web.settings.shared_file import with_value
from dsh_plugins.testing import say
from support import wait_until
from web_support import Site, confirm, follow, open_page, press, send, turns

REFUSED_VALUES = [
    ("web-server", {"port": "99999"}, "65535"),
    ("tool-bash", {"timeout_ms": "-5"}, "above 0"),
    ("tool-bash", {"timeout_ms": "0", "max_output_bytes": "999"}, "above 0"),
    ("llm-transport", {"idle_timeout_ms": "-1"}, "must be"),
    ("modes", {"default": "nosuch"}, "no mode 'nosuch'"),
    ("agent-default-model", {"provider": "nosuch"}, "nosuch"),
    ("agent-default-model", {"provider": "", "reasoning_effort": "nosuch"}, "not one of"),
    ("compaction-basic", {"threshold_ratio": "80"}, "at most 1"),
    ("llm-deepseek", {"base_url": "nowhere"}, "http"),
]
NEEDED_ROWS = {
    "llm-deepseek": "default model",
    "llm-protocols": "protocol of the default model",
    "agent-default-model": "is needed by",
    "agent-loop": "run the agent",
}


@pytest.mark.slow
def test_a_setting_that_would_break_sessions_is_refused_and_leaves_no_trace(site, page):
    def save(id, values):
        row = page.locator(f"[data-row={id}]")
        if row.get_attribute("open") is None:
            row.locator("strong").click()
        for name, text in values.items():
            row.get_by_label(re.compile(f"^{name} ")).fill(text)
        with page.expect_response(f"**/plugins/{id}"):
            row.get_by_role("button", name="Save").click()
        return row

    page.goto(f"{site.url}/settings/plugins")
    for id, values, problem in REFUSED_VALUES:
        expect(save(id, values).get_by_role("alert")).to_contain_text(problem)
    for id, problem in NEEDED_ROWS.items():
        page.get_by_role("switch", name=id, exact=True).click()
        page.locator(".toast", has_text=problem).click()
        expect(page.get_by_role("switch", name=id, exact=True)).to_be_checked()
    expect(page.get_by_role("switch", name="web-start")).to_be_disabled()
    for id, _, problem in REFUSED_VALUES[2:5]:  # the rows have been reloaded since
        expect(page.locator(f"[data-row={id}]").get_by_role("alert")).to_contain_text(problem)
    assert list(site.home.glob("profiles/*/*.yml")) + list(site.home.glob("*.yaml")) == []

    save("tool-bash", {"timeout_ms": "5000"})
    page.get_by_role("switch", name="permission", exact=True).click()
    expect(page.get_by_role("dialog")).to_contain_text("guards your files")
    press(page, "Cancel")
    page.get_by_role("switch", name="tool-bash", exact=True).click()
    expect(page.get_by_role("switch", name="tool-bash", exact=True)).not_to_be_checked()
    site.script(say("Still here."))
    follow(page, "New session")
    send(page, "Hello.")
    expect(page.locator(".rows .prose")).to_have_text("Still here.")


@pytest.mark.slow
def test_a_first_provider_gets_its_own_key_and_becomes_the_default_of_every_app(browser, tmp_path):
    with Site(tmp_path) as site:
        del site.env["DEEPSEEK_API_KEY"]
        site.env["MYENV_API_KEY"] = "sk-of-something-else"
        site.file(".env", "GROQ_API_KEY=sk-from-dotenv\n")
        with site.serve("--model=deepseek/deepseek-flash"), open_page(browser, site) as page:
            dialog, own = page.get_by_role("dialog"), page.locator("[data-provider=myenv]")
            follow(page, "Use another provider")
            press(page, "Add a provider")
            typed = {"Name": "myenv", "Base URL": site.model.url, "Models": "small large"}
            for label, text in (typed | {"API key": "sk-\u00e9"}).items():
                dialog.get_by_label(label).fill(text)
            press(page, "Save")
            expect(dialog.get_by_role("alert")).to_contain_text("invalid character")
            dialog.get_by_label("API key").fill("sk-typed-123456")
            confirm(page, "Save")
            expect(page.get_by_label("Default model")).to_have_value("myenv/small")
            page.get_by_label("Default model").select_option("myenv/large")
            expect(page.locator(".toast")).to_have_text("Saved")
            site.script(say("Hello."), say("Hello."))
            follow(page, "New session")
            send(page, "Hi.")
            turns(page, 1)
            assert site.run("headless", "Hi.").stdout == "Hello.\n"
            sent = [(r.json["model"], r.headers["authorization"]) for r in site.requests]
            assert sent == [("large", "Bearer sk-typed-123456")] * 2

            page.goto(f"{site.url}/settings/models")
            expect(page.locator("[data-provider=groq]")).to_contain_text("Key from .env")
            page.locator("[data-provider=groq]").get_by_role("button", name="Key").click()
            expect(page.get_by_role("menuitem", name="Remove the key")).to_have_count(0)
            press(page, "Cancel")
            own.get_by_label("Remove").click()
            dialog.get_by_role("button", name="Remove").click()
            expect(dialog.get_by_role("alert")).to_contain_text("default model")
            with site.client() as client:
                client.post("/api/default-model", json={"model": "deepseek/deepseek-flash"})
            confirm(page, "Remove")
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


@pytest.mark.parametrize("indent", ["", "  "])
def test_the_items_that_stay_in_a_list_keep_their_lines(indent):
    lines = ["# small", "- id: a", "  size: 1  # measured", "# old", "- b", "- c  # mine"]
    before = "list:  # all\n" + "".join(f"{indent}{line}\n" for line in lines) + "z: 1\n"
    after = with_value(before, ["list"], ["c", {"id": "a", "size": 1}, {"id": "d"}], "")
    kept = [indent + line for line in (lines[5], *lines[:3], "- {id: d}")]
    assert after.splitlines() == ["list:  # all", *kept, "z: 1"]


@pytest.mark.slow
def test_editing_a_provider_keeps_what_was_changed_by_hand_meanwhile(browser, tmp_path):
    with Site(tmp_path) as site:
        entry = f"api: openai-completions, baseURL: '{site.model.url}/old', models: [a]"
        settings = site.settings(f"llm-pi-ai: {{providers: {{gw: {{{entry}}}}}}}")
        with site.serve(), open_page(browser, site) as page, site.client() as client:
            page.goto(f"{site.url}/settings/models")
            page.locator("[data-provider=gw]").get_by_label("Edit", exact=True).click()
            page.get_by_role("dialog").get_by_label("Models").fill("a b")
            settings.write_text(settings.read_text().replace("/old", "/new"))
            wait_until(lambda: "/new" in client.get("/api/providers").text)
            confirm(page, "Save")
    saved = parse_yaml(settings.read_text(), "").value["llm-pi-ai"]["providers"]["gw"]
    assert (saved["baseURL"], saved["models"]) == (f"{site.model.url}/new", ["a", {"id": "b"}])
