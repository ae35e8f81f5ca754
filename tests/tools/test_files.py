import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_plugins.testing import call, execute, say
from dsh_plugins.tools import diffs, search
from dsh_plugins.tools.editing import encoding, replacing


@pytest.mark.parametrize("length", [3000, 3_000_000])
async def test_read_pages_through_a_file(dsh, agent, length):
    dsh.file("a.txt", b"\xef\xbb\xbfone\r\n" + b"x" * length + b"\nthree")

    async def read(**window):
        return (await execute(agent, "read", file_path="a.txt", **window)).text

    assert await read(limit=1) == "1: one\n(More follows: use offset=2)"
    assert await read(offset=3) == "3: three\n(End of file: 3 lines)"
    assert len(await read(offset=2)) < 2200
    assert "has only 3 lines" in await read(offset=4)


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("absent", "FS_NOT_FOUND"),
        ("binary", "FS_NOT_TEXT"),
        ("/proc/self/environ", "FS_SANDBOX_DENIED"),
        ("~/.dsh/.env", "FS_SANDBOX_DENIED"),
    ],
)
async def test_what_read_refuses(dsh, agent, path, code):
    dsh.file("binary", b"\0\1")
    assert (await execute(agent, "read", file_path=path)).error == code


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\nc\r\n", "a", "a\nz", b"a\r\nz\r\nb\nc\r\n"),
        (b"a\r\nb\nc\r\n", "b", "b\nz", b"a\r\nb\nz\nc\r\n"),
        (b"a.c abc", "a.c", r"\1", rb"\1 abc"),
        (b"a\nb\ncaf\xe9\n", "b", "c", b"a\nc\ncaf\xe9\n"),
        (b"\xef\xbb\xbfa\r\nb\r\nc", "a\nb", "x\ny\nz", b"\xef\xbb\xbfx\r\ny\r\nz\r\nc"),
        (b"aa", "a", "b", "FS_AMBIGUOUS_EDIT"),
        (b"}\n}\n}\n", "}\n}", "x", "FS_AMBIGUOUS_EDIT"),
        (b"a\r\nb\nc\n", "a\nb\nc", "a\nb\nx\nc", b"a\r\nb\nx\r\nc\n"),
        (b"a\r\n", "a\r\n", "a\n", "INVALID_ARGS"),
        (b"aa", "c", "b", "FS_EDIT_NOT_FOUND"),
        (b"caf\xe9 a", " a", " é", "FS_NOT_TEXT"),
    ],
)
async def test_edit(dsh, agent, before, old, new, after):
    path = dsh.file("a", before)
    await execute(agent, "read", file_path="a")
    result = await execute(agent, "edit", file_path="a", old_string=old, new_string=new)
    assert (result.error or path.read_bytes()) == after


async def test_only_a_file_that_was_read_can_be_replaced(dsh, agent):
    path = dsh.file("a", "mine")
    assert (await execute(agent, "write", file_path="a", content="x")).error == "FS_NOT_OBSERVED"
    assert path.read_text() == "mine"
    for content in ("one\n", "two\n"):
        result = await execute(agent, "write", file_path="new/b", content=content)
    assert result.value["diff"] == "@@ -1 +1 @@\n-one\n+two"
    assert os.listdir(dsh.workspace / "new") == ["b"]


async def test_a_path_that_names_a_folder_makes_no_file(dsh, agent):
    result = await execute(agent, "write", file_path="new/", content="")
    assert "names a folder" in result.text and not (dsh.workspace / "new").exists()


async def test_an_edit_keeps_a_link_and_the_mode_of_its_target(dsh, agent):
    script, link = dsh.file("bin/real.sh", "echo a\n"), dsh.workspace / "run.sh"
    script.chmod(0o755)
    link.symlink_to("bin/real.sh")
    await execute(agent, "read", file_path="run.sh")
    await execute(agent, "edit", file_path="run.sh", old_string="a", new_string="b")
    assert link.is_symlink() and script.read_text() == "echo b\n"
    assert script.stat().st_mode & 0o777 == 0o755


