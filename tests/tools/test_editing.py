"""Edits that are slightly wrong land where they are meant, and nowhere else."""

import os
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dsh_plugins.kit import ToolError
from dsh_plugins.testing import Reply, call, execute, run_command, say
from dsh_plugins.tools.editing.replacing import replaced
from support import need

NESTED = "class A:\n    def f(self):\n        if x:\n            return 1\n        return 2\n"


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("a = 1  \nb = 2\n", "a = 1\nb = 2", "a = 1\nb = 3", "a = 1  \nb = 3\n"),
        ("a\nb\n", "a \nb", "c \nb", "c\nb\n"),
        ("f\n  g\n    a\n", "  a", "  a\n  b", "f\n  g\n    a\n    b\n"),
        ("f\n    a\n", "     a", "     a\n    b\n        c", "f\n    a\n    b\n        c\n"),
        ("f\n    a\n", "     a", "    b", "f\n    b\n"),
        ("f\n    a\n", " f\n    a", " f\n    a\n        b", "f\n    a\n        b\n"),
        ("a\n  \nb\n", "a\n\nb", "a\n\nc", "a\n  \nc\n"),
        ("a \r\nb\r\n", "a\nb\n", "a\nx\nb\n", "a \r\nx\r\nb\r\n"),
        ("\ufeff  a\n  b\n", "a\nb", "c\nb", "\ufeff  c\n  b\n"),
        ("a \nb", "a\nb\n", "a\nc\n", "a \nc"),
        ("k\n  a \n  b\nz\n", "a\nb\n", "", "k\nz\n"),
        (
            NESTED,
            "if x:\n    return 1",
            "if x:\n    if y:\n        return 0\n    return 1",
            NESTED.replace("if x:\n", "if x:\n            if y:\n                return 0\n"),
        ),
        (
            NESTED,
            "    if x:\n      return 1",
            "    if x:\n      if y:\n        return 1",
            NESTED.replace("return 1", "if y:\n                return 1"),
        ),
        (
            NESTED,
            "if x: \n            return 1",
            "if z: \n            return 1\n        more()",
            NESTED.replace("x:", "z:").replace("1\n", "1\n        more()\n"),
        ),
        (
            "f {\n\ta()\n}\n",
            "  a()\n}",
            "  if b {\n    a()\n  }\n}",
            "f {\n\tif b {\n\t\ta()\n\t}\n}\n",
        ),
        ("f:\n    a\n    b\n", "\ta\n\tb", "\ta\n\t\tc\n\tb", "f:\n    a\n        c\n    b\n"),
        ("x\t= 1\ny\t= 2\n", "x = 1", "x = 5", "x\t= 5\ny\t= 2\n"),
        (
            "He said “it’s so”.\n",
            'said "it\'s so"',
            'wrote "it\'s true"',
            "He wrote “it’s true”.\n",
        ),
        ("x = 1  # it’s\n", "x = 1  # it's", "x = 'a'  # it's", "x = 'a'  # it’s\n"),
        ('p("a")\n', "p(“a”)", "p(“a”, “b”)", 'p("a", "b")\n'),
        ("a\xa0\n", "\xa0a", "\xa0b", "b\xa0\n"),
        ("10\xa0km\n", "10 km", "12 km", "12\xa0km\n"),
        ("a \nb\n\ta\n\tb\n", "a\nb", "c", "FS_AMBIGUOUS_EDIT"),
        ("a  b\n", "a b", "c", "FS_EDIT_NOT_FOUND"),
        ("max = 1 \nb\n", "x = 1\nb", "c", "FS_EDIT_NOT_FOUND"),
        ("a\n\nb\n", "a\nb", "c", "FS_EDIT_NOT_FOUND"),
        ("Total(x)\n", "total(x)", "c", "FS_EDIT_NOT_FOUND"),
        (NESTED, "    return 1\n    return 2 ", "    pass", "FS_EDIT_NOT_FOUND"),
        ("a\nb\n", "    a\n    b", "    a\nc", "FS_EDIT_NOT_FOUND"),
    ],
)
def test_a_loose_match_keeps_the_files_style_or_is_refused(before, old, new, after):
    try:
        edited = replaced(before.encode(), old, new)
    except ToolError as error:
        assert error.code == after
    else:
        assert edited.data.decode() == after and "apart from blanks or quotes" in edited.notes[0]


