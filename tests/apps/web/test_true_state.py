"""The page shows what the server and the log say, whatever happened before, in Chromium."""

import re
import time

import pytest
from playwright.sync_api import expect

from dsh_plugins.testing import Reply, call, fail, say
from support import wait_until
from web_support import Site, choose, confirm, follow, open_page, press, send, turns

pytestmark = pytest.mark.slow


def seconds_of(line):
    number, unit = line.locator(".took").inner_text().split()
    return float(number) / (1000 if unit == "ms" else 1)


def test_a_command_that_was_killed_with_its_server_is_stopped_and_its_changes_show(
    browser, tmp_path
):
    with Site(tmp_path) as site, site.serve(), open_page(browser, site) as page:
        site.script(call("bash", command="echo half > half.txt; sleep 600"))
        send(page, "Work.")
        follow(page, "Changes")
        expect(page.locator(".changed-file")).to_contain_text("half.txt")
        site.process.kill()
        site.process.wait()
        with site.serve():
            page.reload()
            expect(page.locator(".changed-file .added")).to_have_text("+half")
            follow(page, "Chat")
            expect(page.locator(".tool")).to_contain_text("Stopped")
            expect(page.locator(".turn-end")).to_contain_text("1 file changed")
            expect(page.locator(".spinner:visible")).to_have_count(0)


def test_a_killed_headless_run_stops_spinning_and_its_changes_show(site, page):
    site.script(call("bash", command="echo cut > cut.txt; sleep 600"))
    with site.start("headless", "Be cut off.") as run:
        page.get_by_role("link", name="Be cut off.").click()
        expect(page.locator(".tool .spinner")).to_be_visible()
        wait_until((site.workspace / "cut.txt").exists)
        run.kill()
    expect(page.locator(".turn-end")).to_contain_text("Interrupted")
    expect(page.locator(".spinner:visible")).to_have_count(0)
    follow(page, "Changes")
    expect(page.locator(".changed-file .added")).to_have_text("+cut")


def test_a_subagents_session_has_its_name_and_its_own_changes(site, page):
    site.script(
        call("write", file_path="parent.txt", content="parent\n"),
        call("subagent", description="Take notes", prompt="Write."),
        call("bash", command="echo child > child.txt"),
        say("Written."),
        say("Done."),
    )
    send(page, "Delegate.")
    follow(page, "2 files changed")
    follow(page, "Chat")
    follow(page, "Open its session")
    expect(page.locator(".bar h1")).to_have_text("Take notes")
    follow(page, "Changes")
    expect(page.locator(".changed-file .added")).to_have_text("+child")

    follow(page, "Open the parent session")
    follow(page, "Trajectory")
    press(page, "Tokens and cost")
    expect(page.locator(".plots figure").first).to_contain_text("Top of the scale")
    expect(page.locator(".usage")).to_contain_text("Subagents and other requests used")
    choose(page.locator(".bar"), "Session actions", "Fork")
    expect(page.locator(".bar-title .badge").first).to_have_text("Fork")
    site.script(say("Forked."))
    send(page, "Go on.")
    turns(page, 2)
    follow(page, "Trajectory")
    press(page, "Tokens and cost")
    expect(page.locator(".totals .box").first).to_have_text("Requests1")
    expect(page.locator(".plots figure").first.locator("g")).to_have_count(1)
    expect(page.locator(".usage")).not_to_contain_text("other requests used")


