"""What the user saves while a command of the agent runs."""

import threading
import time

import pytest

from dsh_plugins.testing import call, say
from support import wait_until

WAIT = "touch .git/began; until test -e .git/go; do sleep 0.02; done; touch made"


def during_a_command(dsh, save, *earlier_steps):
    def user():
        wait_until((dsh.workspace / ".git/began").exists)
        save()
        dsh.file(".git/go", "")

    (dsh.workspace / ".git").mkdir()
    thread = threading.Thread(target=user)
    thread.start()
    dsh.turn(*earlier_steps or [call("bash", command=WAIT)], say("done"))
    thread.join()


@pytest.mark.parametrize(
    "trace",
    [
        "{workspace}/src/.mine.py.swp",
        "{workspace}/src/.#mine.py",
        "{home}/.local/state/nvim/swap/{flat}%src%mine.py.swp",
        "{home}/.config/Code/User/History/-5f3a/Ab1c.py",
        "{home}/.vscode-server/data/User/History/77/x.py",
    ],
)
def test_a_save_that_an_editor_has_left_a_trace_of_stays(dsh, session, trace):
    flat = str(dsh.workspace).replace("/", "%")
    trace = trace.format(workspace=dsh.workspace, home=dsh.user_home, flat=flat)
    mine = dsh.file("src/mine.py", "old")
    during_a_command(dsh, lambda: [dsh.file(path, "saved") for path in (mine, trace)])
    assert "src/mine.py: " in session("rewind").out.partition("Not taken back")[2]
    assert mine.read_text() == (dsh.workspace / trace).read_text() == "saved"
    assert not (dsh.workspace / "made").exists()


def test_a_file_that_the_user_has_been_saving_all_turn_stays(dsh, session):
    def meanwhile(request):
        time.sleep(0.03)
        dsh.file("mine", "first")
        time.sleep(0.03)
        return call("bash", command=WAIT)

    mine = dsh.file("mine", "old")
    during_a_command(dsh, lambda: mine.write_text("second"), call("bash", command=":"), meanwhile)
    assert session("rewind").code == 0 and mine.read_text() == "second"


def test_a_save_without_a_trace_is_pointed_out_before_and_after(dsh, session):
    mine = dsh.file("mine", "old")
    during_a_command(dsh, lambda: mine.write_text("saved"))
    assert "add --keep PATH.\n  mine\n" in session("rewind", "--dry-run").out
    assert "back from that folder.\n  mine\n" in session("rewind").out
    assert [path.read_text() for path in dsh.logs[-1].parent.glob("rewound-*/mine")] == ["saved"]


def test_a_command_that_only_reads_is_never_the_author(dsh, session):
    def user():
        wait_until(lambda: len(dsh.requests) > 1)
        time.sleep(0.1)
        mine.write_text("saved")

    mine, thread = dsh.file("mine", "old"), threading.Thread(target=user)
    thread.start()
    dsh.turn(call("bash", command="touch made"), call("bash", command="sleep 0.3; ls"), say("ok"))
    thread.join()
    assert session("rewind").code == 0 and mine.read_text() == "saved"
