"""A running `dsh web` with a scripted model, for the tests and the benchmark."""

import contextlib
import json
import re
import signal
import socket

import httpx
import wsproto
from playwright.sync_api import expect, sync_playwright

from dsh_plugins.testing import call
from dsh_plugins.testing.harness import Harness
from support import need

# Holds each reply back, with all of it streamed, for as long as a file exists.
HOLD = """\
import trio

def apply(ctx):
    async def hold(call_next):
        await call_next()
        while (ctx.launch.home / "hold").exists():
            await trio.sleep(0.02)

    ctx.on("llm/stream", hold)
"""


class Site(Harness):
    def __init__(self, folder):
        super().__init__(folder)
        self.file(self.user_home / "hold.py", HOLD)
        self.patch("- insert: [{id: hold, name: ./hold.py}]")
        self.port = 0

    @contextlib.contextmanager
    def serve(self, *flags):
        """After a first start, on the same port."""
        with self.start("web", "--no-open", f"--port={self.port}", *flags) as process:
            self.process, line = process, process.stdout.readline()
            found = re.search(r"(http://127.0.0.1:(\d+))/\?token=(\S+)", line)
            assert found, process.stderr.read()
            self.link, self.url, self.port, self.token = found.group(0, 1, 2, 3)
            yield self

    def forget_script(self):
        self._script.clear()

    def stop(self):
        """Returns what it wrote on stderr."""
        self.process.send_signal(signal.SIGINT)
        return self.process.communicate()[1]

    @contextlib.contextmanager
    def holding(self):
        flag = self.file(self.home / "hold", "")
        try:
            yield
        finally:
            flag.unlink()

    @contextlib.contextmanager
    def client(self):
        """One that has opened the link, as a browser would."""
        with httpx.Client(base_url=self.url, trust_env=False, timeout=60) as client:
            client.headers["x-dsh-key"] = client.get(self.link).headers["location"].split("=")[1]
            yield client


class Stream:
    """The socket of a page, without a browser."""

    def __init__(self, client, session=""):
        self.topics, self._text = {}, ""
        self._socket = socket.create_connection((client.base_url.host, client.base_url.port), 60)
        self._wire = wsproto.WSConnection(wsproto.ConnectionType.CLIENT)
        cookie = "; ".join(f"{name}={value}" for name, value in client.cookies.items())
        headers = [("cookie", cookie), ("x-dsh-key", client.headers["x-dsh-key"])]
        self._send(wsproto.events.Request("127.0.0.1", "/api/stream", extra_headers=headers))
        while self._wire.state is not wsproto.connection.ConnectionState.OPEN:
            self._receive()
        self._send(wsproto.events.TextMessage(session))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.close()

    def wait(self, topic, condition=lambda value: True):
        while topic not in self.topics or not condition(self.topics[topic]):
            self._receive()
            assert not self.topics.get("failures"), self.topics["failures"]
        return self.topics[topic]

    def _send(self, event):
        self._socket.sendall(self._wire.send(event))

    def _receive(self):
        self._wire.receive_data(self._socket.recv(1 << 20) or None)
        for event in self._wire.events():
            if isinstance(event, wsproto.events.TextMessage):
                self._text += event.data
                if event.message_finished:
                    self.topics |= json.loads(self._text)["topics"]
                    self._text = ""


@contextlib.contextmanager
def chromium():
    program = need("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextlib.contextmanager
def open_page(browser, site, **options):
    """Fails if a script does, or if the page asks anything of another host."""
    expect.set_options(timeout=30_000)
    faults = []

    def check_request(request):
        if not request.url.startswith((site.url, "data:")):
            faults.append(request.url)

    with browser.new_context(reduced_motion="reduce", **options) as context:
        context.on("weberror", lambda error: faults.append(str(error.error)))
        context.on(
            "console", lambda line: "Security Policy" in line.text and faults.append(line.text)
        )
        context.on("request", check_request)
        page = context.new_page()
        page.goto(site.link)
        page.wait_for_selector(".frame")  # by then the page has stored its key
        yield page
    assert faults == []


def message_box(page):
    return page.get_by_label("Message", exact=True)


def send(page, text, key="Enter"):
    box = message_box(page)
    box.fill(text)
    box.press(key)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def turns(page, count):
    expect(page.locator(".turn-end")).to_have_count(count)


def confirm(page, name):
    page.get_by_role("dialog").get_by_role("button", name=name, exact=True).click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def choose(row, menu, action):
    row.hover()
    row.get_by_label(menu).click()
    row.page.get_by_role("menuitem", name=action, exact=True).click()


def attach(page, name, content):
    page.locator("[type=file]").set_input_files({"name": name, "mimeType": "", "buffer": content})
    expect(page.locator(".attachments")).to_contain_text(name)


def escalated(command):
    """Script a call that needs the user's approval."""
    return call(
        "bash", command=command, sandbox_permissions="danger-full-access", justification="Outside."
    )
