"""`!COMMAND`, which the user runs outside the sandbox."""

import pytest

from dsh_plugins.testing import open_terminal, say

pytestmark = pytest.mark.slow


def pasted(text):
    return f"\x1b[200~{text}\x1b[201~"


@pytest.mark.parametrize("log", ["! [rejected] main -> main", "\n![shot](a.png)" + "\nline" * 500])
def test_a_paste_that_begins_with_the_sign_is_a_message(dsh, log):
    dsh.script(say("first reply"))
    with open_terminal(dsh) as terminal:
        terminal.rests()
        terminal.type(pasted(log) + "\r")
        terminal.shows("first reply")
        terminal.type("!" + pasted("echo typed$((1+1))") + "\r")
        terminal.shows("typed2")
    assert dsh.requests[0].json["messages"][-1]["content"].strip() == log.strip()
    assert not list(dsh.workspace.iterdir())