ROWS = st.lists(
    st.tuples(
        st.integers(0, 3),
        st.sampled_from(["call(x)", "say “hi”", "it’s", "}", "a\t= 1", 'say "hi"']),
        st.sampled_from(["", " ", "\t"]),
    ),
    min_size=1,
    max_size=9,
)


@settings(max_examples=400)
@given(
    rows=ROWS,
    data=st.data(),
    file_unit=st.sampled_from(["\t", "    ", "  "]),
    end=st.sampled_from(["\n", "\r\n"]),
    is_unique=st.booleans(),
    uses_spaces=st.booleans(),
)
def test_a_forgiving_edit_changes_only_the_intended_line(
    rows, data, file_unit, end, is_unique, uses_spaces
):
    first = data.draw(st.integers(0, len(rows) - 1))
    last = data.draw(st.integers(first, len(rows) - 1))
    target = data.draw(st.integers(first, last))
    lost_levels = data.draw(st.integers(0, min(level for level, _, _ in rows[first : last + 1])))
    model_unit = "    " if uses_spaces else file_unit
    straight = str.maketrans("“”’\t", '""\' ')

    def words(index, mark):
        number = index if is_unique else ""
        return f"<{number}{mark if index == target else ''} {rows[index][1]}>"

    def file(mark):
        lines = [file_unit * row[0] + words(n, mark) + row[2] for n, row in enumerate(rows)]
        return "".join(line + end for line in ["top", f"{file_unit}indented", *lines]).encode()

    def typed(mark):
        return "\n".join(
            model_unit * (rows[n][0] - lost_levels) + words(n, mark).translate(straight)
            for n in range(first, last + 1)
        )

    is_exact = typed("").encode() in file("").replace(b"\r", b"")
    try:
        edited = replaced(file(""), typed(""), typed("-new"))
    except ToolError as error:
        assert not is_unique and error.code == "FS_AMBIGUOUS_EDIT"
    else:  # an exact copy of other lines is theirs, by the tool's plain meaning
        assert edited.data == file("-new") or (is_exact and not is_unique)


@settings(max_examples=300)
@given(*[st.text('ab \t\n"“\xa0', max_size=size) for size in (30, 8, 8)])
def test_whatever_lands_differs_from_the_exact_edit_only_in_blanks_and_quotes(text, old, new):
    def bare(text):
        return "".join(text.replace("“", '"').split())

    try:
        after = bare(replaced(text.encode(), old, new).data.decode())
    except ToolError:
        return
    text, old, new = bare(text), bare(old), bare(new)
    starts = [at for at in range(len(text) + 1) if text.startswith(old, at)]
    assert after in [text[:at] + new + text[at + len(old) :] for at in starts]


async def edit(agent, path, old, new, **options):
    return await execute(agent, "edit", file_path=path, old_string=old, new_string=new, **options)


async def test_a_miss_shows_the_nearest_lines_and_two_matches_show_both(dsh, agent):
    dsh.file("a", "filler\n" * 40 + "def load(name):\n    return open(name)\n" + "x = 1\n\n" * 2)
    near = await edit(agent, "a", "def load(path):", "def load(file):")
    assert near.error == "FS_EDIT_NOT_FOUND" and "\n41: def load(name):\n" in near.text
    twice = await edit(agent, "a", "x = 1", "x = 2")
    assert "2 places, at lines 43, 45" in twice.text and "42:     return" in twice.text
    again = await edit(
        agent, "a", "def load(p):\n    pass", "def load(name):\n    return open(name)"
    )
    assert "there already, at line 41" in again.text


