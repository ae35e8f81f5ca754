"""The first run, the settings, and plugins that change the page, in Chromium."""

import pytest
from playwright.sync_api import expect

from dsh_plugins.testing import call, say
from support import ROOT
from web_support import Site, follow, open_page, press, send

pytestmark = pytest.mark.slow
SCRATCHPAD = ROOT / "contrib/dsh-plugin-scratchpad/src/dsh_plugin_scratchpad/__init__.py"
BY_HAND = f"""\
# Mine, and worth keeping.
- insert:
    - {{id: notes, name: {SCRATCHPAD}, disabled: true, required: false}}  # for later
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("web")) as site:
        site.own_patch = site.file(site.home / "profiles/web/cordis.patch.yml", BY_HAND)
        with site.serve():
            yield site


def test_the_first_run_offers_the_demo_and_takes_a_key(browser, tmp_path):
    with Site(tmp_path) as site:
        key = site.env.pop("DEEPSEEK_API_KEY")
        phone = {"viewport": {"width": 375, "height": 700}, "locale": "zh-CN"}
        with site.serve(), open_page(browser, site, **phone) as page:
            press(page, "运行演示")
            expect(page.locator(".rows")).to_contain_text("both tests pass")
            assert page.locator(".scroller").evaluate("e => e.scrollWidth <= innerWidth")
            follow(page, "开始处理你自己的项目")
            page.get_by_label("API 密钥").fill(key)
            press(page, "保存并开始")
            site.script(say("你好。"))
            page.get_by_label("消息", exact=True).fill("Hello.")
            press(page, "发送")
            expect(page.locator(".rows .prose")).to_have_text("你好。")
            assert site.requests[0].headers["authorization"] == f"Bearer {key}"
            with site.client() as client:
                assert (
                    key not in client.get("/api/providers").text + client.get("/api/plugins").text
                )


def test_a_plugins_parts_come_and_go_in_an_open_page(site, page):
    site.script(say("Hello."), call("add_note", text="<b>Mind</b> the gap."), say("Noted."))
    send(page, "Hi.")
    expect(page.locator(".turn-end")).to_be_visible()
    settings = page.context.new_page()
    settings.goto(f"{site.url}/settings/plugins")
    settings.get_by_role("switch", name="notes").click()
    follow(settings, "Notes")
    expect(settings.locator(".settings")).to_have_text("Sessions with notes: 0")

    send(page, "Take a note.")
    expect(page.locator(".turn-end")).to_have_count(2)
    page.locator(".tool summary").click()
    expect(page.locator(".tool .note")).to_have_text("<b>Mind</b> the gap.")
    follow(page, "Notes")
    page.get_by_label("Note", exact=True).fill("Mine.")
    press(page, "Add")
    expect(page.locator(".note")).to_have_text(["<b>Mind</b> the gap.", "Mine."])

    site.own_patch.write_text(BY_HAND)  # as in an editor
    expect(page.locator(".tabs a")).to_have_text(["Chat", "Trajectory", "Changes"])
    expect(page.locator("link[href^='/plugins/']")).to_have_count(0)
    with site.client() as client:
        assert client.get("/api/notes/any").status_code == 404


def test_a_form_saves_to_the_patch_and_a_wrong_value_changes_nothing(site, page):
    page.goto(f"{site.url}/settings/plugins")
    row = page.locator("[data-row=tool-bash]")
    row.locator("strong").click()
    expect(row.locator(".field").first).to_contain_text("Must be above 0.")
    row.get_by_label("max_output_bytes").fill("plenty")
    row.get_by_role("button", name="Save").click()
    expect(row.get_by_role("alert")).to_contain_text("must be a whole number")
    assert site.own_patch.read_text() == BY_HAND
    other = page.locator("[data-row=llm-retry]")
    other.locator("strong").click()
    other.locator("input:not(.switch)").first.fill("7")
    row.get_by_label("max_output_bytes").fill("5000")
    row.get_by_role("button", name="Save").click()
    expect(page.locator(".toast")).to_have_text("Saved")
    assert site.own_patch.read_text().startswith(BY_HAND)
    expect(row.get_by_role("button", name="Save")).to_be_focused()
    expect(other.locator("input:not(.switch)").first).to_have_value("7")
    page.get_by_label("Search plugins").fill("todo_write")
    expect(page.locator(".plugin:visible strong")).to_have_text(["tool-todo"])
    page.reload()
    row.locator("strong").click()
    expect(row.get_by_label("max_output_bytes")).to_have_value("5000")
    expect(page.get_by_role("switch", name="web-server")).to_be_disabled()


def test_a_provider_can_be_added_used_and_removed(site, page):
    page.goto(f"{site.url}/settings/models")
    press(page, "Add a provider")
    for label, text in [
        ("Name", "local"),
        ("Base URL", site.model.url),
        ("API key", "sk-local-123456"),
    ]:
        page.get_by_role("dialog").get_by_label(label).fill(text)
    press(page, "Fetch the list from the provider")
    expect(page.get_by_role("dialog").get_by_label("Models")).to_have_value("scripted")
    page.get_by_role("dialog").get_by_label("Models").fill("small")
    press(page, "Save")
    expect(page.locator("[data-provider=local]")).to_contain_text("Key saved")
    assert "sk-local" not in (site.home / "settings.yaml").read_text()

    follow(page, "New session")
    page.get_by_label("Model:").click()
    page.get_by_role("menuitem", name="local/small").click()
    site.script(say("Local."))
    send(page, "Hi.")
    expect(page.locator(".turn-end")).to_be_visible()
    assert site.requests[-1].headers["authorization"] == "Bearer sk-local-123456"

    page.goto(f"{site.url}/settings/models")
    page.locator("[data-provider=local]").get_by_label("Edit", exact=True).click()
    press(page, "Fetch the list from the provider")
    expect(page.get_by_role("dialog").get_by_label("Models")).to_have_value("scripted")
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.locator("[data-provider=local]").get_by_label("Edit", exact=True)).to_be_focused()
    assert "scripted" in (site.home / "settings.yaml").read_text()

    page.locator("[data-provider=local]").get_by_label("Remove", exact=True).click()
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(page.locator("[data-provider=local]")).to_have_count(0)


def test_a_workspace_is_added_and_its_files_are_trusted_only_when_asked(site, page):
    site.file(site.user_home / "other/.mcp.json", '{"mcpServers": {}}')
    press(page, "Add a workspace")
    press(page, "..")
    press(page, "other")
    expect(page.get_by_label("Folder")).to_have_value(str(site.user_home / "other"))
    press(page, "Add")
    expect(page.locator(".workspace-row h2")).to_have_text(["workspace", "other"])
    press(page, "Review")
    expect(page.get_by_role("dialog")).to_contain_text("mcpServers")
    press(page, "Trust")
    expect(page.locator(".strip")).to_have_count(0)
    site.script(call("bash", command="pwd"), say("There."))
    send(page, "Where?")
    expect(page.locator(".turn-end")).to_be_visible()
    assert site.requests[-1].tool_results() == [str(site.user_home / "other")]
