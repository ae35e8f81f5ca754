"""Sessions, as a user has them in Chromium."""

import base64
import re
import zipfile

import pytest
from playwright.sync_api import expect

from dsh_plugins.apps.demo import script as demo_script
from dsh_plugins.testing import call, fail, say
from web_support import Site, escalated, follow, open_page, press, send, turns

pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror=alert(1)><b>bold"
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def test_a_coding_task_with_an_approval_a_reload_and_two_tabs(site, page):
    demo_script.make_project(site.workspace)
    test, report = call("bash", command="python3 -B -m unittest"), site.user_home / "report"
    site.script(
        test,
        call("read", file_path="stats.py"),
        call(
            "edit",
            file_path="stats.py",
            old_string="ordered[middle]",
            new_string="(ordered[middle] + ordered[~middle]) / 2",
        ),
        test,
        escalated(f"echo fixed > {report}"),
        say("Now `median` is right.\n\n```python\nreturn 1\n```"),
    )
    send(page, "Fix the median.")
    expect(page.locator(".prompt")).to_contain_text(f"echo fixed > {report}")
    page.reload()
    other = page.context.new_page()
    other.goto(page.url)
    for tab in (page, other):
        expect(tab.locator(".prompt")).to_be_visible()
        expect(tab.locator(".session-row", has_text="Fix the median.")).to_contain_text("Needs you")
    assert not report.exists()

    press(other, "Allow once")
    for tab in (page, other):
        turns(tab, 1)
        expect(tab.locator(".prompt")).to_have_count(0)
    assert report.read_text() == "fixed\n"
    expect(page.locator(".tool").first).to_contain_text("Exit 1")
    expect(page.locator(".diff .added")).to_contain_text("ordered[~middle]")
    expect(page.locator(".prose code .k")).to_have_text("return")
    expect(page.locator(".gauge")).to_contain_text("of context")

    follow(page, "Changes")
    expect(page.locator(".changed-file summary")).to_have_text(re.compile(r"stats\.py\+1 −1"))
    follow(page, "Trajectory")
    press(page, "Failures")
    page.get_by_role("option").click()
    expect(page.locator(".inspector")).to_contain_text("FAILED (failures=1)")
    other.goto(page.url)
    expect(other.locator(".inspector")).to_contain_text("FAILED (failures=1)")

    other.get_by_label("Search events").fill("ECHO FIXED")
    expect(other.locator(".line .kind")).to_have_text(["Model", "Tool", "Approval"])
    other.get_by_role("option").nth(1).click()
    expect(other.locator(".inspector")).to_contain_text("Waiting for you")
    other.keyboard.press("ArrowUp")
    press(other, "Request")
    expect(other.locator(".part-of", has_text="persona")).to_contain_text("system-prompt")
    press(other, "Difference")
    expect(other.locator(".inspector")).to_contain_text("Only messages were added")
    press(other, "Tokens and cost")
    expect(other.locator(".plots figure").first.locator("g")).to_have_count(6)

    follow(page, "Chat")
    page.get_by_label("Rewind to here").click()
    press(page, "Rewind")
    expect(page.get_by_label("Message", exact=True)).to_have_value("Fix the median.")
    expect(page.locator(".tool")).to_have_count(0)
    assert "~middle" not in (site.workspace / "stats.py").read_text()
    press(page, "Undo")
    turns(page, 1)
    assert "~middle" in (site.workspace / "stats.py").read_text()


def test_a_reload_and_a_dropped_connection_in_the_middle_of_a_reply_lose_nothing(site, page):
    sockets, is_down = [], False

    def relay(socket):
        if is_down:
            return socket.close()
        socket.connect_to_server()
        return sockets.append(socket)

    page.route_web_socket(re.compile("/api/stream"), relay)
    page.reload()
    site.script(say("One, two, **three**.", pieces=5), say("Four."))
    with site.holding():
        send(page, "Count.")
        expect(page.locator(".live-reply strong")).to_have_text("three")
        page.get_by_label("Message", exact=True).fill("Go on.")
        page.reload()
        expect(page.locator(".live-reply strong")).to_have_text("three")
        page.get_by_label("Message", exact=True).press("Enter")
        expect(page.locator(".queued")).to_contain_text("Go on.")
        is_down = True
        sockets[-1].close()
        expect(page.locator(".banner")).to_contain_text("Reconnecting")
    is_down = False
    turns(page, 2)
    expect(page.locator(".rows .prose")).to_have_text(["One, two, three.", "Four."])
    expect(page.locator(".banner")).to_be_hidden()


