"""Nothing typed is lost or sent by accident, and the page shows what is so, in Chromium."""

import re
import zipfile
from io import BytesIO

import pytest
from playwright.sync_api import expect

from dsh_plugins.testing import call, fail, say
from web_support import Site, attach, follow, open_page, press, send, turns

pytestmark = pytest.mark.slow
PASTE_CELLS = """box => {
  const clipboardData = new DataTransfer();
  clipboardData.setData("text/plain", "1\\t2");
  clipboardData.items.add(new File(["cells"], "cells.txt"));
  return box.dispatchEvent(new ClipboardEvent("paste", { clipboardData, cancelable: true }));
}"""


def test_drafts_files_and_choices_outlast_reloads_tabs_and_commands(site, page):
    site.file(site.home / "commands/sum.md", "Sum up $ARGUMENTS.")
    site.file(".github/ci.yml", "")
    box = page.get_by_label("Message", exact=True)
    send(page, "/nosuch")
    expect(page.locator(".toast")).to_contain_text("no command /nosuch")
    expect(box).to_have_value("/nosuch")

    page.goto(site.url)
    page.get_by_label("Permission:").click()
    page.keyboard.press("Tab")
    expect(page.get_by_role("menu")).to_have_count(0)
    page.get_by_label("Permission:").click()
    page.get_by_role("menuitem", name="Read only").click()
    box.fill("Mine.")
    assert box.evaluate(PASTE_CELLS), "the browser must go on to paste the text"
    expect(page.locator(".attachments")).to_contain_text("cells.txt")
    other = page.context.new_page()
    other.goto(site.url)
    other.get_by_label("Message", exact=True).fill("Theirs.")
    page.reload()
    expect(box).to_have_value("Mine.")
    expect(page.locator(".attachments")).to_contain_text("cells.txt")
    expect(page.get_by_label("Permission: Read only")).to_be_visible()

    box.clear()
    page.keyboard.type("/permission workspace-write", delay=100)
    expect(page).to_have_url(re.compile("/session/"))
    expect(box).to_have_value("/permission workspace-write")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Permission: Workspace write")).to_be_visible()
    expect(page.locator(".attachments")).to_contain_text("cells.txt")
    site.script(say("Three."))
    send(page, "/sum the cells")
    turns(page, 1)
    assert b"Sum up the cells." in site.requests[-1].body
    assert b"cells.txt" in site.requests[-1].body
    expect(page.locator(".attachments")).to_be_empty()
    box.press_sequentially("@ci.y")
    expect(page.get_by_role("option")).to_have_text("@.github/ci.yml")


def test_answers_are_kept_and_never_sent_blank(site, page):
    options = [{"label": "Tea"}, {"label": "Milk"}]
    questions = [{"id": id, "question": f"{id}?", "options": options} for id in "ab"]
    outside = {"sandbox_permissions": "danger-full-access", "justification": "Outside."}
    site.script(
        call("ask_user_question", questions=questions),
        call("bash", command=r"printf '\033[31mred\033[0m'", **outside),
        call("bash", command="true", **outside),
    )
    send(page, "Ask me.")
    page.get_by_label("Tea").first.check()
    page.get_by_label("Your own answer").first.fill("Water")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Your own answer").last).to_be_focused()
    follow(page, "Trajectory")
    follow(page, "Chat")
    expect(page.get_by_label("Your own answer").first).to_have_value("Water")
    expect(page.get_by_label("Tea").first).not_to_be_checked()
    page.get_by_label("Milk").last.check()
    page.get_by_role("button", name="Answer", exact=True).dblclick()
    page.get_by_label("Or say what to do instead").fill("Then rest.")
    press(page, "Allow once")
    expect(page.locator(".bubble").last).to_have_text("Then rest.")
    answers = site.requests[-1].tool_results()[0]
    assert ("Water" in answers, "Milk" in answers, "Tea" in answers) == (True, True, False)

    expect(page.locator(".prompt pre")).to_have_text("true")
    page.locator(".bar h1").click()
    page.keyboard.press("Escape")
    turns(page, 1)
    for summary in page.locator(".tool:not([open]) > summary").element_handles():
        summary.click()
    expect(page.locator(".tool .code")).to_have_text(["red", re.compile("so it did not run")])
    assert site.events("tool/result")[-1].data["error"]["code"] == "TOOL_NOT_STARTED"


def test_a_stopped_server_and_a_failed_request_are_shown_as_they_were(browser, tmp_path):
    with Site(tmp_path) as site, site.serve(), open_page(browser, site) as page:
        site.script(fail(401, "Wrong key."))
        send(page, "Hello.")
        expect(page.locator(".callout a")).to_have_text("Set the key in Settings")
        follow(page, "Trajectory")
        page.locator(".line.failed").first.click()
        press(page, "Request")
        expect(page.locator(".part-of", has_text="persona")).to_be_visible()
        follow(page, "Chat")
        page.get_by_label("Permission:").click()
        page.get_by_role("menuitem", name="Full access").click()
        page.get_by_label("I understand").check()
        press(page, "Turn it off")
        expect(page.get_by_label("Permission: Full access")).to_be_visible()
        site.script(say("Never finished"))
        with site.holding():
            send(page, "Again.")
            expect(page.locator(".live-reply")).to_contain_text("Never finished")
            site.process.terminate()
            site.process.wait()
        send(page, "Anyone?")
        expect(page.locator(".toast")).to_contain_text("dsh does not answer")
        with site.serve():
            expect(page.locator(".turn-end").last).to_contain_text("Interrupted")
            expect(page.get_by_label("Permission: Workspace write")).to_be_visible()
            expect(page.get_by_label("Message", exact=True)).to_have_value("Anyone?")


def test_a_search_leads_to_its_match_and_a_fork_keeps_all_that_it_refers_to(site, page):
    site.script(
        call("subagent", description="Count birds", prompt="How many?"),
        call("subagent", description="Count herons", prompt="And herons?"),
        say("One."),
        say("Two."),
        say("Egrets."),
    )
    attach(page, "data.bin", b"\0\1")
    send(page, "Survey the marsh.")
    turns(page, 1)
    original = page.url
    page.locator(".subagent .verb").click()
    expect(page.locator(".subagent .subtree .subagent")).to_contain_text("Count herons")
    page.get_by_role("link", name="Open its session").first.click()
    expect(page.locator(".bar h1")).to_have_text("Count birds")
    page.goto(site.url)
    page.get_by_label("Search sessions").fill("egrets")
    page.locator(".session-row", has_text="Egrets").get_by_role("link").click()
    expect(page.locator(".found")).to_have_text("Egrets.")
    with site.client() as client:
        api = original.replace("/session/", "/api/sessions/")
        client.patch(api, json={"title": "Marsh birds"})
        expect(page.locator(".session-row")).to_contain_text(["Marsh birds"])
        fork = client.post(f"{api}/fork").json()["id"]
        expect(page.locator(".session-row").get_by_label("Fork", exact=True)).to_have_count(1)
        found = client.get("/api/search", params={"text": "egrets", "limit": 1}).json()
        assert (len(found["sessions"]), found["more"]) == (1, True)
        client.delete(api)
        expect(page.locator(".session-row")).to_have_count(1)
        with zipfile.ZipFile(BytesIO(client.get(f"/api/sessions/{fork}/export").content)) as zip:
            names = sorted(name.rpartition("/")[2] for name in zip.namelist())
        assert names == ["data.bin", *["session.jsonl"] * 3]
