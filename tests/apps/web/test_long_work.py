"""Work that outgrows one exchange (other processes, plans, children, long logs), in Chromium."""

import json

import pytest
from playwright.sync_api import expect

from dsh_plugins.testing import call, fail, say
from web_support import Site, Stream, follow, open_page, press, send, turns

pytestmark = pytest.mark.slow
SHOUT = """\
from pathlib import Path
from dsh_plugins.kit import ToolCall, tool

inject = ["tools"]

@tool(kind="edit", subject="target")
async def shout(call: ToolCall, target: str) -> str:
    "Put a file in capitals."
    path = Path(call.agent.cwd, target)
    path.write_text(path.read_text().upper())
    return "Done."

def apply(ctx):
    ctx.tools.register(shout)
"""


def test_a_headless_run_can_be_followed_and_then_continued(site, page):
    site.script(say("From the terminal."), say("From the page."))
    with site.start("headless", "Work unseen.") as run:
        with site.holding():
            page.get_by_role("link", name="Work unseen.").click()
            expect(page.locator(".live-reply")).to_contain_text("From the terminal.")
            expect(page.locator(".elsewhere")).to_be_visible()
        assert run.wait() == 0
    send(page, "And here.")
    expect(page.locator(".rows .prose")).to_have_text(["From the terminal.", "From the page."])
    turns(page, 2)


def test_a_batch_session_is_followed_named_with_at_and_exported(site, page):
    tasks = site.file("../tasks.jsonl", '{"id": "a", "task": "Count the zebras."}\n')
    site.script(say("Seven of them."), say("Noted."))
    press(page, "Arrange")
    page.get_by_role("menuitem", name="Show as one list").click()
    expect(page.locator(".workspace-row h2")).to_have_text(["All sessions"])
    with site.start("batch", str(tasks)) as run:
        with site.holding():
            page.get_by_role("link", name="Count the zebras.").click()
            expect(page.locator(".live-reply")).to_contain_text("Seven of them.")
        assert run.wait() == 0
    expect(page.locator(".elsewhere")).to_contain_text("folder of this session is gone")
    expect(page.locator(".rows .prose")).to_have_text(["Seven of them."])
    follow(page, "Trajectory")
    expect(page.locator(".line", has_text="Seven of them.")).to_be_visible()

    follow(page, "New session")
    box = page.get_by_label("Message", exact=True)
    box.fill("Go on from @zebra")
    expect(page.get_by_role("option")).to_contain_text("Count the zebras.")
    box.press("Enter")
    box.press("Enter")
    turns(page, 1)
    assert "assistant: Seven of them." in json.dumps(site.requests[-1].json)

    send(page, "/feedback Too terse.")
    expect(page.locator(".rows")).to_contain_text("/feedback")
    with page.expect_download() as download:
        send(page, "/export JSONL")
    assert '"note":"Too terse."' in download.value.path().read_text()


def test_a_plan_a_subagent_a_job_and_a_goal(site, page):
    site.script(
        call("exit_plan_mode", plan="# Steps\n\n1. Look around."),
        call("subagent", prompt="Look.", description="Scout"),
        say("All clear."),
        call("bash", command="echo serving; sleep 600", run_in_background=True),
        say("Started."),
        say("It has stopped."),
    )
    press(page, "Plan")
    send(page, "Plan it.")
    expect(page.locator(".prompt h1")).to_have_text("Steps")
    press(page, "Approve the plan")
    turns(page, 1)
    expect(page.get_by_role("button", name="Plan", exact=True)).to_have_attribute(
        "aria-pressed", "false"
    )
    page.locator(".gauge button").click()
    output = page.locator(".popover dt:text-is('Output tokens') + dd")
    expect(output).to_have_text("50")  # ten for each reply, the subagent's too
    page.keyboard.press("Escape")

    page.get_by_text("Jobs and subagents").click()
    press(page, "Show the output")
    expect(page.get_by_role("dialog").locator("pre")).to_have_text("serving")
    press(page, "Close")
    press(page, "Stop the job")
    expect(page.locator(".dock .spinner")).to_have_count(0)
    follow(page, "Open its session")
    expect(page.locator(".rows .prose")).to_have_text("All clear.")
    expect(page.locator(".elsewhere")).to_contain_text("subagent")

    follow(page, "New session")
    site.script(say("Working on it."), say("Working on it."))
    with site.holding():
        send(page, "/goal Make it fast")
        expect(page.locator(".dock")).to_contain_text("Make it fastActive")
        press(page, "Pause")
        expect(page.locator(".dock")).to_contain_text("Paused")
        press(page, "Clear the goal")
        expect(page.locator(".dock")).to_have_text("")
    turns(page, 1)


