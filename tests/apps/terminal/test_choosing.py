"""Pickers, completions, attachments and the usual keys."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from dsh_plugins.apps.terminal import text
from dsh_plugins.apps.terminal.fuzzy import best_matches
from dsh_plugins.apps.terminal.mentions import named_files
from dsh_plugins.testing import call, open_terminal, say
from dsh_plugins.testing.harness import API_KEY

ESCAPE, SHIFT_TAB, CONTROL_R = "\x1b", "\x1b[Z", "\x12"


@pytest.mark.slow
def test_the_model_picker_completions_the_presets_and_the_history(dsh):
    dsh.script(say("first reply"), say("second reply"), say("wrote it"))
    with open_terminal(dsh) as terminal:
        terminal.rests()
        terminal.type("/model\r")
        terminal.shows("Which model?")
        terminal.type("v4pro\r")
        terminal.shows("Which effort?")
        terminal.type("max\r")
        terminal.shows("deepseek/deepseek-v4-pro max ·")
        for step in ("planning", "read-only", "workspace-write"):
            terminal.type(SHIFT_TAB)
            terminal.shows(f"· {step} ·")
        terminal.type("/permission ro")
        terminal.shows("Change nothing")
        terminal.type("\t\r")
        terminal.shows("· read-only ·")
        terminal.type("/goal pa")
        terminal.shows("pause")
        terminal.type("\x15about the oak tree\r")
        terminal.shows("first reply")
        terminal.type(CONTROL_R)
        terminal.shows("Which earlier message?")
        terminal.type("oktr\r")
        terminal.until(lambda: terminal.text.count("> about the oak tree") == 2)
        terminal.type("\r/init\r")
        terminal.shows("wrote it")
    assert dsh.requests[0].json["model"] == "deepseek-v4-pro"
    assert b"Write AGENTS.md" in dsh.requests[2].body


@pytest.mark.slow
def test_escape_twice_goes_back_and_keeps_the_users_own_edit(dsh):
    dsh.script(
        say("first reply"),
        call("bash", command="echo 1 > a.txt; name=b; echo 2 > $name.txt"),
        say("second reply"),
        say("third reply"),
    )
    with open_terminal(dsh, "the first") as terminal:
        terminal.shows("first reply")
        terminal.type("make files\r")
        terminal.shows("Changed 2 files")
        terminal.shows("A b.txt +1 (by a command, or by you)")
        terminal.rests()
        dsh.file("b.txt", "mine")
        terminal.type(ESCAPE * 2)
        terminal.shows("remove   b.txt (also edited by someone else)")
        terminal.type("\r")
        terminal.shows("Go back?")
        assert (dsh.workspace / "a.txt").exists()
        terminal.answer("y")
        terminal.until(lambda: terminal.text.count("> make files") == 2)
        terminal.type(" again\r")
        terminal.shows("third reply")
    assert [path.read_text() for path in dsh.workspace.glob("*.txt")] == ["mine"]
    assert b"make files again" in dsh.requests[-1].body
    assert b"second reply" not in dsh.requests[-1].body


@pytest.mark.slow
def test_files_and_images_are_attached_but_secrets_are_not(dsh):
    dsh.file("src/my cart.py", f"price = 1  # {API_KEY}")
    dsh.file("plans.md", "kept by a rule")
    dsh.file("big.txt", "x" * 300_000)
    dsh.file(".env", "DB_PASSWORD=hunter2hunter2")
    dsh.file(dsh.user_home / ".ssh/id_rsa", "private words")
    Image.new("RGB", (40, 40), "red").save(shot := dsh.user_home / "a shot.png")
    dsh.script(say("first reply"), say("second reply"))
    with open_terminal(dsh) as terminal:
        terminal.rests()
        terminal.type("/permission deny read(plans.md)\rsee @plans.md @mycrt")
        terminal.shows('@"src/my cart.py"')
        terminal.type(f"\r@big.txt, @.env @~/.ssh/id_rsa @nobody @{'x' * 400} @big.txt/x ")
        terminal.type(f"\x1b[200~'{shot}'\x1b[201~\r")
        terminal.shows("first reply")
        assert "Attached: src/my cart.py" in terminal.text and "an image" in terminal.text
        assert "big.txt is not attached" in terminal.text and "price" not in terminal.text
        terminal.type(f'/model deepseek-v4-pro\rlook at @"{shot}"\r')
        terminal.shows("takes no images")
        terminal.shows("> look at")
    (body,) = [request.body for request in dsh.requests]
    assert b"price = 1" in body and b"data:image/" in body
    assert not [
        word for word in (API_KEY, "hunter2", "private w", "by a rule") if word.encode() in body
    ]


@pytest.mark.slow
def test_an_image_after_a_command_reaches_the_model(dsh):
    Image.new("RGB", (40, 40), "red").save(shot := dsh.user_home / "shot.png")
    dsh.script(say("first reply"))
    with open_terminal(dsh) as terminal:
        terminal.rests()
        terminal.type(f"/plan Match {shot} exactly\r")
        terminal.shows("first reply")
    (body,) = [request.body for request in dsh.requests]
    assert b"Plan mode is on" in body and body.count(b"data:image/") == 1


@pytest.mark.slow
def test_a_first_run_takes_any_provider_and_keeps_the_choice(dsh):
    del dsh.env["DEEPSEEK_API_KEY"]
    mine = "\ufeff# Mine\r\nagent-default-model: {provider: deepseek, model: deepseek-v4-pro}"
    settings = dsh.file(dsh.home / "settings.yaml", mine)
    with open_terminal(dsh) as terminal:
        terminal.shows("Which provider")
        terminal.type("groq\r")
        terminal.shows("Type or paste GROQ_API_KEY")
        terminal.type("gsk-a-key-for-this-test\r")
        terminal.shows("Which model?")
        terminal.type("\r")
        terminal.shows("is now the default")
    with open_terminal(dsh) as terminal:
        terminal.rests()
        assert "· groq/" in terminal.text and "Which provider" not in terminal.text
    assert b"# Mine\r\n" in settings.read_bytes()


@pytest.mark.slow
def test_a_server_of_ones_own_is_added_and_its_key_replaced(dsh):
    del dsh.env["DEEPSEEK_API_KEY"]
    dsh.script(say("first reply"), say("second reply"))
    steps = {
        "Which provider": "another s",
        "Its address": dsh.env["DEEPSEEK_BASE_URL"],
        "need a key?": "yes",
        "Type or paste": "the-first-key-of-this-test",
        "scripted": "",
        "is now the default": "hello",
        "first reply": "/login",
        "Which provider?": "server-",
        "Replace it": "repl",
        "_API_KEY:": "the-second-key-of-this-test",
        "Which model?": "",
    }
    with open_terminal(dsh) as terminal:
        for shown, typed in steps.items():
            terminal.shows(shown)
            terminal.type(f"{typed}\r")
        terminal.rests()
        terminal.type("again\r")
        terminal.shows("second reply")
    keys = [request.headers["authorization"] for request in dsh.requests]
    assert keys == [f"Bearer the-{which}-key-of-this-test" for which in ("first", "second")]
    assert b"key-of-this-test" not in terminal.raw


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("see (@a.py), @b.py:12 and @c.py#L3-L9.", ["a.py", "b.py", "c.py"]),
        ("看@购物车.py\uff0c然后", ["购物车.py"]),
        ("me@example.com has logo.png and /etc/hosts @a\0b", []),
        (
            "/tmp/a\\ b.PNG '/tmp/c d.jpg' file:///e%20f.gif",
            ["/tmp/a b.PNG", "/tmp/c d.jpg", "/e f.gif"],
        ),
    ],
)
def test_the_files_that_a_message_names(line, names):
    assert list(named_files(line)) == names


def test_a_files_own_name_ranks_first():
    paths = ["cart/x/notes.md", "docs/create_report.txt", "src/shop/cart.py", "src/carts_old.py"]
    assert best_matches(paths, "cart.", 9, paths=True) == [2, 3, 1, 0]
    assert best_matches(paths, "SHOP crt", 9) == [2] and best_matches(paths, "[^\\", 9) == []


@given(st.lists(st.text("ab 字\u0301", max_size=40), max_size=4), st.integers(2, 20))
def test_wrapping_loses_nothing_and_fitting_fits(pieces, width):
    line = [("", piece) for piece in pieces]
    rows = text.wrap(line, width)
    assert "".join(piece for row in rows for _, piece in row) == "".join(pieces)
    assert max(map(text.width_of, rows)) <= width > text.width_of(text.fit(line, width))
