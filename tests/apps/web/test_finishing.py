"""From a task to a commit without leaving the page, in Chromium."""

import os
import re
import subprocess

import pytest
from playwright.sync_api import expect

from dsh_plugins.testing import call, say
from support import wait_until
from web_support import Site, confirm, escalated, follow, press, send, turns

pytestmark = pytest.mark.slow
NUMBERS = "".join(f"line {n}\n" for n in range(1, 31))
SCRIPTED_IMAGE = '<svg xmlns="http://www.w3.org/2000/svg" width="8" height="8" onload="alert(1)"/>'
NOTE_NOTIFICATIONS = """window.notified = [];
window.Notification = class {
  static permission = "granted";
  constructor(title, { body }) { notified.push(`${title}: ${body}`); }
};"""


def git(site, *arguments):
    done = subprocess.run(
        ["git", *arguments], cwd=site.workspace, env=site.env, check=True, capture_output=True
    )
    return done.stdout.decode().strip()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("web")) as site:
        site.file(site.user_home / ".gitconfig", "[user]\nname = A\nemail = a@example.com\n")
        site.file("numbers.txt", NUMBERS)
        site.file("docs/guide.md", "# Guide\n\n<script>alert(1)</script>")
        site.file("docs/logo.svg", SCRIPTED_IMAGE)
        site.file("src/main.py", "import os\n\ndef main(): ...\n")
        for arguments in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Begin"]):
            git(site, *arguments)
        with site.serve():
            yield site
            assert re.sub("dsh: the worktree starts.*\n", "", site.stop()) == ""


def test_changes_are_commented_on_reverted_in_part_and_committed(site, page):
    edit = "sed -i 's/line 2$/two/; s/line 28/late/' numbers.txt; head -c9 /dev/zero > junk.txt"
    edit += "; touch new.txt .env"
    site.script(call("bash", command=edit), say("Edited."), say("Noted."))
    send(page, "Edit the numbers.")
    turns(page, 1)
    site.file("mine.txt", "Staged by me.")
    git(site, "add", "mine.txt")
    follow(page, "4 files changed")
    page.locator(".added", has_text="two").get_by_label("Comment on line 2").click()
    page.keyboard.type("Use a digit.")
    page.reload()
    expect(page.get_by_label("Comment", exact=True)).to_have_value("Use a digit.")
    press(page, "Send 1 comment")
    turns(page, 2)
    assert b"numbers.txt:2\\n> two\\nUse a digit." in site.requests[-1].body

    follow(page, "Changes")
    page.get_by_role("button", name="Revert this hunk").last.click()
    confirm(page, "Revert")
    expect(page.locator(".added", has_text="late")).to_have_count(0)
    page.locator(".changed-file", has_text="junk.txt").get_by_label("Revert the file").click()
    confirm(page, "Revert")
    expect(page.locator(".changed-file")).to_have_count(3)
    assert (site.workspace / "numbers.txt").read_text() == NUMBERS.replace("line 2\n", "two\n")

    hook = site.file(".git/hooks/pre-commit", "#!/bin/sh\necho Untidy; false\n")
    hook.chmod(0o755)
    press(page, "Commit…")
    expect(page.get_by_role("dialog")).to_contain_text("git hooks: pre-commit")
    page.get_by_label("Run the hooks").check()
    press(page, "Commit")
    expect(page.get_by_role("dialog")).to_contain_text("Untidy")
    page.get_by_label("Skip the hooks").check()
    confirm(page, "Commit")
    hook.unlink()
    (site.workspace / ".env").unlink()
    page.reload()
    expect(page.locator(".review-bar")).to_contain_text("Nothing left to commit")
    shown = git(site, "show", "--name-only", "--format=%s")
    assert shown.split("\n") == ["Edit the numbers.", "", "new.txt", "numbers.txt"]
    assert git(site, "status", "--porcelain") == "A  mine.txt"
    git(site, "commit", "-qm", "Mine")


