"""Whatever text is given as a rule, it is refused or means the same to tools and to commands."""

from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from dsh_hookspecs.approval import Rule
from dsh_hookspecs.errors import ConfigError
from dsh_plugins.governance import rules
from dsh_plugins.governance.file_rules import denied_globs
from dsh_plugins.kit import path_globs

many = settings(max_examples=200)


def joined(*pieces):
    return st.lists(st.sampled_from(pieces), min_size=1, max_size=5).map("".join)


def denies(text, subject):
    call = SimpleNamespace(name=subject.family)
    return rules.decide([Rule("deny", text)], call, [subject], None) is not None


def file(path):
    return rules.path_subject("read", f"/w/{path}", f"/w/{path}", ("/w", "/h"))


@many
@given(
    st.sampled_from(["", "secrets:", "x:"]),
    st.sampled_from(["read", "Edit", "bash", "*", "é", ""]),
    joined(*"()!/\\*[]~.$ \n\0'\"a:", "**", "//"),
)
def test_a_text_is_refused_or_can_judge_any_call(preset, tool, pattern):
    text = f"{preset}{tool}({pattern})"
    try:
        parsed = rules.parse(text)
    except ConfigError as error:
        assert "is not a rule" in str(error)
        return
    for subject in (file("a"), rules.Subject("bash", "a 'b", is_bash=True)):
        assert not denies(text, subject) or parsed.tool in ("*", subject.family)
    for globs in sum(denied_globs((Rule("deny", text),), "/w"), ()):
        path_globs.matches(globs.split("\n"), "/w/a", "/w", "/h")


@many
@given(
    st.sampled_from(["", "./", "/w/", "**/"]),
    joined("a", "b", ".a", "/a", "*", "/*", "/**/", "[", "?"),
    st.lists(st.sampled_from(["a", "b", "ab", "a.a", ".a", "[", "?"]), min_size=1, max_size=3),
)
def test_a_file_that_is_denied_to_tools_is_closed_to_commands(start, pattern, names):
    text, path = f"read({start}{pattern})", "/".join(names)
    closed, _ = denied_globs((Rule("deny", text),), "/w")
    # Tools also deny `b/a` for the rule `a/*`, since it may be a folder.
    # And their leading `*` may match the folders above the project.
    spellings = [name for name in file(path).spellings if name[0] != "/" or start == "/w/"]
    subject = file(path)._replace(spellings=spellings, aliases=(names[-1],))
    if closed and denies(text, subject):
        assert any(path_globs.matches([glob], f"/w/{path}", "/w", "/h") for glob in closed)