async def test_an_edit_needs_only_its_text_and_does_not_license_a_blind_write(dsh, agent):
    path = dsh.file("a", "one\n")
    await execute(agent, "read", file_path="a")
    path.write_text("one\nthe user's line\n")
    assert not (await edit(agent, "a", "one", "two")).error
    assert (await execute(agent, "write", file_path="a", content="x")).error == "FS_STALE_VERSION"
    dsh.file("b", "one\nunseen\n")
    assert not (await edit(agent, "b", "one", "two")).error
    assert (await execute(agent, "write", file_path="b", content="x")).error == "FS_NOT_OBSERVED"
    assert path.read_text() == "two\nthe user's line\n"


async def test_a_file_that_was_read_stays_known_through_a_touch_and_its_own_edits(dsh, agent):
    path = dsh.file("a", "one\n")
    await execute(agent, "read", file_path="a")
    os.utime(path, (1, 1))
    await edit(agent, "a", "one", "two")
    os.utime(path, (2, 2))
    assert not (await execute(agent, "write", file_path="a", content="three")).error


def test_a_whole_file_that_a_command_printed_counts_as_read(dsh):
    whole, part = dsh.file("a", "one\ntwo\n"), dsh.file("b", "three\nfour\n")
    looks = call("bash", command="cat a"), call("bash", command="head -1 b")
    dsh.turn(*looks, *(call("write", file_path=name, content="new") for name in "ab"), say("ok"))
    assert (whole.read_text(), part.read_text()) == ("new", "three\nfour\n")


async def test_several_edits_apply_in_order_and_all_or_none(dsh, agent):
    path = dsh.file("a", "a b b\n")
    edits = [{"old_string": "a", "new_string": "c"}, {"old_string": "b", "new_string": "d"}]
    failed = await execute(agent, "edit", file_path="a", edits=edits)
    assert "Edit 2 of 2" in failed.text and path.read_text() == "a b b\n"
    edits[1]["replace_all"] = True
    edits.append({"old_string": "c d", "new_string": "e"})
    done = await execute(agent, "edit", file_path="a", edits=edits)
    assert path.read_text() == "e d\n" and done.value["diff"].endswith("-a b b\n+e d")
    assert (await execute(agent, "edit", file_path="a", old_string="e")).error == "INVALID_ARGS"


async def test_empty_old_text_makes_a_file_but_replaces_none(dsh, agent):
    assert (await edit(agent, "new/a", "", "text")).text.startswith("Created")
    assert (await edit(agent, "new/a", "", "other")).error == "INVALID_ARGS"
    assert "Did you mean new/a?" in (await edit(agent, "a", "text", "other")).text


@pytest.mark.parametrize(
    ("name", "content", "old", "new", "program"),
    [
        ("a.py", "if a:\n    b()\n", "a:", "a", None),
        ("a.json", '{"a": 1,\n"b": 2}', "1,", "1", None),
        ("a.toml", 'a = "b"\n', '"b"', '"b', None),
        ("a.yml", "a: [1]\nb: 2\n", "1]", "1", None),
        ("a.sh", "if a; then b; fi\n", "; fi", "", "bash"),
        ("a.js", "import a from 'a';\na(1);\n", "1)", "1", "node"),
        ("a.go", "package a\n\nvar b = c(1)\n", "1)", "1", "gofmt"),
        ("a.rb", "def a\n  b(1)\nend\n", "1)", "1", "ruby"),
        ("a.php", "<?php\na(1);\n", "1)", "1", "php"),
    ],
)
async def test_only_a_syntax_error_that_an_edit_brought_is_reported(
    dsh, agent, name, content, old, new, program
):
    if program:
        need(program)
    assert "syntax" not in (await execute(agent, "write", file_path=name, content=content)).text
    assert "now has a syntax error" in (await edit(agent, name, old, new)).text
    broken = (dsh.workspace / name).read_text()
    assert "syntax" not in (await edit(agent, name, broken, f"\n{broken}")).text