def test_a_rewind_overwrites_only_the_ticked_file_and_leaves_undo_in_reach(site, page):
    site.file("shared.txt", "old\n")

    def reply_after_the_user_has_saved(request):
        time.sleep(0.3)  # while the model thinks, and no command runs
        site.file("users.txt", "Made during the turn.")
        return call("write", file_path="agents.txt", content="")

    site.script(
        call("bash", command="echo agent > shared.txt"), reply_after_the_user_has_saved, say("Ok.")
    )
    send(page, "Edit it.")
    turns(page, 1)
    site.file("shared.txt", "mine\n")
    page.get_by_label("Rewind this turn").click()
    expect(page.locator("dialog .paths")).to_have_text(["Removeagents.txt", "Restoreshared.txt"])
    expect(page.get_by_role("dialog")).to_contain_text("users.txt")
    expect(page.get_by_role("dialog")).not_to_contain_text(re.compile("--|force"))
    page.get_by_role("checkbox").check()
    confirm(page, "Rewind")
    assert (site.workspace / "shared.txt").read_text() == "old\n"
    assert (site.workspace / "users.txt").exists()
    expect(page.locator(".rewound")).to_contain_text("Files restored: 2")
    expect(page.locator(".rewound")).not_to_contain_text(" --")
    assert page.locator(".toast").count() == 0
    press(page, "Undo")
    turns(page, 1)
    assert (site.workspace / "shared.txt").read_text() == "mine\n"


def test_a_request_that_hung_and_calls_that_ran_together_have_their_own_times(site, page):
    def hang(request):
        time.sleep(1.2)
        return fail(400, "Gave up.")

    slow, quick = ("subagent", {"description": "Slow", "prompt": "Wait."}), ("job_list", {})
    site.script(Reply(calls=[slow, quick]), say("Late.", pieces=4, pace=0.3), hang)
    send(page, "Hang.")
    turns(page, 1)
    follow(page, "Trajectory")
    failed = page.locator(".line.failed", has_text="Gave up.").first
    assert seconds_of(failed) >= 1.2
    with site.client() as client:
        rows = client.get(f"/api/sessions/{page.url.split('/')[-2]}/records").json()["rows"]
    slow_end, quick_end = (row[6] for row in rows if row[1] == "tool")
    assert quick_end < slow_end
    failed.click()
    press(page, "Request")
    expect(page.locator(".part-of", has_text="persona")).to_be_visible()


def test_a_search_offers_more_than_its_first_hits(site, page):
    with site.client() as client:
        for number in range(21):
            id = client.post("/api/sessions").json()["id"]
            client.post(f"/api/sessions/{id}/messages", json={"text": f"/rename Otter {number}"})
    page.get_by_label("Search sessions").fill("otter")
    expect(page.locator(".session-row")).to_have_count(20)
    press(page, "Show more")
    expect(page.locator(".session-row")).to_have_count(21)


def test_an_order_that_one_browser_saved_outlasts_a_move_in_another(browser, site, page):
    folder = site.file(site.user_home / "ordered/README", "").parent
    with site.client() as client:
        client.post("/api/workspaces", json={"path": str(folder)})
        for title in "ABCD":
            id = client.post("/api/sessions", json={"cwd": str(folder)}).json()["id"]
            client.post(f"/api/sessions/{id}/messages", json={"text": f"/rename {title}"})
    with open_page(browser, site) as other:
        first, second = (
            tab.locator("section", has_text="ordered").locator(".session-row")
            for tab in (page, other)
        )
        expect(first.locator(".clip")).to_have_text([*"DCBA"])
        choose(first.nth(0), "Session actions", "Move down")
        expect(second.locator(".clip")).to_have_text([*"CDBA"])
        choose(second.nth(3), "Session actions", "Move up")
        for rows in (first, second):
            expect(rows.locator(".clip")).to_have_text([*"CDAB"])


def test_nothing_overprints_or_overflows_on_a_narrow_phone(browser, site):
    phone = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}
    with open_page(browser, site, **phone) as page:
        icon = page.get_by_label("Permission:").locator(".icon").first
        before = icon.get_attribute("class")
        page.get_by_label("Permission:").click()
        page.get_by_role("menuitem", name="Read only").click()
        expect(icon).not_to_have_class(before)
        for section in ("general", "models", "modes", "extensions", "plugins", "phone"):
            page.goto(f"{site.url}/settings/{section}")
            expect(page.locator(".settings .part > *").first).to_be_visible()
            assert page.locator(".scroller").evaluate("e => e.scrollWidth <= innerWidth"), section
        title, tabs = (page.locator(each).bounding_box() for each in (".bar h1", ".bar .tabs"))
        assert not title or (
            title["x"] + title["width"] <= tabs["x"] or title["y"] + title["height"] <= tabs["y"]
        )
