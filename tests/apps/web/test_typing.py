"""What the user types reaches its place once, whole and in order, in Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from dsh_plugins.testing import call, say
from web_support import Site, attach, escalated, follow, message_box, open_page, press, send, turns

pytestmark = pytest.mark.slow
COPY_CELLS = """async () => {
  const canvas = new OffscreenCanvas(4, 4);
  canvas.getContext("2d");
  const cells = { "text/plain": new Blob(["1\\t2"], { type: "text/plain" }) };
  cells["image/png"] = await canvas.convertToBlob();
  await navigator.clipboard.write([new ClipboardItem(cells)]);
}"""


def test_no_key_is_lost_while_the_first_screen_becomes_a_session(site, page):
    site.script(say("Planned."), say("Hello."))
    message_box(page).click()
    page.keyboard.type("/plan add tests\n", delay=100)
    turns(page, 1)
    assert b"add tests" in site.requests[-1].body
    expect(page.get_by_role("button", name="Plan", exact=True, pressed=True)).to_be_visible()

    follow(page, "New session")
    message_box(page).fill("Hi.")
    page.keyboard.type("\nand then the next thought", delay=20)
    turns(page, 1)
    expect(page.locator(".bubble")).to_have_text("Hi.")
    expect(message_box(page)).to_have_value("and then the next thought")


def test_a_double_click_does_not_answer_the_next_request(site, page):
    def ask(text):
        return call("ask_user_question", questions=[{"id": "q", "question": text}])

    def click_twice(name, next_request):
        """The next request is on the page, under the pointer, before the second click."""
        page.get_by_role("button", name=name, exact=True).click()
        expect(page.locator(".prompt")).to_contain_text(next_request)
        page.get_by_role("button", name=name, exact=True).hover()
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)

    site.script(ask("First?"), ask("Second?"), escalated("echo 1"), escalated("echo 2"), say("Ok."))
    send(page, "Ask me.")
    page.get_by_label("Your own answer").fill("One")
    click_twice("Answer", "Second?")
    page.get_by_label("Your own answer").fill("Two")
    press(page, "Answer")
    click_twice("Allow once", "echo 2")
    press(page, "Reject")
    turns(page, 1)
    assert "Two" in site.requests[-1].tool_results()[1]
    expect(page.locator(".tool").last).to_contain_text("Rejected")


def test_copied_cells_are_pasted_as_text_and_as_a_picture(site, page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    message_box(page).click()
    page.evaluate(COPY_CELLS)
    page.keyboard.press("Control+v")
    expect(message_box(page)).to_have_value("1\t2")
    expect(page.locator(".attachments img")).to_be_visible()


def test_a_failed_send_comes_back_apart_from_what_was_typed_since(site, page):
    site.script(say("Hello."))
    send(page, "Hi.")
    turns(page, 1)
    waiting = []
    page.route("**/messages", lambda route: waiting.append(route))
    with page.expect_request("**/messages"):
        send(page, "Old text.")
    page.keyboard.type("New text.")
    waiting[0].abort()
    expect(message_box(page)).to_have_value("Old text.\n\nNew text.")


def test_queued_and_steering_messages_keep_their_order_through_edits_and_a_restart(
    browser, tmp_path
):
    with Site(tmp_path) as site, site.serve(), open_page(browser, site) as page:
        queue = page.locator(".queued .clip")
        site.script(say("Never finished"))
        with site.holding():
            send(page, "Begin.")
            expect(page.locator(".live-reply")).to_contain_text("Never finished")
            for text, key in ("One.", "Enter"), ("Left.", "Control+Enter"), ("Two.", "Enter"):
                send(page, text, key)
                expect(queue.filter(has_text=text)).to_be_visible()
            page.locator(".queued", has_text="One.").get_by_label("Edit").click()
            page.get_by_role("dialog").get_by_role("textbox").fill("First.")
            press(page, "Save")
            expect(queue).to_have_text(["Left.", "First.", "Two."])
            site.process.terminate()
            site.process.wait()
        with site.serve():
            expect(page.locator(".turn-end")).to_contain_text("Interrupted")
            expect(page.locator(".queued .badge")).to_have_text(["Not sent"] * 3)
            expect(queue).to_have_text(["Left.", "First.", "Two."])


def test_sending_while_scrolled_up_goes_to_the_end(site, page):
    site.script(say("A line.\n\n" * 100), say("The end."))
    send(page, "Talk.")
    turns(page, 1)
    page.get_by_role("log").hover()
    page.mouse.wheel(0, -100_000)
    expect(page.get_by_label("Go to the end")).to_be_visible()
    send(page, "More.")
    expect(page.locator(".rows .prose", has_text="The end.")).to_be_in_viewport()


def test_a_refused_first_message_leaves_no_session(site, page):
    logs = site.logs
    with page.expect_response(re.compile("/unused")):
        send(page, "Compare this with @session:absent please.")
    expect(page.locator(".toast")).to_contain_text("no session")
    expect(message_box(page)).to_have_value("Compare this with @session:absent please.")
    assert set(site.logs) == set(logs)


def test_a_message_that_a_hook_refuses_comes_back_once(browser, tmp_path):
    refusal = {"type": "command", "command": "! grep -q password || exit 2"}
    with Site(tmp_path) as site:
        hooks = {"hooks": {"UserPromptSubmit": [{"hooks": [refusal]}]}}
        site.file(site.home / "hooks.json", json.dumps(hooks))
        with site.serve(), open_page(browser, site) as page:
            attach(page, "notes.txt", b"Notes.")
            send(page, "My password fails.")
            turns(page, 1)
            expect(message_box(page)).to_have_value("My password fails.")
            expect(page.locator(".attachments .attachment")).to_have_count(1)
            message_box(page).press("Enter")
            turns(page, 2)
            follow(page, "Trajectory")
            follow(page, "Chat")
            expect(message_box(page)).to_have_value("My password fails.")
            expect(page.locator(".attachments .attachment")).to_have_text(["notes.txt"])