async def test_an_edit_is_no_way_to_read_what_a_rule_closes(dsh):
    dsh.patch("- {id: permission, config: {deny: ['read(private)']}}")
    path = dsh.file("private", "name = hidden\n")
    moved = "*** Begin Patch\n*** Update File: private\n*** Move to: public\n*** End Patch"
    async with dsh.agent() as agent:
        results = [await edit(agent, "private", old, "x") for old in ("name = guess", "name")]
        results.append(await execute(agent, "apply_patch", patch=moved))
    assert all(result.error == "TOOL_DENIED" and "hidden" not in result.text for result in results)
    assert path.read_text() == "name = hidden\n"


async def test_a_file_with_secrets_is_restored_when_a_write_stops_halfway(dsh, agent, monkeypatch):
    text = "# one two\nAPI_KEY=sk-1234567890abcdefghij\n"
    path, pwrite, has_stopped = dsh.file(".env", text), os.pwrite, []

    def full_disk(fd, data, offset):
        if data.startswith(b"# three") and not has_stopped:
            has_stopped.append(True)
            data = data[:2]
        return pwrite(fd, data, offset)

    monkeypatch.setattr(os, "pwrite", full_disk)
    result = await execute(agent, "edit", file_path=".env", old_string="one", new_string="three")
    assert has_stopped and result.error and path.read_text() == text


@pytest.mark.parametrize(
    ("before", "new", "expected"),
    [
        ("f {\n\tX\n}\n", "if a {\n        b\n    }", "if a {\n\t\tb\n\t}"),
        ("f {\n\ta\n}\nX\n", "g {\n  b {\n    c\n  }\n}", "g {\n\tb {\n\t\tc\n\t}\n}"),
        ("a:\n\tb\nX\n", "c: a\n    d", "c: a\n\td"),
        ("a:\n\tb\nX\n", "ifdef C\n    D = 1\nendif", None),
        ("def f():\n\tif a:\n\t\tX\n", "b\n    c", None),
        ("a:\n\tb\nX\n", "C = d \\\n    e", None),
        ("f {\n\ta\n}\nX\n", "foo(a,\n    b)", None),
        ("a: |\n  b\n\tc\nX\n", "d:\n  e: 1", None),
        ("f {\n\ta\n}\ns = `\nX\n`\n", "d:\n  e: 1", None),
    ],
)
def test_new_lines_get_the_files_tabs_unless_spaces_may_be_meant(before, new, expected):
    after = replaced(before.encode(), "X", new).data.decode()
    assert after == before.replace("X", expected or new)


def test_tabs_are_also_restored_in_every_place_and_after_a_loose_match():
    after = replaced(b"f {\n\tX\n}\ng {\n\tX\n}\n", "X", "a\n    b", everywhere=True)
    assert after.data == b"f {\n\ta\n\tb\n}\ng {\n\ta\n\tb\n}\n"
    after = replaced(
        b"f {\n\ta\n}\ng('b') {\n}\n", "g(\u2018b\u2019) {", "g(\u2018b\u2019) {\n    c"
    )
    assert after.data == b"f {\n\ta\n}\ng('b') {\n\tc\n}\n"


def test_one_missing_space_does_not_shift_the_lines_of_another_level():
    after = replaced(b"def f():\n    a\n", "   a", "   b\ndef g():\n    c").data
    assert after == b"def f():\n    b\ndef g():\n    c\n"


def test_a_body_follows_its_line_when_both_lack_a_level():
    before = b"def f():\n    if a:\n        while b:\n            c\n"
    after = replaced(before, "    while b:", "    while b:\n        d").data
    assert after == before.replace(b"b:\n", b"b:\n            d\n")


