"""`!COMMAND`, which the user runs outside the sandbox."""

import re
from pathlib import Path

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


def test_the_model_gets_no_secret_from_the_output(dsh):
    dsh.file("api/.env", "PORT=3000\nAPI_SECRET=plainlongvalue\nDB_PASSWORD='hunt3r'\n")
    dsh.file("remote", "https://me:inanaddress@example.com/x.git KeyError: 'id'")
    dsh.script(say("first reply"))
    with open_terminal(dsh) as terminal:
        terminal.rests()
        terminal.type("!cat api/.env; seq 9000; cut -d= -f2 api/.env | head -2; cat remote\r")
        terminal.shows("https://me:MASKED_BY_DSH@example.com/x.git KeyError: 'id'")
        terminal.type("!!cat api/.env\r")
        terminal.shows("API_SECRET=plainlongvalue")
        terminal.type("Go on\r")
        terminal.shows("first reply")
        told = dsh.requests[0].body.decode()
        saved = Path(re.search(r"of it is in (\S+)\]", told)[1]).read_text()
    for text in (told, saved):
        assert "PORT=3000" in text and "DB_PASSWORD='MASKED_BY_DSH'" in text
        assert not re.search("plainlongvalue|hunt3r|inanaddress", text)


def test_the_output_stays_after_escape_and_after_a_new_session(dsh):
    with open_terminal(dsh) as terminal:
        terminal.rests()
        terminal.type("!printf early$((1+1)); sleep 600\r")
        terminal.shows("early2")
        terminal.type("\x1b")
        terminal.shows("  early2\n  [stopped]")
        terminal.type("!touch began; until [ -e go ]; do sleep 0.05; done; echo late$((1+1))\r")
        terminal.until((dsh.workspace / "began").exists)
        terminal.type("/new\r")
        terminal.shows("This is a new session.")
        dsh.file("go", "")
        terminal.rests()
        assert "late2" in terminal.text and "closed" not in terminal.text
