"""Follows docs/getting-started.md: saves the blocks that name a file, and runs the commands."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from dsh_plugins.testing import call, say
from support import ROOT

PAGE = (ROOT / "docs/getting-started.md").read_text()
BUG = "    return sorted(numbers)[len(numbers) // 2]"
FIX = """\
    ordered, middle = sorted(numbers), len(numbers) // 2
    return (ordered[middle] + ordered[~middle]) / 2"""


@pytest.mark.slow
def test_getting_started(dsh):
    dsh.script(
        call("read", file_path="stats.py"),
        call("edit", file_path="stats.py", old_string=BUG, new_string=FIX),
        say("median now averages the two middle values."),
        call("count_words", text="to be or not to be"),
        lambda request: say(f"It has {request.tool_results()[0]} words."),
    )
    env = dsh.env | {"PATH": f"{Path(sys.executable).parent}:{dsh.env['PATH']}"}
    options = {"cwd": dsh.workspace, "env": env, "capture_output": True, "text": True}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL):
        if language in ("python", "yaml"):
            name = block.splitlines()[0].removeprefix("# ")
            dsh.file(name.replace("~", str(dsh.user_home)), block)
        for command, expected in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE):
            done = subprocess.run(command, shell=True, stdin=subprocess.DEVNULL, **options)
            assert (done.returncode, done.stderr) == (0, ""), command
            pattern = ".*".join(re.escape(part.strip()) for part in expected.split("..."))
            assert re.search(pattern, done.stdout, re.DOTALL), done.stdout
    assert len(dsh.requests) == 5
