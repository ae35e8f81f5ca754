"""What programs read from dsh, compared with stored copies: the log, `--json`, the SDK and ACP.

After a deliberate change, run these with `DSH_UPDATE_PINS=1` and review the difference.
"""

import itertools
import json
import os
import re
from pathlib import Path

import pytest

from dsh_plugins.testing import Reply, call, fail, say

PINS = Path(__file__).parent / "pins"
TASK = "Greet the world."
# These follow from the clock, or from the wording of the prompt and of the tools.
VARYING = {
    *("time", "createdAt", "durationMs", "delayMs", "request", "cost", "amount", "used"),
    *("sections", "tools", "availableCommands", "configOptions", "availableModes", "version"),
}


@pytest.fixture
def scene(dsh):
    dsh.file("greeting.txt", "Hello\n")
    hook = {"matcher": "Edit", "hooks": [{"type": "command", "command": "true"}]}
    dsh.file(dsh.home / "hooks.json", json.dumps({"hooks": {"PreToolUse": [hook]}}))
    replies = [
        Reply("I will look.", [("read", {"file_path": "greeting.txt"})], reasoning="First read."),
        call("edit", file_path="greeting.txt", old_string="Hello", new_string="Hello, world"),
        call("bash", command="cat greeting.txt; exit 3"),
        call("todo_write", todos=[{"content": "Greet", "status": "completed"}]),
        call("subagent", prompt="Check it.", description="Check"),
        say("It is right."),
        say("Done."),
    ]
    for reply in replies:
        reply.usage = (100, 10, 40)
    dsh.script(fail(429, "slow down", retry_after="0"), *replies)
    return dsh


def assert_pinned(dsh, name, records):
    """Keys keep their order, random ids become numbers, and the model's facts are left out."""
    lines = (json.dumps(steady(record)) + "\n" for record in records)
    text = "".join(line for line in lines if '"source": "fact:' not in line)
    numbers, ids = itertools.count(1), {}
    text = re.sub(
        r"\b(\d{8}-\d{6}-[0-9a-f]{8}|call_\d+|[0-9a-f]{12,16})\b",
        lambda id: ids.get(id[0]) or ids.setdefault(id[0], f"ID{next(numbers)}"),
        text.replace(str(dsh.user_home), "HOME"),
    )
    if os.environ.get("DSH_UPDATE_PINS"):
        (PINS / name).write_text(text)
    assert text.splitlines() == (PINS / name).read_text().splitlines()


def steady(value):
    if isinstance(value, list):
        return [steady(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: "..." if key in VARYING else steady(item) for key, item in value.items()}


class Client:
    """Sends JSON-RPC requests one at a time, and keeps all that comes back."""

    def __init__(self, process):
        self.process, self.received, self.ids = process, [], itertools.count(1)

    def request(self, method, **params):
        id = next(self.ids)
        line = json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        print(line, file=self.process.stdin, flush=True)
        for line in self.process.stdout:
            self.received.append(message := json.loads(line))
            if message.get("id") == id and "method" not in message:
                return message["result"]
        raise AssertionError(self.process.stderr.read())


def is_chunk(event):
    """How a reply is cut into chunks depends on the network, and so does each later `seq`."""
    return event.get("type") == "assistant/chunk"


def is_live_output(message):
    """Whether a command's output is also sent while it runs depends on how long it takes."""
    update = message.get("params", {}).get("update", {})
    return update.get("status") == "in_progress" and "content" in update


def without_seq(event):
    return event | {"seq": "..."} if "seq" in event else event


def test_the_session_log(scene):
    assert scene.run("headless", "--verify", "true", TASK).returncode == 0
    records = map(json.loads, scene.logs[-1].read_text().splitlines())
    assert_pinned(scene, "log.jsonl", [without_seq(r) for r in records if not is_chunk(r)])


def test_headless_json(scene):
    done = scene.run("headless", "--json", "--verify", "true", TASK)
    assert_pinned(scene, "headless.jsonl", map(json.loads, done.stdout.splitlines()))


def test_the_sdk_wire(scene):
    with scene.start("sdk") as process:
        client = Client(process)
        client.request("initialize", cwd=str(scene.workspace))
        id = client.request("session/new")["sessionId"]
        client.request("session/run", sessionId=id, contentBlocks=[{"type": "text", "text": TASK}])
    messages = []
    for message in client.received:
        if event := message.get("params", {}).get("event"):
            message["params"]["event"] = without_seq(event)
        # The session's last status and the answer to the run may come in either order.
        if not is_chunk(event or {}) and message.get("params", {}).get("status") != "idle":
            messages.append(message)
    assert_pinned(scene, "sdk.jsonl", messages)


def test_acp_live_and_loaded_again(scene):
    place = {"cwd": str(scene.workspace), "mcpServers": []}
    with scene.start("acp") as process:
        live = Client(process)
        live.request("initialize", protocolVersion=1)
        id = live.request("session/new", **place)["sessionId"]
        live.request("session/prompt", sessionId=id, prompt=[{"type": "text", "text": TASK}])
        process.communicate()
    with scene.start("acp") as process:
        loaded = Client(process)
        loaded.request("initialize", protocolVersion=1)
        loaded.request("session/load", sessionId=id, **place)
    received = itertools.filterfalse(is_live_output, [*live.received, *loaded.received])
    assert_pinned(scene, "acp.jsonl", received)