async def test_an_edit_reaches_every_hard_link(dsh, agent):
    path, other = dsh.file("sub/a", "a long text\n"), dsh.workspace / "b"
    other.hardlink_to(path)
    with path.open() as reader:  # the file is replaced, so a reader never sees half of the change
        done = await execute(agent, "edit", file_path="sub/a", old_string="a long ", new_string="")
        assert reader.read() == "a long text\n" and "old content" not in done.text
    assert other.samefile(path) and other.read_text() == "text\n"


@pytest.mark.parametrize("name", ["node_modules/a/index.js", "lib/site-packages/a.py", "own.txt"])
async def test_an_edit_never_changes_a_package_managers_shared_copy(dsh, agent, tmp_path, name):
    path = dsh.file(name, "one\n")
    others = [
        tmp_path / "store",
        *(dsh.file(f"{n}/b", "") for n in (".pnpm-store", "node_modules")),
    ]
    for other in others:
        other.unlink(missing_ok=True)
        other.hardlink_to(path)
    result = await execute(agent, "edit", file_path=name, old_string="one", new_string="two")
    assert path.read_text() == "two\n" and "keep the old content" in result.text
    assert [other.read_text() for other in others] == ["one\n"] * 3


async def test_a_lossy_reading_is_never_saved(dsh, agent):
    path = dsh.file("a", b"caf\xe9\n")
    seen = (await execute(agent, "read", file_path="a")).value["content"]
    assert (await execute(agent, "write", file_path="a", content=seen)).error == "FS_NOT_TEXT"
    assert path.read_bytes() == b"caf\xe9\n"


async def test_one_huge_line_is_cut_with_a_way_to_the_rest(dsh, agent):
    dsh.file("a", "😀" * 1_300_000)
    text = (await execute(agent, "read", file_path="a")).text
    assert len(text) < 2200 and "see the rest" in text and "\ufffd" not in text


def test_a_read_is_remembered_after_a_resume(dsh):
    path = dsh.file("a", "old")
    dsh.turn(call("read", file_path="a"), say("ok"))
    dsh.turn(call("write", file_path="a", content="new"), say("ok"), resume=True)
    assert path.read_text() == "new"


async def test_a_link_out_of_the_workspace_is_judged_by_its_target(dsh, agent):
    (dsh.workspace / "out").symlink_to(dsh.user_home)
    result = await execute(agent, "write", file_path="out/new.txt", content="x")
    assert result.error == "FS_SANDBOX_DENIED" and f"{dsh.user_home}/new.txt" in result.text


@pytest.mark.parametrize("room", [100, 100_000])
async def test_glob_lists_the_newest_first_and_saves_the_rest(dsh, agent, monkeypatch, room):
    monkeypatch.setattr(search, "_MAX_NAMED_BYTES", room)
    for number in range(120):
        os.utime(dsh.file(f"src/{number}.py", ""), (number, number))
    dsh.file(".git/hidden.py", "")
    result = await execute(agent, "glob", pattern="*.py")
    assert result.value[:2] == ["src/119.py", "src/118.py"] and "100 of 120" in result.text
    saved = await execute(agent, "read", file_path=result.text.rpartition(" ")[2][:-1])
    assert saved.value["lines"] == 120
    assert (await execute(agent, "glob", pattern=f"{dsh.workspace}/src/7.*")).value == ["src/7.py"]


async def test_grep(dsh, agent):
    dsh.file("a.py", "one\n-Two\nthree\n")
    dsh.file(os.fsdecode(b"odd\xff.txt"), "-two\n")
    options = {"include": "*.py", "context": 1, "ignore_case": True}
    assert (
        await execute(agent, "grep", pattern="-two", **options)
    ).text == "a.py\n1-one\n2:-Two\n3-three"
    assert (await execute(agent, "grep", pattern="-two")).text == "odd\ufffd.txt\n1:-two"
    assert sorted((await execute(agent, "glob", pattern="*")).value) == ["a.py", "odd\ufffd.txt"]
    assert (await execute(agent, "grep", pattern="four", path="a.py")).text == "No matches."
    assert (await execute(agent, "grep", pattern="(")).error == "SEARCH_INVALID_PATTERN"


