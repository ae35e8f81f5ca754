"""The transcript is scrolled, selected in and wrapped anew."""

import base64
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_plugins.apps.terminal import text
from dsh_plugins.apps.terminal.viewport import Block, Viewport
from dsh_plugins.testing import open_terminal, say

PAGE_UP, END = "\x1b[5~", "\x1b[F"
WHEEL_UP, PRESS, DRAG = 64, 0, 32


def mouse(button, x, y, end="M"):
    return f"\x1b[<{button};{x + 1};{y + 1}{end}"


def viewport_of(*lines):
    return Viewport(Block(text.lines(line)) for line in lines)


def shown(viewport, width, height):
    return [text.unstyled(row) for row in viewport.draw(width, height)]


@pytest.mark.slow
def test_the_keys_and_the_wheel_scroll_and_dragging_copies(dsh):
    dsh.script(say("\n\n".join(f"Line {number}." for number in range(200))))
    with open_terminal(dsh, "Go on") as terminal:
        terminal.shows("Line 199.")
        terminal.rests()
        terminal.type(mouse(WHEEL_UP, 5, 5))
        terminal.shows("There is more below")
        assert "Line 199." not in terminal.text
        terminal.type(PAGE_UP * 3)
        terminal.shows("> Go on")
        terminal.type(mouse(PRESS, 2, 2) + mouse(DRAG, 5, 4) + mouse(PRESS, 5, 4, "m"))
        terminal.shows("13 characters")
        assert base64.b64encode(b"Go on\n\nLine 0") in terminal.raw
        terminal.type((mouse(PRESS, 1, 4) + mouse(PRESS, 1, 4, "m")) * 2)
        terminal.shows(" 4 characters")
        terminal.type(END)
        terminal.shows("Line 199.")
        terminal.type("\x03")
        terminal.shows("Press Ctrl-C again")
        terminal.type("\x03")
        assert terminal.ends() == 0


@pytest.mark.slow
def test_a_warning_from_the_start_is_not_covered_and_the_mouse_can_be_off(dsh):
    dsh.file(dsh.home / "settings.yaml", "terminal-runner: {mouse: false}\nmisspelt: {a: 1}")
    with open_terminal(dsh) as terminal:
        terminal.rests()
        assert "misspelt" in terminal.text and b"\x1b[?1000h" not in terminal.raw
        terminal.type("one\x1b[13;2utwo\x1b[27;2;13~three")  # Shift-Enter
        terminal.shows("> one\n  two\n  three")


def test_a_resize_lays_out_only_what_is_in_view():
    drawn = []
    viewport = Viewport(Block(lambda width, n=n: drawn.append(n) or [[]]) for n in range(10_000))
    viewport.draw(80, 20)
    viewport.draw(40, 20)
    assert len(drawn) == 40


def test_a_scrolled_view_stays_while_text_is_added_and_follows_again_at_the_end():
    viewport = viewport_of(*"abcde")
    assert shown(viewport, 10, 2) == ["d", "e"]
    viewport.scroll(-2)
    viewport.add(Block(text.lines("f")))
    assert shown(viewport, 10, 2) == ["b", "c"]
    viewport.scroll(99)
    assert shown(viewport, 10, 2) == ["e", "f"] and viewport.top is None


def test_a_search_finds_what_wrapping_has_broken():
    viewport = viewport_of("no", "first\n  some long words here")
    assert shown(viewport, 16, 9)[2:] == ["  some long ", "    words here"]
    assert viewport.find(re.compile("long words|here")) == [(1, 1, 0), (1, 2, 0)]


@given(st.lists(st.text("ab 字", max_size=40), min_size=1, max_size=4), st.integers(10, 20))
def test_a_selection_is_copied_without_the_breaks_of_wrapping(lines, width):
    viewport = viewport_of(*lines)
    assert max(map(text.columns, shown(viewport, width, 999))) <= width
    viewport.select(0, 0, start=True)
    viewport.select(0, 999)
    assert viewport.take_selection() == "\n".join(lines).strip("\n")


@pytest.mark.parametrize("colour", text.COLOURS.values())
def test_each_colour_is_readable_on_light_and_dark(colour):
    """The contrast is measured as WCAG defines it."""

    def luminance(rgb):
        red, green, blue = (((part / 255 + 0.055) / 1.055) ** 2.4 for part in bytes.fromhex(rgb))
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05

    ours = luminance(colour[1:])
    assert min(luminance("ffffff") / ours, ours / luminance("1e1e1e")) > 3.5
