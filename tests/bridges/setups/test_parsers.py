"""Whatever a settings file, a rule or a manifest holds, it is used or reported."""

import contextlib
import json
from fnmatch import fnmatchcase
from types import SimpleNamespace

import pathspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dsh_core import launch_from
from dsh_hookspecs.approval import Rule
from dsh_hookspecs.errors import ConfigError
from dsh_plugins.bridges.claude_code import prompts
from dsh_plugins.bridges.claude_code import rules as claude_rules
from dsh_plugins.bridges.claude_code import sessions as claude_sessions
from dsh_plugins.bridges.codex import rules as codex_rules
from dsh_plugins.bridges.codex import sessions as codex_sessions
from dsh_plugins.bridges.codex.servers import KEYS, server_entry
from dsh_plugins.bridges.hooks.dialects import CODEX
from dsh_plugins.bridges.hooks.matching import Matcher
from dsh_plugins.bridges.mcp import config
from dsh_plugins.bridges.setups.inspection import inspect_plugin
from dsh_plugins.bridges.setups.plugin_folder import read_plugin
from dsh_plugins.bridges.setups.reading import read_setup
from dsh_plugins.bridges.setups.report import findings_of
from dsh_plugins.bridges.setups.store import LAYOUTS
from dsh_plugins.governance.file_rules import denied_globs
from dsh_plugins.governance.rules import parse
from dsh_plugins.kit import path_globs

many = settings(max_examples=200)


def joined(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=8).map("".join)


def values(*keys):
    texts = st.sampled_from(["", ".", "..", "/", "~", "./a", "a@b", "\0", "${A}", "\ud800", *keys])
    leaves = st.none() | st.booleans() | st.integers(-1, 10**30) | texts
    objects = st.sampled_from(keys)
    return st.recursive(
        leaves,
        lambda s: st.lists(s, max_size=3) | st.dictionaries(objects, s, max_size=4),
        max_leaves=8,
    )


def documents(outer, *inner):
    return st.dictionaries(st.sampled_from(outer.split()), values(*inner), max_size=4)


@many
@given(
    st.sampled_from(["Read", "Edit", "Bash", "Skill", "WebFetch", "Agent", "mcp__a", "*", "é", ""]),
    joined(*"()!/\\*[]~.$ \n\0a:", "**", "//", "domain:"),
    st.sampled_from(["deny", "ask", "allow"]),
)
def test_a_rule_of_claude_code_becomes_valid_rules_or_a_reason(tool, pattern, verdict):
    ((_, rules),) = claude_rules.translate_all(verdict, [f"{tool}({pattern})"], "file", ".")
    for rule in () if isinstance(rules, claude_rules.Unmatchable) else rules:
        assert parse(rule.text).preset is None and rule.verdict == verdict
        path_globs.matches(rule.globs, "/w/a", "/w", "/h")


@many
@given(
    st.lists(st.sampled_from(["a", "b", "*", "a*", "?b", "**", "[ab]"]), min_size=1, max_size=3),
    st.lists(st.sampled_from(["a", "b", "ab"]), min_size=1, max_size=4),
)
def test_globs_cover_what_gitignore_covers(parts, names):
    pattern, folders = "/".join([*parts, "b"]), ["/".join(names[:n]) for n in range(1, 5)]
    ignored = any(map(pathspec.GitIgnoreSpec.from_lines([pattern]).match_file, folders))
    assert (
        path_globs.matches([path_globs.anchored(pattern)], f"/w/{folders[-1]}", "/w", "") == ignored
    )


@many
@given(
    values("a", "b c", "*"),
    st.sampled_from(["'forbidden'", "'x'", "A", "[]", "f()"]),
    joined(*"(=\nA"),
)
def test_a_rule_of_codex_becomes_valid_rules_or_a_reason(pattern, decision, tail):
    try:
        found = list(codex_rules.translate(f"prefix_rule({pattern!r}, {decision})\n{tail}", "f"))
    except ValueError as error:
        assert "not valid Starlark" in str(error)
    else:
        assert found and all(isinstance(r, str) or parse(r.text).tool == "bash" for r in found)


