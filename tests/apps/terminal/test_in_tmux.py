"""What only a real terminal shows: job control, and rows that are wrapped anew."""

import re
import shlex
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


def shown_at_rest(tmux, words):
    """Wait for `words` above an idle composer. A capture during a redraw has no composer."""

    def capture():
        text = shown(tmux)
        return words in text and re.search(r"Type a task.*\n─+\n", text) and text

    return wait_until(capture)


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


def test_a_reply_that_is_narrowed_is_there_once_and_costs_no_scrollback(dsh, tmux):
    words = [f"w{number:03}" for number in range(200)]
    # The spaces keep the paragraph unfinished, however late the resize comes.
    dsh.script(say(" ".join(words) + " " * 2900, pieces=40, pace=0.4))
    tmux("resize-window", "-x120", "-y20")
    tmux("send-keys", "echo earlier$((6*7))", "Enter")
    start(tmux, "Go on")
    wait_until(lambda: words[-1] in shown(tmux))
    tmux("resize-window", "-x40")
    wait_until(lambda: f"\n{'─' * 39}\n" in shown(tmux))
    tmux("send-keys", "Escape")
    text = shown_at_rest(tmux, words[0])
    assert text.count("─") == 2 * 39, text
    assert re.findall(r"\bw\d{3}\b", text) == words, text
    assert "earlier42" in text


def test_narrowing_the_window_leaves_no_stale_row_and_takes_none(dsh, tmux):
    long_rows = "for n in 1 2 3; do printf 'row%s %0100d .\\n' $n 0; done"
    dsh.script(
        call("bash", command="echo kept$((6*7))"),
        call("bash", command=f"{long_rows}; until [ -e go ]; do sleep 0.05; done"),
        say("finished"),
    )
    start(tmux, "Go on")
    wait_until(lambda: "row3" in shown(tmux))
    for width in (70, 45):
        tmux("resize-window", "-x", str(width))
        wait_until(lambda width=width: f"\n{'─' * (width - 1)}\n" in shown(tmux))
    dsh.file("go", "")
    text = shown_at_rest(tmux, "finished")
    assert [text.count(word) for word in ("kept42", "row1 0", "row3 0", "─\n")] == [1, 1, 1, 2], (
        text
    )
