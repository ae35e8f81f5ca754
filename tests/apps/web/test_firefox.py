"""The main path in Firefox, over WebDriver BiDi. Playwright cannot drive Debian's build."""

import contextlib
import json
import re
import socket
import subprocess

import pytest
import wsproto

from dsh_plugins.testing import call, say
from support import git, need, wait_until
from web_support import escalated

pytestmark = pytest.mark.slow
ENTER = "\ue007"


class Firefox:
    def __init__(self, port):
        self._socket = socket.create_connection(("127.0.0.1", port), 60)
        self._wire = wsproto.WSConnection(wsproto.ConnectionType.CLIENT)
        self._socket.sendall(
            self._wire.send(wsproto.events.Request(f"127.0.0.1:{port}", "/session"))
        )
        self._receive()
        self.errors = []
        self.command("session.new", capabilities={})
        self.command("session.subscribe", events=["log.entryAdded"])
        self.tab = self.command("browsingContext.create", type="tab")["context"]

    def close(self):
        self._socket.close()

    def _receive(self):
        text = ""
        while True:
            for event in self._wire.events():
                text += getattr(event, "data", "")
                if getattr(event, "message_finished", True):
                    return json.loads(text or "{}")
            self._wire.receive_data(self._socket.recv(1 << 20) or None)

    def command(self, method, **params):
        message = json.dumps({"id": 1, "method": method, "params": params})
        self._socket.sendall(self._wire.send(wsproto.events.TextMessage(message)))
        while (answer := self._receive())["type"] == "event":
            if answer["params"]["level"] == "error":
                self.errors.append(answer["params"]["text"])
        assert answer["type"] == "success", answer
        return answer["result"]

    def find(self, selector, text=""):
        """Wait for an element that holds a text."""
        script = f"[...document.querySelectorAll({json.dumps(selector)})]"
        script += f".find(e => e.checkVisibility() && e.textContent.includes({json.dumps(text)}))"
        asked = {"expression": script, "target": {"context": self.tab}, "awaitPromise": False}

        def look():
            return self.command("script.evaluate", **asked)["result"].get("sharedId")

        wait_until(look)
        return look()

    def click(self, selector, text=""):
        origin = {"type": "element", "element": {"sharedId": self.find(selector, text)}}
        steps = [{"type": "pointerMove", "x": 0, "y": 0, "origin": origin}]
        self._act("pointer", steps + [{"type": f"pointer{w}", "button": 0} for w in ("Down", "Up")])

    def type(self, text):
        self._act(
            "key", [{"type": f"key{w}", "value": key} for key in text for w in ("Down", "Up")]
        )

    def _act(self, kind, steps):
        source = {"type": kind, "id": kind, "actions": steps}
        self.command("input.performActions", context=self.tab, actions=[source])


@pytest.fixture
def firefox(site):
    # With no name lookups, its own services stay silent.
    prefs = site.file(
        site.user_home / "firefox/user.js", 'user_pref("network.dns.disabled", true);'
    )
    flags = ["--headless", "--no-remote", "--remote-debugging-port=0", "--profile", prefs.parent]
    log = site.user_home / "firefox.log"
    with log.open("w") as output:
        process = subprocess.Popen([need("firefox-esr"), *flags], env=site.env, stderr=output)
    try:
        wait_until(lambda: "ws://" in log.read_text(), 90)
        port = int(re.search(r"ws://[^:]+:(\d+)", log.read_text())[1])
        with contextlib.closing(Firefox(port)) as browser:
            yield browser
            assert browser.errors == []
    finally:
        process.terminate()
        process.wait()


def test_a_task_is_approved_looked_at_in_every_view_and_committed(site, firefox):
    site.file(site.user_home / ".gitconfig", "[user]\nname = A\nemail = a@example.com\n")
    git(site.workspace, "init", "-q")
    site.script(
        call("write", file_path="src/a.py", content="def answer(): ...\n"),
        escalated("true"),
        say("See `src/a.py:1`."),
        say("Noted."),
    )
    firefox.command("browsingContext.navigate", context=firefox.tab, url=site.link, wait="complete")
    firefox.click(".composer textarea")
    firefox.type(f"Write it.{ENTER}")
    firefox.click(".prompt button", "Allow once")
    firefox.click(".prose .path")
    firefox.find(".file-source .nf", "answer")
    firefox.click("[aria-label=Terminal]")
    firefox.find(".screen div")
    firefox.type(f"echo $((6 * 7))x{ENTER}")
    firefox.find(".screen", "42x")
    firefox.click(".tabs a", "Trajectory")
    firefox.find(".line", "src/a.py")
    firefox.click(".tabs a", "Changes")
    firefox.click(".changed-file .added .icon-button")
    firefox.type("Why?")
    firefox.click(".review-bar button", "Send 1 comment")
    firefox.find(".rows .prose", "Noted.")
    assert b"Why?" in site.requests[-1].body
    firefox.click(".tabs a", "Changes")
    firefox.click(".review-bar button", "Commit")
    firefox.click("dialog .primary", "Commit")
    firefox.find(".review-bar", "Nothing left to commit")
    assert git(site.workspace, "show", "--format=%s", "--name-only") == "Write it.\n\nsrc/a.py\n"