def test_lines_that_the_user_wrote_between_two_turns_are_neither_shown_nor_reverted(site, page):
    file = site.file("both.txt", "a\nb\nc\n")
    for turn, edit in enumerate(("s/^a/A/", "s/^c/C/"), 1):
        site.script(call("bash", command=f"sed -i {edit} both.txt"), say("Edited."))
        send(page, "Edit it.")
        turns(page, turn)
        file.write_text(file.read_text().replace("A\nb\n", "A\nmine\nb\n"))
    follow(page, "Changes")
    expect(page.locator(".changed-file .added")).to_have_text(["+A", "+C"])
    page.get_by_label("Revert the file").click()
    confirm(page, "Revert")
    assert file.read_text() == "a\nmine\nb\nc\n"
    file.unlink()


def test_lines_that_the_user_writes_between_two_calls_are_not_shown_during_the_turn(site, page):
    file = site.file("during.txt", "a\nb\nc\n")
    site.script(call("bash", command="sed -i s/^a/A/ during.txt"), escalated("true"))
    site.script(call("bash", command="sed -i s/^c/C/ during.txt"), escalated("true"), say("Ok."))
    send(page, "Edit it.")
    expect(page.locator(".prompt")).to_be_visible()
    file.write_text("A\nmine\nb\nc\n")
    press(page, "Allow once")
    follow(page, "Changes")
    expect(page.locator(".changed-file .added")).to_have_text(["+A", "+C"])
    expect(page.locator(".changed-file")).to_contain_text("Also edited by you")
    follow(page, "Chat")
    press(page, "Allow once")
    turns(page, 1)
    file.unlink()


def test_a_save_during_a_command_is_not_presented_as_surely_the_agents(site, page):
    started, saved = site.workspace / "started", site.workspace / "zz-saved.txt"
    wait = "touch started; until [ -e zz-* ]; do sleep 0.05; done; rm started"
    site.script(call("write", file_path="own.txt", content="The agent's.\n"))
    site.script(call("bash", command=wait), say("Done."))
    send(page, "Work for a while.")
    wait_until(started.exists)
    saved.write_text("Mine.\n")
    turns(page, 1)
    follow(page, "Changes")
    own, doubtful = (page.locator(".changed-file", has_text=name) for name in ("own.", "zz-"))
    expect(doubtful).to_contain_text("By a command, or by you")
    expect(own.locator(".badge")).to_have_text(["New"])
    doubtful.get_by_label("Revert the file").click()
    expect(page.get_by_role("dialog")).to_contain_text("Lines that you wrote while a command ran")
    page.keyboard.press("Escape")
    press(page, "Commit…")
    expect(page.locator(".commit-files label", has_text="zz-")).to_contain_text("or by you")
    saved.unlink()
    (site.workspace / "own.txt").unlink()


def test_binary_ignored_and_secret_files_are_reverted_or_say_why_not(site, page):
    site.file(".git/info/exclude", "*.local\n")
    before = {"logo.png": b"\0\1", "gone.bin": b"\0\2", "both.bin": b"\0\3", ".env": b"PORT=1\n"}
    before |= {"a.local": NUMBERS.encode(), "huge.bin": bytes(9 << 20)}
    for name, content in before.items():
        site.file(name, content)
    site.script(
        call("bash", command="echo 1 | tee -a logo.png both.bin huge.bin; rm gone.bin"),
        call("read", file_path=".env"),
        call("edit", file_path=".env", old_string="PORT=1", new_string="PORT=2"),
        call("read", file_path="a.local"),
        call("write", file_path="a.local", content=f"first\n{NUMBERS}last\n"),
        say("Changed."),
    )
    send(page, "Change all kinds.")
    turns(page, 1)
    site.file("both.bin", b"\0mine")
    follow(page, "6 files changed")
    page.get_by_role("button", name="Revert this hunk").first.click()
    confirm(page, "Revert")
    expect(page.locator(".changed-file .added")).to_have_text(["+last"])
    for name in ("logo.png", "gone.bin", ".env", "a.local"):
        file = page.locator(".changed-file", has_text=name)
        file.get_by_label("Revert the file").click()
        confirm(page, "Revert")
        expect(file).to_have_count(0)
        assert (site.workspace / name).read_bytes() == before[name]
    expect(page.locator(".no-lines")).to_contain_text(["own edit", "no copy of it (very large)"])
    expect(page.get_by_label("Revert the file")).to_have_count(0)
    for name in before:
        (site.workspace / name).unlink()


