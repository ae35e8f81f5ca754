"""Uploads, modes, the editor and the order of the sidebar, in Chromium."""

import base64
import io
import re
import zipfile

import pytest
from playwright.sync_api import expect

from dsh_plugins.testing import call, say
from support import need, wait_until
from web_support import Site, attach, choose, follow, press, send, turns

pytestmark = pytest.mark.slow
BINARY = b"%PDF-1.7\0\1\2 the ledger"
EDITOR = "[Desktop Entry]\nType=Application\nName=Editor\nExec=cp %f {}\nMimeType=text/plain;\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("web")) as site:
        site.opened = site.user_home / "opened"
        applications = site.user_home / ".local/share/applications"
        site.file(applications / "editor.desktop", EDITOR.format(site.opened))
        default = "[Default Applications]\ntext/plain=editor.desktop\n"
        site.file(site.user_home / ".config/mimeapps.list", default)
        with site.serve():
            yield site


def test_any_file_can_be_sent_and_only_its_session_reads_it(site, page):
    site.script(say("Got it."))
    attach(page, "$(q3) ledger.pdf", BINARY)
    send(page, "Sum this.")
    turns(page, 1)
    expect(page.locator(".user .attachment")).to_have_text("$(q3) ledger.pdf")
    expect(page.locator(".bar h1")).to_have_text("Sum this.")
    path = re.search(r"bytes are in (\S+), which", site.requests[-1].body.decode())[1]
    assert list(site.workspace.iterdir()) == []
    with site.client() as client:
        export = client.get(f"/api/sessions/{page.url.split('/')[4]}/export")
    with zipfile.ZipFile(io.BytesIO(export.content)) as archive:
        assert archive.read(archive.namelist()[-1]) == BINARY

    def read_it():
        site.script(call("bash", command=f"base64 {path}; rm {path}"), say("Read."))

    read_it()
    page.locator(".user").hover()
    page.get_by_label("Edit and resend").click()
    page.get_by_role("dialog").get_by_role("button", name="Send").click()
    expect(page.locator(".rows .prose")).to_have_text("Read.")
    assert base64.b64encode(BINARY).decode() in site.requests[-1].tool_results()[-1]
    assert "cannot remove" in site.requests[-1].tool_results()[-1]

    read_it()
    follow(page, "New session")
    send(page, "And you?")
    expect(page.locator(".bubble")).to_have_text("And you?")
    turns(page, 1)
    assert base64.b64encode(BINARY).decode() not in site.requests[-1].tool_results()[-1]


def test_stopping_keeps_queued_messages_with_their_attachments(site, page):
    site.script(say("Never finished"), say("Seen."))
    with site.holding():
        send(page, "Begin.")
        expect(page.locator(".live-reply")).to_contain_text("Never finished")
        attach(page, "notes.txt", "Première\nligne\n".encode())
        follow(page, "Changes")
        follow(page, "Chat")
        send(page, "")
        press(page, "Steer now")
        expect(page.locator(".queued")).to_have_text("Steeringnotes.txt")
        expect(page.locator(".attachments")).to_be_empty()
        send(page, "Keep this.")
        expect(page.locator(".queued")).to_have_count(2)
        press(page, "Stop")
        expect(page.locator(".queued")).to_have_text(["Not sentnotes.txt", "Not sentKeep this."])
    page.get_by_label("Send the waiting messages").first.click()
    turns(page, 2)
    sent = "".join(message["content"] for message in site.requests[-1].json["messages"])
    assert '<file path="notes.txt">\nPremière\nligne\n\n</file>' in sent
    assert "Keep this." in sent