def test_a_page_outlives_its_server(browser, tmp_path):
    with Site(tmp_path) as site, site.serve(), open_page(browser, site) as page:
        site.script(escalated("true"), say("Back again."))
        send(page, "Start.")
        expect(page.locator(".prompt")).to_be_visible()
        for text in ("Go on.", "Drop me."):
            send(page, text)
            expect(page.locator(".queued", has_text=text)).to_be_visible()
        site.process.kill()
        site.process.wait()
        expect(page.locator(".banner")).to_contain_text("Reconnecting")
        with site.serve():
            expect(page.locator(".prompt")).to_have_count(0)
            expect(page.locator(".turn-end")).to_contain_text("Interrupted")
            expect(page.locator(".tool")).to_contain_text("Stopped")
            expect(page.locator(".queued")).to_have_text(["Not sentGo on.", "Not sentDrop me."])
            page.locator(".queued").last.get_by_label("Remove").click()
            expect(page.locator(".queued")).to_have_count(1)
            page.locator(".queued").get_by_label("Edit").click()
            page.get_by_role("dialog").get_by_role("textbox").fill("Carry on.")
            press(page, "Save")
            expect(page.locator(".queued")).to_have_text("Not sentCarry on.")
            page.get_by_label("Send the waiting messages").click()
            turns(page, 2)
            expect(page.locator(".bubble")).to_have_text(["Start.", "Carry on."])
            expect(page.locator(".rows .prose")).to_have_text("Back again.")
            assert site.stop() == ""
        with site.serve("--new-token"):
            expect(page.locator(".banner")).to_contain_text("Open the link")


def test_markup_stays_text_everywhere(site, page):
    name = f"{MARKUP}.txt"
    reply = f"{MARKUP} [a](javascript:alert(1)) ![b]({site.model.url}/b.png) $\\text{{<b>}}$"
    reply += f"\n\n```{MARKUP}\n{MARKUP}\n```"
    site.script(
        call("write", file_path=name, content=MARKUP),
        call("todo_write", todos=[{"content": MARKUP, "status": "in_progress"}]),
        call("grep", pattern="onerror"),
        call("constructor"),
        call(MARKUP, text=MARKUP),
        escalated(f"echo '{MARKUP}' \u202e"),
        say(reply),
    )

    def check(*places):
        for place in places:
            expect(page.locator(place).last).to_contain_text(MARKUP)
        expect(page.locator("b, img:not(.brand img), a[href^=javascript]")).to_have_count(0)

    send(page, MARKUP)
    check(".prompt", ".dock", ".bubble", ".bar h1", ".session-list", ".diff")
    expect(page.locator(".prompt")).to_contain_text("\\u202e")
    press(page, "Allow once")
    turns(page, 1)
    for summary in page.locator(".tool:not([open]) > summary").element_handles():
        summary.click()
    check(".matches", ".tool .code", ".prose p", ".prose pre")
    page.get_by_label("Message", exact=True).press_sequentially("@onerror")
    check(".completion")
    follow(page, "Changes")
    check(".changed-file summary")
    follow(page, "Trajectory")
    page.locator(".line", has_text="javascript").click()
    check(".records", ".inspector")


def test_messages_can_be_queued_changed_steered_and_stopped(site, page):
    site.script(call("bash", command="true"), say("Steered."), say("Never finished"))
    with site.holding():
        send(page, "Begin.")
        expect(page.get_by_label("Stop", exact=True)).to_be_visible()
        send(page, "Drop me.")
        page.locator(".queued").get_by_label("Remove").click()
        expect(page.locator(".queued")).to_have_count(0)
        send(page, "Go left.", "Control+Enter")
        page.locator(".queued", has_text="Steering").get_by_label("Edit").click()
        page.get_by_role("dialog").get_by_role("textbox").fill("Go right.")
        press(page, "Save")
        expect(page.locator(".queued")).to_contain_text("Go right.")
    turns(page, 1)
    expect(page.locator(".bubble")).to_have_text(["Begin.", "Go right."])
    with site.holding():
        send(page, "Again.")
        expect(page.locator(".live-reply")).to_contain_text("Never finished")
        send(page, "Keep this.")
        expect(page.locator(".queued")).to_be_visible()
        page.keyboard.press("Escape")
        expect(page.locator(".turn-end").last).to_contain_text("Stopped")
    expect(page.locator(".queued")).to_contain_text("Not sentKeep this.")
    site.script(say("Kept."))
    page.get_by_label("Send the waiting messages").click()
    turns(page, 3)
    expect(page.locator(".bubble").last).to_have_text("Keep this.")
    expect(page.locator(".queued")).to_have_count(0)


def test_questions_refusals_and_failures(site, page):
    question = {"id": "q", "question": "Which?", "options": [{"label": "Tea"}, {"label": "Milk"}]}
    site.script(
        call("ask_user_question", questions=[question]), escalated("true"), fail(400, "No good.")
    )
    send(page, "Ask me.")
    page.get_by_label("Milk").check()
    press(page, "Answer")
    page.get_by_label("Or say what to do instead").fill("Stay inside.")
    page.keyboard.press("Enter")
    expect(page.locator(".callout")).to_contain_text("No good.")
    expect(page.locator(".step").last).to_contain_text(re.compile("Request failed.*No good"))
    expect(page.locator(".tool").last).to_contain_text("Rejected")
    answer, refusal = site.requests[-1].tool_results()
    assert "Milk" in answer
    assert "Stay inside." in refusal


