"""What tests of several layers share."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "tests/samples"


def unavailable(what):
    """Skips on a developer's machine and fails in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not available")


def need(program):
    return shutil.which(program) or unavailable(program)


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return value


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    command = [need("git"), *identity, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def picture(folder):
    """The mode and content of all that is in a folder, but for its repository."""

    def state(path):
        content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        return path.lstat().st_mode, content

    paths = {str(path.relative_to(folder)): path for path in folder.rglob("*")}
    return {name: state(path) for name, path in paths.items() if name.split("/")[0] != ".git"}
