"""Markdown and patch edits, which need no server."""

import re
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_core.files import parse_yaml
from dsh_plugins.apps.web.settings.patch_file import Setting, with_settings
from dsh_plugins.apps.web.text import code, markup
from dsh_plugins.apps.web.text.live_reply import LiveReply
from dsh_plugins.apps.web.text.markup import markdown, visible

PIECES = [
    "<img src=x>",
    "<script>",
    "](",
    "[a",
    "![a",
    ")",
    '"',
    "`",
    "```",
    "\n",
    "\n\n",
    " ",
    "|",
    "|-:|",
]
PIECES += [
    "javascript:a",
    "https://a.example",
    "//a",
    "<",
    ">",
    "python",
    " onclick=a",
    "&#34;",
    "$",
    "\\text{",
    "}",
]
HARMLESS_ATTRIBUTES = {"class", "href", "title", "target", "rel"}
HARMLESS_ATTRIBUTES |= {"display", "fence", "form", "mathvariant", "stretchy"}  # those of formulas


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_markdown_makes_nothing_that_runs_or_loads(text):
    class Check(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert tag not in ("img", "script")
            assert {name for name, _ in attributes} <= HARMLESS_ATTRIBUTES
            assert dict(attributes).get("href", "https://").startswith("https://")

    Check().feed(markdown(text))


def test_addresses_become_links_and_tasks_get_boxes():
    html = markdown("- [x] (See https://a.example/b?c=1&d.) [https://b.example](https://c.example)")
    assert re.findall('href="(.*?)"', html) == [
        "https://a.example/b?c=1&amp;d",
        "https://c.example",
    ]
    assert "<li>☑ (See " in html


@pytest.mark.parametrize(
    "text",
    ["a" * 200_001, "![" * 90_000, f"[a]: http://{'x' * 5000}\n\n{'[a] ' * 100}"],
    ids=["long", "slow", "multiplied"],
)
def test_markdown_that_is_too_much_work_is_shown_as_it_is(text, monkeypatch):
    monkeypatch.setattr(markup, "_MAX_SECONDS", 0.05)
    assert markdown(text) == f'<pre class="unformatted">{text}</pre>'


def test_code_that_is_too_much_work_has_no_colours(monkeypatch):
    monkeypatch.setattr(code, "_MAX_SECONDS", 0.01)
    assert "<span" not in code.highlight('"\\' * 14_000, "js")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_reply_drawn_as_it_comes_is_the_reply_drawn_whole(newline):
    part = f"# A\n\n1. b\n\n2. c\n\n```\nd\n\ne\n```\n\n|f|\n|-|\n|g|\n\n{'word ' * 80}\n\n"
    text, live = (part * 12).replace("\n", newline), LiveReply()
    for end in [*range(0, len(text), 97), len(text)]:
        live.update(text[:end])
    assert live.settled + live.tail == markdown(text)
    assert len(live.tail) < len(live.settled)
    live.update("Anew.")
    assert live.settled + live.tail == markdown("Anew.")


def test_a_command_to_approve_hides_no_character():
    hidden = "\r\xa0\xad\u061c\u202e\u2060\ufeff\U000e0041"
    assert visible(f"é 中\t\n\\{hidden}") == f"é 中\t\n\\{ascii(hidden)[1:-1]}"


@pytest.mark.parametrize(
    "before",
    [
        "",
        "# Only words\n",
        "[]  # none yet\n",
        "- id: a\n  inject:\n    []\n",
        "\ufeff- id: a  # mine\r\n",
        "  - id: a\n    disabled: true",
        "---\n- id: a\n",
    ],
)
def test_a_setting_joins_a_patch_as_people_save_it(before):
    after = with_settings(before, [Setting("b", ("disabled",), True)])
    entries = parse_yaml(before.encode(), "").value or []
    assert parse_yaml(after, "").value == [*entries, {"id": "b", "disabled": True}]
    assert all(comment in after for comment in re.findall("#.*", before))


@given(st.text(), st.text())
def test_a_setting_that_changes_again_takes_its_old_line(first, second):
    text = with_settings("", [Setting("a", ("merge", "other"), 1)])
    for value in (first, second):
        text = with_settings(text, [Setting("a", ("merge", "key"), value)])
    assert [entry["merge"] for entry in parse_yaml(text, "").value] == [
        {"other": 1},
        {"key": second},
    ]