@many
@given(
    documents(
        "name skills commands agents hooks mcpServers lspServers userConfig dependencies",
        *("source", "command", "args", "env", "url", "cwd", "hooks", "Stop", "default", "required"),
    ),
    st.sampled_from(LAYOUTS),
)
def test_no_manifest_reaches_outside_its_plugin(tmp_path_factory, manifest, layout):
    (root := tmp_path_factory.getbasetemp() / "plugin/a").mkdir(parents=True, exist_ok=True)
    plugin = read_plugin("p@m", str(root.parent), "data", layout, manifest, {})
    inspect_plugin(plugin, "")
    for part in (*plugin.skills, *plugin.commands, *plugin.agents, *plugin.hooks):
        assert part.path.startswith(str(root.parent))


@many
@given(
    documents(
        "permissions env sandbox enabledPlugins pluginConfigs mcpServers projects hooks plugins",
        "deny",
        "allow",
        "Bash",
        "filesystem",
        "denyRead",
        "a@b",
        "command",
        "url",
        "args",
        "ANTHROPIC_BASE_URL",
    )
)
def test_no_settings_break_the_survey(tmp_path_factory, document):
    (home := tmp_path_factory.getbasetemp() / "home").joinpath(".claude/plugins").mkdir(
        0o700, True, True
    )
    for name in (".claude/settings.json", ".claude.json", ".claude/plugins/installed_plugins.json"):
        (home / name).write_text(json.dumps(document))
    ctx = SimpleNamespace(launch=launch_from({"HOME": str(home)}, home), get=lambda kind: None)
    survey = read_setup(ctx, str(home / "work"), trusting=False, last=None)
    assert not survey.setup.mcp_servers and not survey.setup.variables
    assert all(rule.verdict != "allow" for rule in survey.setup.rules)
    assert all(finding.origin for finding in findings_of(survey))
    assert all(b"\0" not in path.encode() for path in (*survey.secrets, *survey.protected))


@many
@given(joined(*"ab/*.[]?\\~", "**", "**/"), st.sampled_from(["a", "a/b", "b/a.b", "a/b/a"]))
def test_the_search_for_denied_paths_skips_no_folder_with_a_match(pattern, path):
    (globs, *_), _ = denied_globs((Rule("deny", f"read({pattern}b)"),), "/w")
    names = f"/w/{path}".split("/")
    for end in range(3, len(names) + 1):
        folder, name = "/".join(names[: end - 1]), names[end - 1]
        if path_globs.matches([globs], f"{folder}/{name}", "/w", "/h"):
            above = ("/".join(names[:n]) for n in range(2, end))
            assert all(fnmatchcase(name, path_globs.last_name(globs, f, "/w", "/h")) for f in above)
            break


@pytest.mark.parametrize("text", ["[[:upper:]]ash", "("])
def test_a_matcher_that_python_would_misread_is_refused(text):
    with pytest.raises(ValueError, match="not a valid regular expression"):
        Matcher(text, CODEX)


def test_a_path_too_long_to_match_quickly_is_refused():
    ((_, fault),) = claude_rules.translate_all("deny", [f"Read({'[' * 100_000})"], "file", ".")
    assert "Shorten it" in str(fault)


def test_an_allow_rule_of_codex_gets_no_wildcard():
    assert "plain words" in next(codex_rules.translate('prefix_rule(["rm", "*"])', "f"))


@many
@given(documents(" ".join(KEYS), "name", "client_id", "callback_port"))
def test_a_server_of_codex_is_valid_or_refused(entry):
    with contextlib.suppress(ConfigError):
        config.check(server_entry(entry))


@many
@given(joined(*"$\\0[] a", "ARGUMENTS"), joined(*"$\\0\"' a", "ARGUMENTS"))
def test_arguments_are_never_filled_in_again(text, arguments):
    assert prompts.fill(f"$ARGUMENTS|{text}", arguments, ["a"])[0].startswith(f"{arguments}|")


@given(
    st.lists(
        documents(
            "uuid parentUuid type message payload",
            "user",
            "assistant",
            "content",
            "type",
            "tool_use",
            "role",
            "function_call",
            "output",
            "compacted",
        )
    )
)
def test_no_transcript_breaks_its_reader(tmp_path_factory, records):
    path = tmp_path_factory.getbasetemp() / "transcript.jsonl"
    path.write_text("\n".join(map(json.dumps, records)))
    for said in (*claude_sessions.read(path), *codex_sessions.read(path)):
        assert isinstance(said.text, str)


def test_a_damaged_line_loses_nothing_before_it(tmp_path):
    rows = [
        {"uuid": str(n), "parentUuid": str(n - 1), "type": "user", "message": {"content": str(n)}}
        for n in range(4)
    ]
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)).replace('"2"}', ""))
    assert [said.text for said in claude_sessions.read(path)] == ["0", "1", "3"]
