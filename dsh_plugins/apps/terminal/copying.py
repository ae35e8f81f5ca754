"""Puts text on the user's clipboard."""

import shutil
import subprocess
from collections.abc import Mapping

import trio

from dsh_core.wording import counted
from dsh_hookspecs.terminal import Terminal

_SECONDS_TO_COPY = 3
# Each program with the variable that shows that its clipboard can be reached, if it needs one.
_COPIERS = [
    ("", ["pbcopy"]),
    ("WAYLAND_DISPLAY", ["wl-copy"]),
    ("DISPLAY", ["xclip", "-selection", "clipboard"]),
    ("DISPLAY", ["xsel", "--clipboard", "--input"]),
    ("TMUX", ["tmux", "load-buffer", "-w", "-"]),
]


async def copy(terminal: Terminal, env: Mapping[str, str], text: str) -> str:
    """Copy a text, and return a sentence that tells the user how sure that is."""
    terminal.signal("clipboard", text)  # this also works over SSH
    size, data = counted(len(text), "character"), text.encode(errors="replace")
    for variable, argv in _COPIERS:
        if (not variable or env.get(variable)) and shutil.which(argv[0]):
            with trio.move_on_after(_SECONDS_TO_COPY):
                quiet = subprocess.DEVNULL
                done = await trio.run_process(
                    argv, stdin=data, stdout=quiet, stderr=quiet, check=False
                )
                if done.returncode == 0:
                    return f"Copied {size}."
    return f"Asked your terminal to copy {size}."
