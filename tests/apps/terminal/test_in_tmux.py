"""What only a real terminal shows: job control, resizing, and the user's own scrollback."""

import os
import random
import re
import shlex
import signal
import subprocess
import sys
import tempfile

import pytest

from dsh_plugins.testing import call, say
from support import need, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def tmux(dsh):
    """Return a function that runs a command of tmux, whose only window has a shell."""
    with tempfile.TemporaryDirectory() as folder:  # the path of a socket must be short

        def run(*words):
            argv = [need("tmux"), "-u", "-S", f"{folder}/socket", "-f", "/dev/null", *words]
            env = dsh.env | {"LANG": "C.UTF-8"}
            return subprocess.run(argv, env=env, capture_output=True, text=True, check=True).stdout

        run("new-session", "-d", "-x120", "-y40", "-c", dsh.workspace, "bash --norc")
        yield run
        run("kill-server")


def shown(tmux):
    return tmux("capture-pane", "-p", "-J", "-S", "-")


def start(tmux, task):
    tmux("send-keys", shlex.join([sys.executable, "-m", "dsh_core", task]), "Enter")


def test_enter_sends_after_ctrl_z_and_fg(dsh, tmux):
    dsh.script(say("first reply"), say("second reply"))
    start(tmux, "Go on")
    wait_until(lambda: "first reply" in shown(tmux))
    tmux("send-keys", "C-z")
    wait_until(lambda: "Stopped" in shown(tmux))
    assert "% context" not in shown(tmux)
    tmux("send-keys", "fg", "Enter")
    wait_until(lambda: "% context" in shown(tmux))
    tmux("send-keys", "again", "Enter")
    wait_until(lambda: "second reply" in shown(tmux))


def test_a_stop_from_outside_gives_the_terminal_back_and_kill_ends_a_stopped_dsh(dsh, tmux):
    dsh.script(say("first reply"), say("second reply"))
    tmux("send-keys", "set -b", "Enter")  # the shell then reports a job's end at once
    start(tmux, "Go on")
    wait_until(lambda: "first reply" in shown(tmux))
    shell = tmux("display", "-p", "#{pane_pid}").strip()
    in_front = subprocess.check_output([need("ps"), "-o", "tpgid=", "-p", shell])
    os.kill(int(in_front), signal.SIGTSTP)
    wait_until(lambda: "Stopped" in shown(tmux))
    assert tmux("display", "-p", "#{alternate_on} #{mouse_any_flag} #{wrap_flag}") == "0 0 1\n"
    tmux("send-keys", "bg; fg", "Enter")
    wait_until(lambda: "% context" in shown(tmux))
    tmux("send-keys", "again", "Enter")
    wait_until(lambda: "second reply" in shown(tmux))
    tmux("send-keys", "C-z")
    wait_until(lambda: shown(tmux).count("Stopped") == 2)
    tmux("send-keys", "kill %1", "Enter")
    wait_until(lambda: "Exit 143" in shown(tmux))
    assert tmux("display", "-p", "#{alternate_on} #{mouse_any_flag} #{wrap_flag}") == "0 0 1\n"


def test_ctrl_c_ends_only_the_editor_and_a_kill_leaves_the_terminal_usable(dsh, tmux):
    editor = dsh.file("editor", "#!/bin/sh\necho $PPID > pid; echo editing; exec sleep 600")
    editor.chmod(0o755)
    dsh.script(say("first reply"), say("second reply"))
    tmux("send-keys", f"export EDITOR={editor}", "Enter")
    start(tmux, "Go on")
    wait_until(lambda: "first reply" in shown(tmux))
    tmux("send-keys", "my draft", "C-g")
    wait_until(lambda: "editing" in shown(tmux))
    tmux("send-keys", "C-c")
    wait_until(lambda: "> my draft" in shown(tmux))
    tmux("send-keys", "Enter")
    wait_until(lambda: "second reply" in shown(tmux))
    os.kill(int((dsh.workspace / "pid").read_text()), signal.SIGKILL)
    wait_until(lambda: "dsh was killed" in shown(tmux))
    assert tmux("display", "-p", "#{alternate_on} #{mouse_any_flag} #{wrap_flag}") == "0 0 1\n"


def resize_wildly(tmux, last_width):
    """Resize in steep steps and without a pause, so that some fall into a redraw."""
    sizes = random.Random(last_width)
    for _ in range(15):
        tmux("resize-window", f"-x{sizes.randint(8, 200)}", f"-y{sizes.randint(3, 50)}")
    tmux("resize-window", f"-x{last_width}", "-y50")


def whole_frame(tmux, width, words):
    """Wait for a frame of this width that shows `words`, and return it with the scrollback."""
    rule = "─" * (width - 1)
    frame = re.compile(rf"{words}.*\n{rule}\n>[^\n]*\n{rule}\n.*% context", re.DOTALL)
    return wait_until(lambda: frame.search(text := shown(tmux)) and text)


def test_no_resize_leaves_a_stale_row_or_costs_the_users_scrollback(dsh, tmux):
    words = [f"w{number:03}" for number in range(120)]
    choices = [{"label": f"Choice {number} {'long ' * 14}"} for number in range(8)]
    question = {"id": "q", "question": "Which?", "options": choices}
    # The spaces keep the paragraph unfinished, however late the resize comes.
    dsh.script(
        say(" ".join(words) + " " * 2900, pieces=40, pace=0.4),
        call("ask_user_question", questions=[question]),
    )
    tmux("send-keys", "seq -f earlier%g 60", "Enter")
    start(tmux, "Go on")
    wait_until(lambda: words[0] in shown(tmux))
    resize_wildly(tmux, 30)
    text = whole_frame(tmux, 30, words[-1])
    assert re.findall(r"\bw\d{3}\b", text) == words and text.count("─") == 2 * 29, text
    tmux("send-keys", "Escape")
    wait_until(lambda: "Type a task" in shown(tmux))
    tmux("send-keys", "Ask me", "Enter")
    wait_until(lambda: "Choice 7" in shown(tmux))
    resize_wildly(tmux, 80)
    text = whole_frame(tmux, 80, "Esc cancels")
    assert re.findall(r"Choice (\d)", text) == list("01234567") and text.count("─") == 2 * 79, text
    assert f"\n{' '.join(words[:16])}\n" in text  # old text is wrapped anew
    tmux("send-keys", "Escape")
    wait_until(lambda: "Type a task" in shown(tmux))
    tmux("send-keys", "C-d")
    text = wait_until(lambda: "To resume" in (text := shown(tmux)) and text)
    assert re.findall(r"earlier(\d+)", text) == [str(number) for number in range(1, 61)], text
    assert re.findall(r"\bw\d{3}\b", text) == words and "─" not in text, text
