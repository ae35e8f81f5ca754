"""The demo's project, and the provider `demo`, whose scripted replies repair it."""

import shlex
import sys
from collections.abc import Callable
from pathlib import Path

from dsh_hookspecs.messages import Block, CallBlock, Message, TextBlock
from dsh_hookspecs.models import Adapter, Delta, Model, OnDeltas, Provider, Reply, Request, Route
from dsh_plugins.kit import hookimpl, json, plugin

MODEL = "demo/scripted"
TASK = "A test fails. Find the cause and fix it."

_PROJECT = {
    "stats.py": """\
def median(numbers):
    ordered = sorted(numbers)
    middle = len(ordered) // 2
    return ordered[middle]
""",
    "test_stats.py": """\
import unittest

from stats import median


class Median(unittest.TestCase):
    def test_odd_count(self):
        self.assertEqual(median([3, 1, 2]), 2)

    def test_even_count(self):
        self.assertEqual(median([4, 1, 3, 2]), 2.5)
""",
}
_TEST = {"command": f"{shlex.quote(sys.executable)} -B -m unittest"}
_FIX = {
    "file_path": "stats.py",
    "old_string": "return ordered[middle]",
    "new_string": "return (ordered[middle] + ordered[~middle]) / 2",
}
_STEPS = [
    ("First I run the tests.", "bash", _TEST),
    ("The even count fails, so I look at median.", "read", {"file_path": "stats.py"}),
    ("With an even count it must average the two middle values.", "edit", _FIX),
    ("Now the tests again.", "bash", _TEST),
]


def make_project(folder: Path) -> None:
    for name, content in _PROJECT.items():
        (folder / name).write_text(content)


@plugin
class ScriptedProvider:
    api = "demo"

    @hookimpl
    def llm_register(self, register: Callable[[Provider | Adapter], None]) -> None:
        register(Provider("demo", self.api, models=[Model("scripted")]))
        register(self)

    async def stream(
        self, request: Request, route: Route, key: str | None, on_deltas: OnDeltas
    ) -> Reply:
        results = [message.text for message in request.history if message.role == "tool"]
        calls: list[Block] = []
        if len(results) < len(_STEPS):
            text, name, arguments = _STEPS[len(results)]
            calls.append(CallBlock("", name, json.dumps(arguments).decode()))
        elif results[-1].endswith("OK"):
            text = "median now averages the two middle values, and both tests pass."
        else:
            text = f"The tests did not pass:\n{results[-1]}"
        text = f"(scripted) {text}"
        on_deltas([Delta("text", text)])
        return Reply(Message("assistant", (TextBlock(text), *calls), MODEL))
