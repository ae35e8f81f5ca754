import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_plugins.apps.terminal.markdown import MarkdownStream, render

pieces = st.sampled_from(["word ", "\n", "\n\n", "```\n", "- item", "long " * 900, "字" * 900])


def drawn(source):
    return "\n".join("".join(piece for _, piece in row) for row in render(source, 80))


def blocks(parts):
    stream = MarkdownStream()
    found = []
    for part in parts:
        found += stream.feed(part)
        assert len(stream.pending) < 9000
    return [text for text, _ in found + stream.finish()]


@given(st.lists(pieces, max_size=30))
def test_nothing_is_lost_and_little_is_ever_pending(parts):
    def letters(texts):
        return "".join("".join(texts).replace("`", "").split())

    assert letters(blocks(parts)) == letters(parts)


@pytest.mark.parametrize(
    "source",
    [
        ">" * 30 + " needle",
        f"|a|b|\n|-|-|\n|{'x' * 100}needle|y|",
        "|a|\n|-|\n|`a|needle`|",
        "[a]: https://example.com/needle",
        "![a](needle.png)",
    ],
)
def test_no_word_is_hidden(source):
    assert "needle" in drawn(source)


def test_what_is_usual_is_drawn():
    source = "## Title\n1. **a** [b](c)\n1. `d`\n```python\ne\n```\n|f|\n|-|\n|g|"
    assert not set(drawn(source)) & set("#*`|")


def test_an_empty_line_ends_a_paragraph_but_not_code():
    assert blocks("a\n\n```py\nb\n\nc\n```\n\nd") == ["a", "```py\nb\n\nc\n```", "d"]


def test_code_keeps_its_lines_and_its_indentation_so_that_it_can_be_copied():
    code = ["def f():", f"    return '{'long ' * 20}'", "", "f()"]
    rows = render("\n".join(["Run:", "```python", *code, "```"]), 30)
    assert ["".join(piece for _, piece in row) for row in rows] == ["Run:", "", *code]


def test_a_list_item_keeps_its_later_paragraphs_and_its_code():
    item = "1. Install:\n\n   ```sh\n   make\n\n   make all\n   ```\n\n   Then wait."
    assert blocks(f"Steps:\n\n{item}\n\n2. Run") == ["Steps:", item, "2. Run"]
    assert "`" not in drawn(item)