def test_a_mode_is_copied_edited_used_and_deleted(site, page):
    def system_prompt():
        site.script(say("Hello."))
        follow(page, "New session")
        send(page, "Hi.")
        turns(page, 1)
        page.goto(f"{site.url}/settings/modes")
        return site.requests[-1].json["messages"][0]["content"]

    page.goto(f"{site.url}/settings/modes")
    mine, rows = page.locator("[data-mode=my-standard]"), page.get_by_label("Rows")
    choose(page.locator("[data-mode=standard]"), "Mode actions", "Make a copy")
    text = rows.input_value().replace('persona: ""', "persona: You are a poet.")
    rows.fill(text.replace("deny:", "denny:"))
    press(page, "Save")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("Did you mean 'deny'")
    rows.fill(text.replace("deny: []", "deny: [bsah]"))
    press(page, "Save")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("Did you mean 'bash'")
    assert list(site.home.glob("modes/*")) == []
    rows.fill(text)
    press(page, "Save")
    choose(mine, "Mode actions", "Make it the default")
    expect(mine).to_contain_text("Default")
    assert system_prompt().startswith("You are a poet.")

    choose(mine, "Mode actions", "Edit")
    rows.fill(text.replace("poet", "judge"))
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert system_prompt().startswith("You are a judge.")

    choose(mine, "Mode actions", "Edit")
    rows.fill(text.replace("poet", "cook"))
    site.file(site.home / "modes/my-standard.yml", text)
    press(page, "Save")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("changed meanwhile")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("unsaved changes")
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_have_count(0)
    choose(mine, "Mode actions", "Delete")
    press(page, "Delete")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("is the default mode")
    press(page, "Cancel")
    choose(page.locator("[data-mode=standard]"), "Mode actions", "Make it the default")
    expect(mine).not_to_contain_text("Default")
    choose(mine, "Mode actions", "Delete")
    press(page, "Delete")
    expect(page.locator("[data-mode=standard]")).to_contain_text("Default")
    assert "poet" not in system_prompt()


def test_a_changed_file_opens_in_the_editor_and_is_not_run(site, page):
    need("gio"), need("xdg-mime")
    launcher = f"[Desktop Entry]\nType=Application\nName=X\nExec=touch {site.user_home}/ran\n"
    site.script(call("write", file_path="notes.desktop", content=launcher), say("Written."))
    send(page, "Write it.")
    turns(page, 1)
    follow(page, "Changes")
    press(page, "Open in your editor")
    expect(page.locator(".toast")).to_have_text("Opened in your editor")
    wait_until(lambda: site.opened.exists() and site.opened.read_text() == launcher)
    assert not (site.user_home / "ran").exists()


def test_sessions_and_workspaces_can_be_put_in_order(site, page):
    with site.client() as client:
        for name in ("pears", "figs"):
            folder = site.file(site.user_home / name / "README", "").parent
            client.post("/api/workspaces", json={"path": str(folder)})
    for title in "ABC":
        site.script(say("Done."))
        page.goto(f"{site.url}/?folder={folder}")
        send(page, title)
        turns(page, 1)
    rows = page.locator("section", has_text="figs").locator(".session-row")
    titles = rows.locator(".clip")
    expect(titles).to_have_text(["C", "B", "A"])
    rows.nth(0).drag_to(rows.nth(2))
    expect(titles).to_have_text(["B", "A", "C"])
    rows.nth(1).get_by_role("link").press("Alt+ArrowUp")
    expect(titles).to_have_text(["A", "B", "C"])
    choose(rows.nth(1), "Session actions", "Move down")
    expect(titles).to_have_text(["A", "C", "B"])
    workspaces = page.locator(".workspace-row")
    workspaces.nth(2).drag_to(workspaces.nth(1))
    expect(workspaces.locator("h2")).to_have_text(["workspace", "pears", "figs"])

    page.evaluate(
        "Object.keys(localStorage).forEach(k => k == 'dsh.key' || delete localStorage[k])"
    )
    page.reload()  # as in a second browser
    expect(titles).to_have_text(["A", "C", "B"])
    press(page, "Arrange")
    page.get_by_role("menuitem", name="Latest first").click()
    expect(titles).to_have_text(["C", "B", "A"])