def test_a_plugin_that_the_model_writes_reaches_the_page_only_once_approved(site, page):
    script = "export default (element) => element.append('Made to order')"
    code = f"inject = ['web']\ndef apply(ctx):\n    ctx.web.add('tab', 'Mine', script={script!r})"
    site.script(
        call("cordis_define", pluginId="mine", code=code),
        call("cordis_run", pluginId="mine"),
        say("Mounted."),
    )
    page.get_by_label("Mode:").click()
    page.get_by_role("menuitem", name="creative").click()
    send(page, "Add a tab.")
    expect(page.locator(".prompt")).to_contain_text(script)
    expect(page.locator(".tabs a")).to_have_count(3)
    press(page, "Allow once")
    turns(page, 1)
    with (
        site.client() as client,
        Stream(client, client.post("/api/sessions").json()["id"]) as other,
    ):
        assert "Mine" not in [part["id"] for part in other.wait("parts")]
    follow(page, "Mine")
    expect(page.locator(".view")).to_have_text("Made to order")
    follow(page, "Chat")
    send(page, "/unmount mine")
    expect(page.locator(".tabs a")).to_have_count(3)


def test_a_long_session_comes_in_pages_and_its_trajectory_explains_a_cache_miss(site, page):
    site.script(
        *[call("glob", pattern=f"*.{number}") for number in range(35)], say("None."), say("Yes.")
    )
    send(page, "Look for each.")
    turns(page, 1)
    send(page, "/model deepseek-v4-pro")
    expect(page.get_by_label("Model: deepseek-v4-pro")).to_be_visible()
    send(page, "Sure?")
    turns(page, 2)
    page.reload()
    expect(page.locator(".bubble")).to_have_text(["Sure?"])
    press(page, "Show earlier messages")
    expect(page.locator(".bubble")).to_have_text(["Look for each.", "Sure?"])
    expect(page.locator(".tool")).to_have_count(35)

    follow(page, "Trajectory")
    press(page, "Equal widths")
    canvas = page.locator("canvas").bounding_box()
    page.mouse.move(canvas["x"] + canvas["width"] - 60, canvas["y"] + 10)
    page.mouse.down()
    page.mouse.move(canvas["x"] + canvas["width"] - 5, canvas["y"] + 10)
    page.mouse.up()
    expect(page.locator(".records")).to_contain_text("Sure?")
    expect(page.locator(".records")).not_to_contain_text("Look for each.")
    press(page, "Tokens and cost")
    press(page, "Turn 2, step 1")
    press(page, "Difference")
    expect(page.locator(".inspector .added")).to_contain_text("deepseek-v4-pro")


def test_a_long_reply_is_whole_while_it_streams(site, page):
    paragraphs = [f"Number {number}{' and so on' * 30}" for number in range(25)]
    site.script(say("\n\n".join(paragraphs), pieces=25, pace=0.02))
    with site.holding():
        send(page, "Talk.")
        expect(page.locator(".live-reply .prose p")).to_have_text(paragraphs)
    turns(page, 1)


def test_a_retry_and_a_hook_are_timed_apart_from_the_work(site, page):
    hook = {"type": "command", "command": "echo Not today >&2; exit 2"}
    hooks = {"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [hook]}]}}
    path = site.file(site.home / "hooks.json", json.dumps(hooks))
    site.script(fail(503, "Busy."), call("bash", command="true"), say("Refused."))
    send(page, "Try.")
    turns(page, 1)
    path.unlink()
    expect(page.locator(".step")).to_contain_text(["Busy.", "Failed", "Not today"])
    expect(page.locator(".step").first).to_contain_text("Took")
    follow(page, "Trajectory")
    press(page, "Failures")
    expect(page.locator(".line .kind")).to_have_text(["Retry", "Tool", "Hook"])
    with site.client() as client:
        rows = client.get(f"/api/sessions/{page.url.split('/')[-2]}/records").json()["rows"]
    retry, reply, _ = (row[4:7] for row in rows if row[1] in ("retry", "assistant"))
    assert retry[0] < reply[0] <= reply[1] <= reply[2]


def test_output_and_a_subagents_call_show_while_they_run(site, page):
    def wait_for(name):
        return call("bash", command=f"echo Wait''ing; until [ -e {name} ]; do sleep 0.05; done")

    scout = call("subagent", prompt="Look.", description="Scout")
    site.script(wait_for("first"), scout, wait_for("second"), say("Seen."), say("Done."))
    with site.client() as client:  # it prints before any page shows the session
        id = client.post("/api/sessions").json()["id"]
        client.post(f"/api/sessions/{id}/messages", json={"text": "Work slowly."})
    page.get_by_role("link", name="Work slowly.").click()
    expect(page.locator(".live-output")).to_have_text("Waiting")
    site.file("first", "")
    expect(page.locator(".activity")).to_contain_text("[ -e second ]")
    site.file("second", "")
    turns(page, 1)
    expect(page.locator(".live-output, .activity")).to_have_count(0)


def test_a_plugins_editing_tool_is_drawn_with_a_diff(browser, tmp_path):
    with Site(tmp_path) as site:
        site.file(site.user_home / "shout.py", SHOUT)
        site.patch("- insert: [{id: shout, name: ./shout.py}]")
        site.file("a.txt", "quiet\n")
        site.script(call("shout", target="a.txt"), say("Louder."))
        with site.serve(), open_page(browser, site) as page:
            send(page, "Shout.")
            turns(page, 1)
            expect(page.locator(".tool summary")).to_contain_text("Edita.txt")
            expect(page.locator(".tool .diff .added")).to_contain_text("QUIET")
            expect(page.locator(".turn-end")).to_contain_text("1 file changed")