def test_commands_files_attachments_and_pickers(site, page):
    site.file("docs/guide.md", "Read me.")
    box = page.get_by_label("Message", exact=True)
    box.press_sequentially("/")
    expect(page).to_have_url(re.compile("/session/"))
    box.press_sequentially("hel")
    expect(page.get_by_role("option")).to_have_text([re.compile("/help")])
    box.press("Tab")
    box.press("Enter")
    expect(page.locator(".rows")).to_contain_text("List the commands")

    page.get_by_label("Permission:").click()
    page.get_by_role("menuitem", name="Read only").click()
    page.get_by_label("Model:").click()
    page.get_by_role("menuitem", name="deepseek-v4-pro").click()
    expect(page.get_by_label("Model: deepseek-v4-pro")).to_be_visible()
    site.script(call("write", file_path="refused", content=""), say("Seen."))
    box.press_sequentially("See @gui")
    page.get_by_role("option", name="@docs/guide.md").click()
    page.locator("[type=file]").set_input_files(
        {"name": "a.txt", "mimeType": "", "buffer": b"Alpha"}
    )
    expect(page.locator(".attachments")).to_contain_text("a.txt")
    box.press("Enter")
    expect(page.locator(".user")).to_have_text("a.txtSee @docs/guide.md")
    turns(page, 1)
    assert site.requests[-1].json["model"] == "deepseek-v4-pro"
    assert b"Alpha" in site.requests[-1].body
    assert not (site.workspace / "refused").exists()


def test_an_image_is_sent_and_shown(site, page):
    site.script(say("A dot."))
    page.locator("[type=file]").set_input_files(
        {"name": "a.png", "mimeType": "image/png", "buffer": PIXEL}
    )
    expect(page.locator(".attachments img")).to_be_visible()
    send(page, "What is this?")
    turns(page, 1)
    expect(page.locator(".thumbnail img")).to_have_js_property("naturalWidth", 1)
    assert base64.b64encode(PIXEL) in site.requests[-1].body


def test_sessions_can_be_resent_forked_found_renamed_exported_and_deleted(site, page):
    def choose(action):
        page.locator(".bar").get_by_label("Session actions").click()
        page.get_by_role("menuitem", name=action).click()

    site.script(say("Pelicans."), say("Herons."), say("Storks."))
    send(page, "Name birds.")
    turns(page, 1)
    send(page, "More.")
    turns(page, 2)
    page.get_by_label("Good turn").first.click()
    expect(page.get_by_label("Good turn").first).to_have_attribute("aria-pressed", "true")
    page.get_by_label("Permission:").click()
    page.get_by_role("menuitem", name="Read only").click()
    expect(page.get_by_label("Permission: Read only")).to_be_visible()
    page.get_by_label("Edit and resend").last.click()
    page.get_by_role("dialog").get_by_role("textbox").fill("Others.")
    page.get_by_role("dialog").get_by_role("button", name="Send").click()
    expect(page.locator(".rows .prose")).to_have_text(["Pelicans.", "Storks."])
    expect(page.get_by_label("Permission: Read only")).to_be_visible()
    turns(page, 2)
    page.get_by_label("Fork from here").first.click()
    expect(page.locator(".rows .prose")).to_have_text(["Pelicans."])

    site.script(say("Carp."))
    page.get_by_label("Edit and resend").click()
    page.get_by_role("dialog").get_by_role("textbox").fill("Name fish.")
    page.get_by_role("dialog").get_by_role("button", name="Send").click()
    expect(page.locator(".rows .prose")).to_have_text(["Carp."])

    page.get_by_label("Search sessions").fill("herons")
    page.locator(".session-row", has_text="Herons").get_by_role("link").click()
    expect(page.locator(".rows .prose")).to_have_text(["Pelicans.", "Herons."])
    page.get_by_label("Search sessions").clear()
    choose("Rename")
    page.get_by_role("dialog").get_by_role("textbox").fill("Waders")
    press(page, "Save")
    row = page.locator(".session-row", has_text="Waders")
    expect(row).to_be_visible()
    with page.expect_download() as download:
        choose("Export the logs")
    with zipfile.ZipFile(download.value.path()) as archive:
        assert b"Herons." in archive.read(archive.namelist()[0])
    choose("Archive")
    expect(row).to_have_count(0)
    press(page, "Archived")
    expect(row).to_be_visible()
    address = page.url
    choose("Delete")
    press(page, "Delete")
    expect(row).to_have_count(0)
    page.goto(address)
    expect(page.locator(".empty")).to_contain_text("cannot be opened")