DIES_WHILE_WRITING = """
import os, signal

def apply(ctx):
    def die_after(name):
        function = getattr(os, name)

        def deadly(file, *arguments):
            result = function(file, *arguments)
            fd = file if isinstance(file, int) else file.fileno()
            if os.readlink(f"/proc/self/fd/{fd}").startswith(str(ctx.launch.cwd) + "/"):
                calls.append(name)
                if len(calls) == int(os.environ["CALLS"]):
                    os.kill(os.getpid(), signal.SIGKILL)
            return result

        setattr(os, name, deadly)

    calls = []
    die_after("fsync")
    die_after("pwrite")
"""


@pytest.mark.parametrize("name, calls", [("notes", "1"), (".env", "1"), (".env", "2")])
@pytest.mark.parametrize("port", ["1", "300000000000"])
def test_a_kill_during_an_edit_leaves_one_whole_version(dsh, tmp_path, name, calls, port):
    path = dsh.file(name, before := "PORT=3000\nPAY_SECRET=MADE-UP-1234\nDEBUG=true\n")
    (killer := tmp_path / "killer.py").write_text(DIES_WHILE_WRITING)
    dsh.patch(f"- insert: [{{id: killer, plugin: {killer}}}]")
    edit = call("edit", file_path=name, old_string="3000", new_string=port)
    dsh.script(call("read", file_path=name), edit)
    assert dsh.run("headless", "go", env=dsh.env | {"CALLS": calls}).returncode == -9
    assert path.read_text().rstrip() + "\n" in (before, before.replace("3000", port))
    assert [*dsh.workspace.iterdir()] == [path]


async def test_write_replaces_a_file_only_once_all_its_parts_were_read(dsh, agent):
    async def read_then_write(**window):
        await execute(agent, "read", file_path="long", **window)
        return await execute(agent, "write", file_path="long", content="short\n")

    path = dsh.file("long", "".join(f"line {number}\n" for number in range(1, 3001)))
    assert "offset=2001" in (await read_then_write()).text
    assert "offset=2001" in (await read_then_write(offset=2500)).text
    assert not (await read_then_write(offset=1900, limit=600)).error
    assert not (await read_then_write(limit=1)).error
    dsh.file(path, "short\nthe user's line\n")
    assert "offset=2" in (await read_then_write(limit=1)).text
    assert not (
        await execute(agent, "edit", file_path="long", old_string="sh", new_string="")
    ).error
    assert (await execute(agent, "write", file_path="long", content="")).error
    assert path.read_text() == "ort\nthe user's line\n"


def test_a_read_in_the_same_reply_does_not_license_a_write(dsh):
    path = dsh.file("a", "the user's line\n")
    write = ("write", {"file_path": "a", "content": "blind\n"})
    for look in (("read", {"file_path": "a"}), ("bash", {"command": "cat a"})):
        dsh.turn(Reply(calls=[look, write]), say("ok"))
        assert path.read_text() == "the user's line\n"
    again = ("write", {"file_path": "a", "content": "second\n"})
    look = ("read", {"file_path": "a"})
    dsh.turn(Reply(calls=[look, write]), Reply(calls=[look, write, again]), say("ok"))
    assert b"in the same reply" in dsh.requests[-1].body and path.read_text() == "second\n"


async def test_a_rewind_takes_back_what_was_read_and_written_since(dsh, agent):
    path, read = dsh.file("a", "one\n"), call("read", file_path="a")
    write = call("write", file_path="a", content="two\n")

    async def turn(*replies):
        dsh.script(*replies, say("ok"))
        await agent.run("Go on")

    await turn(read)
    await turn(call("write", file_path="a", content="taken back\n"))
    await run_command(agent, "/rewind")
    await turn(write)
    assert path.read_text() == "two\n"
    path.write_text("two\nthe user's line\n")
    await turn(read)
    await run_command(agent, "/rewind")
    await turn(write)
    assert path.read_text() == "two\nthe user's line\n"


