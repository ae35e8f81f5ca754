from dsh_plugins.apps.terminal.history import History
from dsh_plugins.apps.terminal.pastes import Pastes
from dsh_plugins.testing import open_terminal, say


def test_the_oldest_lines_go_and_the_long_ones_come_back_folded(tmp_path):
    path, pastes = tmp_path / "history", Pastes()
    history = History(path, pastes, print)
    lines = [f"{number}\n# {'x' * 300_000}" for number in range(10)]
    for line in lines:
        history.keep(line)
    marks = list(history.load_history_strings())
    assert [pastes.unfold(mark) for mark in marks] == [lines[9], lines[8], lines[7]]
    assert marks[0] == "[paste 1: 300,004 characters]" and path.stat().st_mode & 0o077 == 0


def test_a_history_that_cannot_be_used_stops_nothing(tmp_path):
    history = History(tmp_path, Pastes(), print)
    history.keep("a line")
    assert list(history.load_history_strings()) == []


def test_the_task_from_the_command_line_is_in_the_history(dsh):
    dsh.script(say("first reply"))
    with open_terminal(dsh, "Count the files") as terminal:
        terminal.shows("first reply")
        terminal.type("\x1b[A")
        terminal.type(" again")
        terminal.shows("> Count the files again")
