"""What the everyday screens show, in a narrow window."""

import re

import pytest

from dsh_plugins.testing import call, fail, open_terminal, say

pytestmark = pytest.mark.slow
UP, ESCAPE = "\x1b[A", "\x1b"


def test_a_diff_has_line_numbers_and_marks_the_words_that_changed(dsh):
    before = "".join(f"row {number}\n" for number in range(1, 21))
    after = before.replace("row 2\n", "row two\nmore\n").replace("row 18\n", "row last\n")
    dsh.file("a.txt", before)
    dsh.script(
        call("read", file_path="a.txt"),
        call("write", file_path="a.txt", content=after),
        say("finished"),
    )
    with open_terminal(dsh, "Go on", columns=60) as terminal:
        terminal.shows("finished")
        assert "     2 -row 2\n     2 +row two\n     3 +more\n     4  row 3\n" in terminal.text
        assert "     ⋮\n" in terminal.text and "@@" not in terminal.text
        assert "    18 -row 18\n    19 +row last\n" in terminal.text
        assert re.findall(rb";7m(\w+)", terminal.raw)[:2] == [b"18", b"last"]


def test_a_command_keeps_its_lines_and_after_an_interrupt_its_last_output(dsh):
    dsh.script(call("bash", command=f"seq -f row%g 9\n: {'word ' * 12}end\nsleep 600"))
    with open_terminal(dsh, "Go on", columns=60) as terminal:
        terminal.shows("row9")
        terminal.type(ESCAPE)
        terminal.shows("    row9\n    Stopped before it finished.")
        assert "✗ bash seq -f row%g 9\n       : word" in terminal.text
        assert "word end\n       sleep 600" in terminal.text and "Error" not in terminal.text


def test_retries_are_counted_in_one_place_and_leave_only_the_last_error(dsh):
    dsh.script(
        fail(503, "Busy", retry_after="0"),
        fail(503, "Still busy", retry_after="50"),
        fail(401, "Wrong key"),
    )
    with open_terminal(dsh, "Go on", columns=60) as terminal:
        terminal.until(lambda: re.search(r"Retry 2 of 5 in \d+ s.*\n.*Still busy", terminal.text))
        terminal.type(ESCAPE)
        terminal.rests()
        terminal.type("again\r")
        terminal.shows("✗ Error: the provider answered 401")
        terminal.shows("(AUTH)")
        assert "503" not in terminal.text
        terminal.type("\x0f")
        terminal.shows("Still busy")


def test_up_takes_waiting_messages_back_while_the_turn_goes_on(dsh):
    wait = call("bash", command="until [ -e go ]; do sleep 0.05; done")
    dsh.script(wait, say("finished"))
    with open_terminal(dsh, "Go on", columns=60) as terminal:
        terminal.shows("○ bash")
        terminal.type("use tabs\rmistake\t")
        terminal.shows("queued: mistake")
        terminal.shows("Up edits what is waiting")
        terminal.type(UP)
        terminal.shows("> use tabs\n  mistake")
        terminal.type("\x7f" * len("\nmistake") + " only\r")
        terminal.shows("steering: use tabs only")
        dsh.file("go", "")
        terminal.shows("finished")
        terminal.rests()
    _, last = dsh.requests
    assert last.body.count(b"use tabs") == 1 and b"mistake" not in last.body


def test_a_reply_the_menu_the_help_and_the_pickers(dsh):
    answer = "9. nine\n10. ten\n\n```\nplain code\n```\n\nfinished"
    dsh.script(say(answer, reasoning="**A title**\n\nA thought"))
    with open_terminal(dsh, "Go on", columns=60) as terminal:
        terminal.shows("finished")
        assert " 9. nine\n10. ten" in terminal.text and "A title: A thought" in terminal.text
        assert re.search(rb"38;5;30mplain", terminal.raw)
        terminal.type("/")
        terminal.shows("── 1/")
        terminal.type("help\r")
        terminal.shows("q closes")
        assert re.search(r"\n  /goal +Keep working.*\n {15}\S", terminal.text)
        assert re.search(r"\n  Esc Esc +Go back", terminal.text)
        terminal.type("q")
        terminal.rests()
        terminal.type("/model\r")
        terminal.shows("deepseek-flash ✓")
        terminal.type(ESCAPE)
        terminal.rests()
        terminal.type("/new\r/resume\r")
        terminal.until(lambda: re.search("(just now|min ago) · 1 turn", terminal.text))