async def test_a_file_that_left_the_conversation_is_not_rewritten_from_memory(dsh, agent):
    path, read = dsh.file("a", before := "the user's line\n" * 200), call("read", file_path="a")
    write = call("write", file_path="a", content="new\n")
    dsh.script(read, say("ok"), write, say("ok"), read, write, say("ok"))
    await agent.run("Read it")
    await run_command(agent, "/compact")
    await agent.run("Write it")
    assert path.read_text() == before and b"no longer in the conversation" in dsh.requests[-1].body
    await agent.run("Try again")
    assert path.read_text() == "new\n"


async def test_a_line_that_read_has_cut_counts_as_unread(dsh, agent):
    async def read_then_write(name, content):
        await execute(agent, "read", file_path=name)
        return await execute(agent, "write", file_path=name, content=content)

    path = dsh.file("a", before := f"short\n{'long ' * 1000}\n")
    assert "line 2 of" in (await read_then_write("a", before[:2000])).text
    assert path.read_text() == before
    assert not (await read_then_write("own", before)).error
    assert not (await read_then_write("own", "new")).error


async def test_an_insertion_needs_current_line_numbers_but_not_the_whole_file(dsh):
    path = dsh.file("a", "1\n2\n3\n")
    async with dsh.agent(mode="minimal") as agent:
        editor = partial(execute, agent, "str_replace_editor", path="a")
        await editor(command="view", view_range=[1, 1])
        for line in (1, 2):
            assert not (await editor(command="insert", insert_line=line, new_str="new")).error
        assert path.read_text() == "1\nnew\nnew\n2\n3\n"
        blind = "*** Begin Patch\n*** Add File: a\n+x\n*** End Patch"
        assert "only a part" in (await execute(agent, "apply_patch", patch=blind)).text
        path.write_text("moved\n1\n")
        late = await editor(command="insert", insert_line=1, new_str="new")
        assert late.error == "FS_STALE_VERSION"


@pytest.mark.parametrize(
    ("old", "everywhere", "left"),
    [
        ("if x:\n        log()\n", False, "    log()\n    end()\n"),
        ("  if x:\n", False, "        log()\n    log()\n    end()\n"),
        ("log()\n", True, "    if x:\n    end()\n"),
        ("    log()\n", True, "    if x:\n    end()\n"),
    ],
)
def test_removed_lines_leave_no_indentation_to_the_next(old, everywhere, left):
    before = b"def f():\n    if x:\n        log()\n    log()\n    end()\n"
    assert replaced(before, old, "", everywhere=everywhere).data.decode() == f"def f():\n{left}"


@pytest.mark.parametrize(
    ("before", "old", "new", "lands"),
    [
        ("all:\n\tcc a\n", "cc a", "cc a\nstrip a", False),
        ("db:\n  port: 1\n", "port: 1", "port: 1\nuser: me", False),
        ("def f():\n    a()\n", "a()", "if x:\n    a()", False),
        ("def f():\n    a()\n", "a()", "b()\n\na()", False),
        ("if x:\n    if y:\n        a()\n    a()\n", "    a()", "    a()\n    b()", False),
        ("def f():\n    a()\n", "a()", "if x:\n        a()", True),
        ("def f():\n    a()\n", "a()", "a()\n    b()", True),
        ("f {\n  case 1:\n", "case 1:", "case 0:\n  case 1:", True),
        ("def f():\n    a()\n", "a()", "a()\n\ndef g():\n    b()", True),
        ("f() {\n  a\n}\n", "a", "a\n}\ng() {\n  b", True),
        ("db:\n  port: 1\n", "  port: 1", "  port: 1\nuser: me", True),
    ],
)
def test_lines_are_not_added_at_a_level_that_is_in_doubt(before, old, new, lands):
    edit = partial(replaced, before.encode(), old, new, everywhere=before.count(old) > 1)
    if lands:
        assert edit().data.decode() == before.replace(old, new)
    else:
        with pytest.raises(ToolError, match="added lines"):
            edit()
