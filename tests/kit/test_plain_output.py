import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_plugins.kit.plain_output import PlainOutput, plain_text

CASES = [
    ("\x1b[1;31mred\x1b[0m and \x1b(Bplain\x1b[m\n", "red and plain\n"),
    ("a\r\nb\r\r\n", "a\nb\n"),
    ("10%\r50%\r100%\ndone", "100%\ndone"),
    ("name\r id\n1,ann\r,x\r\n", "name^M id\n1,ann^M,x\n"),
    ("a\r\tb\r\tc\r\n", "a^M\tb^M\tc\n"),
    ("Rebasing (1/1)\r     \rDone\n\r1%\r2%\n", "Done\n2%\n"),
    pytest.param("Start\r" + "step 1\r" * 500 + "end\n", "end\n", id="many frames"),
    ("last frame\r", "last frame"),
    ("\x1b]8;;http://a.invalid\x1b\\link\x1b]8;;\x1b\\ \x1b]0;title\a!", "link !"),
    ("wait |\b/\b-\bé\b\\\bok", "wait ok"),
    ("top\na 1\nb 1\n\x1b[2Aa 2\nb 2\n\x1b[2Aa 3\nb 3\nend", "top\na 3\nb 3\nend"),
    ("a\nb\nc\n\x1b[3A\x1b[2K\ra done\r\x1b[3Bend", "a done\nb\nc\nend"),
    ("keep\nold\nold\n\x1b[2F\x1b[Jnew\n", "keep\nnew\n"),
    ("\x1b[?25lspin\x1b[1G\x1b[0Kspun\x1b[?25h", "spun"),
    ("error\n\x1b[H\x1b[2Jafter clear", "error\nafter clear"),
]


@pytest.mark.parametrize(("printed", "seen"), CASES)
def test_what_stays_on_the_screen_wherever_the_stream_is_split(printed, seen):
    assert plain_text(printed) == seen
    output = PlainOutput()
    pieces = [output.feed(bytes([byte])) for byte in printed.encode()]
    assert b"".join([*pieces, output.finish()]).decode() == seen


@given(st.lists(st.tuples(st.sampled_from([b"a", b"\n", b"b\n", b"\xff"]), st.integers(0, 40_000))))
def test_ordinary_output_passes_unchanged(runs):
    output, chunks = PlainOutput(), [text * count for text, count in runs]
    assert b"".join([*map(output.feed, chunks), output.finish()]) == b"".join(chunks)


@given(st.lists(st.text("\x1b[]0129;AFBJKGm\r\n\b\ax", max_size=30)))
def test_no_escape_character_is_left(chunks):
    output = PlainOutput()
    pieces = [output.feed(chunk.encode()) for chunk in chunks]
    assert b"\x1b" not in b"".join([*pieces, output.finish()])


def test_the_last_lines_of_a_flood_can_still_be_redrawn():
    output, flood = PlainOutput(), b"line\n" * 20_000
    chunks = [b"\r1%\r", flood, flood, flood + b"a 1\nb 1\n", b"\x1b[2Aa 2\nb 2\n"]
    assert b"".join([*map(output.feed, chunks), output.finish()]) == flood * 3 + b"a 2\nb 2\n"