def test_a_commit_in_the_terminal_shows_in_the_changes_beside_it(site, page):
    site.script(call("write", file_path="by-hand.txt", content="a\n"), say("Written."))
    send(page, "Write it.")
    follow(page, "1 file changed")
    expect(page.locator(".review-bar")).to_contain_text("Commit…")
    press(page, "Terminal")
    expect(page.get_by_label("Terminal input")).to_be_focused()
    page.keyboard.type("git add by-hand.txt; git commit -qm Mine; exit\n")
    expect(page.locator(".review-bar")).to_contain_text("Nothing left to commit")


def test_a_change_in_a_nested_repository_is_not_said_to_be_committed(site, page):
    site.file("lib/a.c", "a\n")
    for line in (
        "-C lib init -q",
        "-C lib add .",
        "-C lib commit -qm A",
        "add lib",
        "commit -qm B",
    ):
        git(site, *line.split())
    site.script(call("bash", command="echo b > lib/a.c"), say("Written."))
    send(page, "Write it.")
    follow(page, "1 file changed")
    expect(page.locator(".changed-file")).to_contain_text("In another repository")
    expect(page.locator(".review-bar")).not_to_contain_text("Nothing left to commit")
    git(site, "-C", "lib", "checkout", ".")


def test_opening_the_changes_runs_no_program_that_the_repository_names(site):
    git(site, "config", "filter.a=b.clean", "touch ../ran; cat")
    attributes = site.file(".git/info/attributes", "* filter=a=b\n")
    os.utime(site.workspace / "src/main.py", (1, 1))  # so that git must read it
    with site.client() as client:
        id = client.post("/api/sessions").json()["id"]
        assert client.get(f"/api/sessions/{id}/git").json()["branch"] == "main"
    assert not (site.user_home / "ran").exists()
    git(site, "status")
    assert (site.user_home / "ran").exists()
    attributes.unlink()


def test_a_rewind_names_its_paths_spares_the_users_edits_and_returns_the_files(site, page):
    site.file(".git/info/exclude", "*.log\n")
    site.script(
        call("write", file_path="c.log", content="c\n"),
        call("bash", command="echo a > a.txt; echo b > b.txt"),
        say("Made."),
    )
    files = [{"name": "n.txt", "mimeType": "", "buffer": b"Text"}]
    files += [{"name": "d.bin", "mimeType": "", "buffer": b"\0\1"}]
    page.locator("[type=file]").set_input_files(files)
    send(page, "Make two.")
    turns(page, 1)
    site.file("b.txt", "b\nMine\n")
    follow(page, "Changes")
    expect(page.locator(".changed-file", has_text="b.txt").locator(".added")).to_have_text("+b")
    expect(page.locator(".changed-file", has_text="c.log").locator(".added")).to_have_text("+c")
    follow(page, "Chat")
    page.get_by_label("Rewind this turn").click()
    expect(page.locator("dialog .paths")).to_have_text(["Removea.txtRemovec.log", "Removeb.txt"])
    confirm(page, "Rewind")
    assert not (site.workspace / "a.txt").exists()
    assert (site.workspace / "b.txt").read_text() == "b\nMine\n"
    (site.workspace / "b.txt").unlink()
    expect(page.get_by_label("Message", exact=True)).to_have_value("Make two.")
    expect(page.locator(".attachments")).to_have_text("n.txtd.bin")


