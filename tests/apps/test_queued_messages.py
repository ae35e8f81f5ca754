"""In every app, a queued message outlasts an interrupt and SIGKILL, and work is seen as it runs."""

import json

import pytest

from dsh_plugins.testing import call, open_terminal, say

pytestmark = pytest.mark.slow
WORK = call("bash", command='echo "so far $((20 + 22)) "; sleep 600')
CUT_OFF = "This turn was cut off"


def typed(dsh):
    """Return the test's own words among the user's messages in the last request."""
    messages = [m["content"] for m in dsh.requests[-1].json["messages"] if m["role"] == "user"]
    return [text for text in messages if text in ("first", "second", "third", "steer")]


class Wire:
    """A client of `dsh sdk` or `dsh acp` that can have several requests under way."""

    def __init__(self, process, app):
        self.process, self.app, self.lines, self.results = process, app, [], {}

    def send(self, id, method, **params):
        print(json.dumps({"id": id, "method": method, "params": params}), file=self.process.stdin)
        self.process.stdin.flush()

    def until(self, condition):
        while not condition():
            self.lines.append(self.process.stdout.readline())
            if "id" in (message := json.loads(self.lines[-1])):
                self.results[message["id"]] = message["result"]

    def shows(self, text):
        self.until(lambda: any(text in line for line in self.lines))

    def result(self, id):
        self.until(lambda: id in self.results)
        return self.results[id]

    def prompt(self, session, text):
        method, key = ("run", "contentBlocks") if self.app == "sdk" else ("prompt", "prompt")
        blocks = {key: [{"type": "text", "text": text}]}
        self.send(text, f"session/{method}", sessionId=session, **blocks)

    def queue_behind_a_command(self, dsh):
        dsh.script(WORK)
        self.send("new", "session/new", cwd=str(dsh.workspace))
        session = self.result("new")["sessionId"]
        self.prompt(session, "first")
        self.shows("tool/call" if self.app == "sdk" else "so far 42")
        self.prompt(session, "second")
        self.send("sync", "session/list")
        self.result("sync")
        return session


def kill_with_a_queued_message(dsh, app):
    with dsh.start(app) as process:
        return Wire(process, app).queue_behind_a_command(dsh)  # the block ends with SIGKILL


@pytest.mark.parametrize("app", ["sdk", "acp"])
def test_a_cancel_keeps_the_prompt_that_waits(dsh, app):
    with dsh.start(app) as process:
        wire = Wire(process, app)
        session = wire.queue_behind_a_command(dsh)
        wire.send("cancel", "session/cancel", sessionId=session)
        assert "cancelled" in str(wire.result("first")) and "cancelled" in str(
            wire.result("second")
        )
        assert app == "sdk" or "is kept" in "".join(wire.lines)
        dsh.script(say("two"), say("three"))
        wire.prompt(session, "third")
        wire.result("third")
    assert typed(dsh) == ["first", "second", "third"]


@pytest.mark.parametrize("app", ["sdk", "acp"])
def test_a_killed_server_keeps_the_prompt_that_waits(dsh, app):
    session = kill_with_a_queued_message(dsh, app)
    dsh.script(say("two"), say("three"))
    with dsh.start(app) as process:
        wire, method = Wire(process, app), "session/resume" if app == "sdk" else "session/load"
        wire.send("open", method, sessionId=session, cwd=str(dsh.workspace))
        wire.result("open")
        if app == "acp":
            wire.shows(CUT_OFF)
            wire.shows("is kept")
        wire.prompt(session, "third")
        wire.result("third")
    assert typed(dsh) == ["first", "second", "third"]


def test_a_steer_does_not_start_the_run_that_waits(dsh):
    dsh.script(call("bash", command="until [ -e go ]; do sleep 0.05; done"), say("one"), say("two"))
    with dsh.start("sdk") as process:
        wire = Wire(process, "sdk")
        wire.send("new", "session/new", sessionId="talk")
        wire.result("new")
        wire.prompt("talk", "first")
        wire.shows("tool/call")
        wire.prompt("talk", "second")
        blocks = [{"type": "text", "text": "steer"}]
        wire.send("steer", "session/steer", sessionId="talk", contentBlocks=blocks)
        wire.result("steer")
        dsh.file("go", "")
        assert [wire.result(id)["text"] for id in ("first", "second")] == ["one", "two"]
    assert typed(dsh) == ["first", "steer", "second"]


def test_headless_says_that_queued_messages_go_first(dsh):
    kill_with_a_queued_message(dsh, "sdk")
    dsh.script(say("two"), say("three"))
    done = dsh.run("headless", "--continue", "third")
    assert done.stdout == "three\n" and "goes before the task: second" in done.stderr
    assert typed(dsh) == ["first", "second", "third"]


def test_headless_progress_shows_what_a_subagent_does(dsh):
    delegate = call("subagent", prompt="Look.", description="Look")
    dsh.script(delegate, call("bash", command="echo inner"), say("Seen"), say("Done"))
    assert "|   > bash echo inner" in dsh.run("headless", "--progress", "first").stderr


@pytest.mark.parametrize("interrupt", [False, True])
def test_the_terminal_gives_a_queued_message_back_after_sigkill(dsh, interrupt):
    dsh.script(WORK)
    with open_terminal(dsh, "terminal", "first") as terminal:
        terminal.shows("so far 42")
        terminal.type("second\t")
        terminal.shows("queued: second")
        if interrupt:
            terminal.type("\x1b")
            terminal.shows("> second")
            terminal.shows("Interrupted.")
    dsh.script(say("all done"))
    with open_terminal(dsh, "--continue") as terminal:
        terminal.shows("Interrupted." if interrupt else CUT_OFF)
        terminal.shows("> second")
        terminal.type("\r")
        terminal.shows("all done")
        terminal.rests()
    assert typed(dsh) == ["first", "second"]


def test_the_terminal_shows_what_a_subagent_does(dsh):
    dsh.script(call("subagent", prompt="Look.", description="Scout"), WORK)
    with open_terminal(dsh, "terminal", "first") as terminal:
        terminal.shows("Scout: bash echo")
