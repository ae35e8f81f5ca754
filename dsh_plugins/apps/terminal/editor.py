"""Runs the user's editor on a text."""

import contextlib
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

_USUAL_EDITORS = ("editor", "nano", "vi", "emacs")


def edit(text: str) -> tuple[str, str]:
    """Return what the editor has saved, however it ends, and a remark if something went wrong."""
    with tempfile.TemporaryDirectory(prefix="dsh-") as folder:
        path = Path(folder, "message.md")
        path.write_bytes(written := text.encode(errors="replace"))
        code, saved = _run_editor(path), written
        with contextlib.suppress(FileNotFoundError):
            saved = path.read_bytes()
    if saved != written:
        text = saved.decode("utf-8-sig", "replace").replace("\r\n", "\n").removesuffix("\n")
    if code is None:
        return text, "No editor could be started. Set $EDITOR."
    if code:
        return text, f"The editor ended with the code {code}."
    advice = "Nothing was changed. An editor with its own window may need --wait."
    return text, advice if saved == written else ""


def _run_editor(path: Path) -> int | None:
    for editor in filter(None, [*map(os.environ.get, ("VISUAL", "EDITOR")), *_USUAL_EDITORS]):
        with contextlib.suppress(OSError, ValueError):  # it is missing, or a quote is not closed
            return subprocess.call([*shlex.split(editor), path])
    return None