async def test_grep_on_files_as_people_save_them(dsh, agent):
    for name, content in {
        "crlf": b"end\r\n",
        "a\nb": b"end",
        "wide": "end".encode("utf-16"),
    }.items():
        dsh.file(name, content)
    matches = (await execute(agent, "grep", pattern="^end$")).value
    assert sorted(match["path"] for match in matches) == ["a\nb", "crlf", "wide"]
    dsh.file("data", b"end\0")
    binary = await execute(agent, "grep", pattern="end", path="data")
    assert binary.text.startswith("data\nbinary file matches") and binary.value == []


@pytest.mark.parametrize("pattern", ["../*.py", "~/workspace/*.py"])
async def test_a_glob_may_start_in_another_folder(dsh, agent, pattern):
    dsh.file("a.py", ""), dsh.file("src/b.py", "")
    assert (await execute(agent, "glob", pattern=pattern, path="src")).value == ["a.py"]


@pytest.mark.parametrize(
    ("before", "content", "after"),
    [
        (b"\xef\xbb\xbfa\r\nb", "x\ny\n", b"\xef\xbb\xbfx\r\ny\r\n"),
        (b"a\r\nb\n", "x\ny\r\n", b"x\ny\r\n"),
        (b"caf\xe9\n", "café\nthé\n", "FS_NOT_TEXT"),
        (b"x", "x [line cut; see the rest with bash]", "INVALID_ARGS"),
    ],
)
async def test_write_keeps_what_read_hides(dsh, agent, before, content, after):
    path = dsh.file("a", before)
    await execute(agent, "read", file_path="a")
    result = await execute(agent, "write", file_path="a", content=content)
    assert (result.error or path.read_bytes()) == after


LINES = st.lists(
    st.tuples(
        st.sampled_from([b"", b"a", b"\t b ", b"caf\xe9", b"\x0c", b"c\rd", "\u2028é".encode()]),
        st.sampled_from([b"\n", b"\r\n"]),
    ).map(b"".join),
    max_size=4,
).map(b"".join)


@given(
    bom=st.sampled_from([b"", b"\xef\xbb\xbf"]),
    above=LINES,
    below=LINES,
    last=st.sampled_from([b"", b"no final newline"]),
    ends=st.lists(st.sampled_from([b"\n", b"\r\n"]), min_size=3, max_size=3),
    added=st.lists(st.text("xy\\1$ ", max_size=3), max_size=3),
    copies=st.integers(1, 2),
)
def test_an_edit_changes_only_what_was_asked(bom, above, below, last, ends, added, copies):
    def file(middle):
        lines = b"".join(line.encode() + ends[1 if len(middle) == 1 else 0] for line in middle)
        return bom + (above + b"<" + ends[0] + lines + b">" + ends[2] + below) * copies + last

    new = "".join(f"{line}\n" for line in ["<", *added, ">"])
    edited = replacing.replaced(file(["old"]), "<\nold\n>\n", new, everywhere=True)
    assert edited[:2] == (file(added), copies)


@given(above=LINES, below=LINES)
def test_an_insertion_changes_no_other_line(above, below):
    after = encoding.inserted(above + below, above.count(b"\n"), "new")
    assert after in (above + b"new" + end + below for end in (b"\n", b"\r\n"))


def test_a_diff_counts_lines_as_read_does_and_shows_no_change_that_was_not_made():
    start = "\x0c\u2028\n".encode() * 10
    assert diffs.unified_diff(start + b"a\n", start + b"b\n").startswith("@@ -8,4 +8,4 @@")
    body = b"".join(b"%d\n" % number for number in range(3000))
    diff = diffs.unified_diff(body, b"first\n" + body + b"last\n")
    assert diff == "@@ -1,3 +1,4 @@\n+first\n 0\n 1\n 2\n\\ The rest is not shown"