def test_a_session_in_a_worktree_calls_for_the_user_and_is_merged(site, page):
    page.add_init_script(NOTE_NOTIFICATIONS)
    page.reload()
    question = {"id": "q", "question": "Go on?"}
    site.script(
        call("write", file_path="apart.txt", content="Apart."),
        call("schedule_create", prompt="Look.", every_seconds=3600),
        call("ask_user_question", questions=[question]),
        say("Done."),
    )
    site.file("draft.txt", "Not committed.")
    press(page, "Worktree")
    with site.holding():
        send(page, "Work apart.")
        expect(page.get_by_label("Worktree: dsh/")).to_be_visible()
        page.locator(".toast", has_text=re.compile("not committed: .*draft.txt")).click()
        follow(page, "Settings")
    follow(page, "Waiting for you: 1")
    assert page.evaluate("notified") == ["Work apart.: Needs you"]
    press(page, "Skip")
    turns(page, 1)
    assert not (site.workspace / "apart.txt").exists()

    page.get_by_label("Worktree: dsh/").click()
    page.get_by_role("menuitem", name="Discard").click()
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("deleted permanently.*apart.txt"))
    confirm(page, "Cancel")
    follow(page, "Changes")
    press(page, "Merge into main")
    confirm(page, "Merge")
    assert (site.workspace / "apart.txt").read_text() == "Apart."
    page.get_by_label("Worktree: dsh/").click()
    page.get_by_role("menuitem", name="Discard").click()
    confirm(page, "Remove")
    assert git(site, "branch") == "* main"
    press(page, "Schedules")
    expect(page.locator(".pane")).to_contain_text("No schedules")
    expect(page.get_by_text("Add a schedule")).to_be_hidden()


def test_files_a_terminal_and_schedules_open_beside_the_chat(site, page):
    page.on("dialog", lambda alert: pytest.fail("a previewed file has run"))
    site.script(say("See `src/main.py:3`, not `no/such.py`."))
    send(page, "Where?")
    expect(page.locator(".prose .path")).to_have_text("src/main.py:3")
    page.locator(".prose .path").click()
    expect(page.locator(".file-source .nf")).to_have_text("main")
    expect(page.locator(".marked-line")).to_be_visible()
    press(page, "All files")
    press(page, "docs")
    press(page, "guide.md")
    expect(page.locator(".preview .prose > *")).to_have_text(["Guide", "<script>alert(1)</script>"])
    press(page, "All files")
    page.get_by_label("Search files").fill("logo")
    press(page, "docs/logo.svg")
    expect(page.locator(".preview img")).to_have_js_property("naturalWidth", 8)
    (site.workspace / "way-out").symlink_to(site.home)
    with site.client() as client:
        address = page.url.replace("/session/", "/api/sessions/") + "/file"
        for path in ("../.gitconfig", "way-out/web-token", "a\0b"):
            assert client.get(address, params={"path": path}).status_code == 404

    press(page, "Terminal")
    expect(page.get_by_label("Terminal input")).to_be_focused()
    page.keyboard.type("printf '\\033[31m%s\\033[0m\\n' \"${PWD##*/}\"; sleep 600\n")
    expect(page.locator(".screen [style*='--bad']")).to_have_text("workspace")
    page.keyboard.press("Control+c")
    page.reload()
    expect(page.get_by_label("Terminal input")).to_be_focused()
    page.keyboard.type("seq 99; exit\n")
    expect(page.locator(".terminal")).to_contain_text(re.compile("workspace.*123456.*9899"))
    press(page, "Start a new shell")

    press(page, "Schedules")
    press(page, "Add a schedule")
    page.get_by_label("Prompt").fill("Check the build.")
    page.get_by_label("Repeat").select_option("cron")
    page.get_by_role("textbox", name="Cron line").fill("0 9 * * 1-5")
    confirm(page, "Add")
    expect(page.locator("[data-schedule]")).to_contain_text("0 9 * * 1-5")
    site.script(call("schedule_create", prompt="Wake.", after_seconds=1), say("Ok."), say("Awake."))
    send(page, "Wake up in a second.")
    expect(page.locator(".rows .prose").last).to_have_text("Awake.")
    page.goto(f"{site.url}/settings/schedules")
    page.locator("[data-schedule]").get_by_label("Delete").click()
    confirm(page, "Delete")
    expect(page.locator(".empty")).to_contain_text("No schedules")
