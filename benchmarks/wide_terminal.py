"""The terminal app's features, on a usual input and on ten times that."""

import contextlib
import os
import select
import tempfile
import termios
import threading
import time
from pathlib import Path

from dsh_plugins.testing import Harness, Reply, call, say
from dsh_plugins.testing.model_server import ScriptedModel
from growth import compare

PARAGRAPH = "Some **bold** words and `code` in a sentence of a long reply.\n\n"
CONTROL_O, CONTROL_R, ESCAPE = "\x0f", "\x12", "\x1b"


class Window:
    def __init__(self, fd):
        self.fd = fd

    def until(self, wanted, keys=""):
        """Type keys, and return the seconds until a text is drawn.

        Only cells that change are drawn, so the text should be a word that is unlike the others.
        """
        began, seen = time.perf_counter(), b""
        threading.Thread(target=os.write, args=(self.fd, keys.encode()), daemon=True).start()
        while wanted.encode() not in seen:
            assert time.perf_counter() < began + 120, f"{wanted} was not drawn"
            if select.select([self.fd], [], [], 1)[0]:
                seen = seen[-100:] + os.read(self.fd, 65536)
        return time.perf_counter() - began


@contextlib.contextmanager
def terminal(dsh, *arguments):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(ours, (40, 100))
    dsh.env["TERM"] = "xterm-256color"
    with dsh.start(*arguments, stdin=theirs, stdout=theirs, stderr=theirs):
        yield Window(ours)
    os.close(ours)
    os.close(theirs)


def typed(dsh, keys, wanted="THE-END", *arguments):
    with terminal(dsh, *arguments) as window:
        window.until("% context")
        return window.until(wanted, keys)


@contextlib.contextmanager
def reading_model(dsh, steps):
    """Read a file in each step. The harness's own model would check each request's history."""
    files = [dsh.file(f"{number}.txt", "text\n" * 20) for number in range(steps)]
    replies = [Reply(PARAGRAPH, [("read", {"file_path": file.name})]) for file in files]
    with ScriptedModel([*replies, say("THE-END")], keep_bodies=False) as model:
        dsh.env["DEEPSEEK_BASE_URL"] = model.url
        yield


def long_turn(dsh, steps):
    with reading_model(dsh, steps):
        return typed(dsh, "Go.\r")


def long_reply(dsh, paragraphs):
    dsh.script(say(PARAGRAPH * paragraphs + "THE-END", pieces=12 * paragraphs))
    return typed(dsh, "Go.\r")


def big_paste(dsh, kilobytes):
    dsh.script(say("THE-END"))
    return typed(dsh, f"\x1b[200~{'some words' * 100 * kilobytes}\x1b[201~\r")


def file_completion(dsh, files):
    for number in range(files):
        dsh.file(f"src/{number // 100}/{number}.py", "")
    dsh.file("src/NEEDLE.py", "")
    return typed(dsh, "@nee", "NEEDLE")


def history_search(dsh, messages):
    entries = "".join(f"\n# a time\n+message {number}\n" for number in range(messages))
    dsh.file(dsh.home / "terminal-history", f"\n# a time\n+NEEDLE\n{entries}")
    with terminal(dsh) as window:
        window.until("% context")
        return window.until("Which", CONTROL_R) + window.until("NEEDLE", "needle")


def changed_files(dsh, files):
    dsh.script(call("bash", command=f"for n in $(seq {files}); do echo NEW >$n; done"), say("ok"))
    with terminal(dsh, "Go on") as window:
        window.until("/diff")
        return window.until("+NEW", "/diff\r")


def long_session(dsh, steps):
    """Time what a user does in a resumed session, all in one run of the program."""
    with reading_model(dsh, steps):
        assert dsh.run("headless", "NEEDLE").returncode == 0
    with terminal(dsh, "--continue") as window:
        times = {"`--continue`": window.until("THE-END")}
        termios.tcsetwinsize(window.fd, (40, 60))
        times["a resize"] = window.until("THE-END")
        times["the pager"] = window.until("closes", CONTROL_O)
        times["a search in the pager"] = window.until("NEEDLE", "/needle\r")
        window.until("% context", "q")
        times["`/context`"] = window.until("█", "/context\r")
        times["`/rewind`'s preview"] = window.until("│", "/rewind\r")
        window.until("·", ESCAPE)
        time.sleep(0.3)  # or Esc and the next key would be read as one
        window.until("/new", "/new\r")
        times["`/resume`'s preview"] = window.until("│", "/resume\r")
    return times


def in_new_home(measure):
    def run(size):
        with tempfile.TemporaryDirectory() as folder, Harness(Path(folder)) as dsh:
            return measure(dsh, size)

    return run


def main():
    for what, unit, usual, measure in [
        ("a turn", "steps", 30, long_turn),
        ("a reply", "paragraphs", 100, long_reply),
        ("a paste, until its answer", "KB", 50, big_paste),
        ("`@`", "files", 1000, file_completion),
        ("Ctrl-R", "messages", 1000, history_search),
        ("`/diff`", "files", 30, changed_files),
    ]:
        compare(f"terminal: {what}", unit, usual, in_new_home(measure))
    times = {steps: in_new_home(long_session)(steps) for steps in (30, 300)}
    for what in times[30]:
        compare(f"terminal: {what}", "steps", 30, lambda steps, what=what: times[steps][what])


if __name__ == "__main__":
    main()
