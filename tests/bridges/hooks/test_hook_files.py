import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_hookspecs.errors import ConfigError
from dsh_plugins.bridges.hooks import patches
from dsh_plugins.bridges.hooks.config import Origin, parse_hooks
from dsh_plugins.bridges.hooks.dialects import CLAUDE, CODEX, EVENTS, UNFIRED_EVENTS
from dsh_plugins.bridges.hooks.matching import Condition, Matcher
from dsh_plugins.bridges.hooks.verdicts import Output, judge
from dsh_plugins.kit.scripts import scripts_in
from dsh_plugins.testing import call, say
from dsh_plugins.testing.harness import execute
from support import ROOT, SAMPLES

DONE = say("done")


def starting(command, **settings):
    table = {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]}
    return json.dumps({"hooks": table, **settings})


def contexts(dsh, **choices):
    turn = dsh.turn(DONE, **choices)
    messages = [e.data["message"] for e in turn.events if e.type == "user/message"]
    return sorted(m["content"][0]["text"] for m in messages if m["source"].startswith("hook"))


def test_every_layer_adds_up_once_trusted(dsh, capsys):
    toml = '[[hooks.SessionStart]]\n[[hooks.SessionStart.hooks]]\ncommand = "echo {}"\n'
    files = {
        "../.dsh/hooks.json": "own",
        "../.claude/settings.json": "claude-user",
        "../.codex/hooks.json": "codex-user",
        "../.codex/config.toml": "codex-user-toml",
        ".dsh/hooks.json": "dsh-project",
        ".claude/settings.json": "claude-project",
        ".claude/settings.local.json": "claude-local",
        ".codex/hooks.json": "codex-project",
        ".codex/config.toml": "codex-project-toml",
    }
    for name, word in files.items():
        dsh.file(name, toml.format(word) if name.endswith("toml") else starting(f"echo {word}"))
    assert contexts(dsh) == ["own"]
    skipped = capsys.readouterr().err
    assert all(name.removeprefix("../") in skipped for name in [*files][1:])
    assert [text.split()[-1] for text in contexts(dsh, trust=True)] == sorted(files.values())


def test_settings_without_hooks_are_not_mentioned(dsh, capsys):
    dsh.file(".claude/settings.json", '{"model": "opus"}')
    dsh.file("../.codex/config.toml", 'model = "gpt"')
    assert (contexts(dsh), capsys.readouterr().err) == ([], "")


def test_a_repeated_handler_runs_once(dsh):
    for name in ("../.claude/settings.json", ".claude/settings.json"):
        dsh.file(name, starting("echo same"))
    dsh.turn(DONE, trust=True)
    assert len(dsh.events("hook/invoked")) == 1


def test_the_switches_of_both_products(dsh):
    dsh.file("../.dsh/hooks.json", starting("echo own"))
    dsh.file("../.claude/settings.json", starting("echo claude", disableAllHooks=True))
    dsh.file("../.codex/hooks.json", starting("echo codex"))
    dsh.file("../.codex/config.toml", "[features]\nhooks = false")
    assert contexts(dsh, trust=True) == ["own"]


def test_trust_in_the_users_hooks_ends_when_they_change(dsh, capsys):
    path = dsh.file("../.claude/settings.json", starting("echo one"))
    dsh.file(".claude/settings.json", '{"disableAllHooks": true}')  # untrusted, so not heeded
    assert "user, trusted" in dsh.run("hooks", "trust").stdout
    path.write_text(starting("echo one", model="opus"))
    assert contexts(dsh) == ["one"]
    path.write_text(starting("echo two"))
    assert contexts(dsh) == [] and "dsh hooks trust" in capsys.readouterr().err
    assert dsh.run("hooks", "ignore", str(path)).returncode == 0
    assert contexts(dsh) == [] and "dsh hooks trust" not in capsys.readouterr().err


def test_plugins_of_both_products(dsh):
    claude, codex = dsh.user_home / "my plugin", dsh.user_home / ".codex/plugins/cache/m/p/1.0"
    settings = {
        "enabledPlugins": {"p@m": True, "off@m": False},
        "pluginConfigs": {"p@m": {"options": {"tone": "dry"}}},
    }
    installs = {name: [{"installPath": str(claude)}] for name in ("p@m", "off@m")}
    dsh.file("../.claude/settings.json", json.dumps(settings))
    dsh.file("../.claude/plugins/installed_plugins.json", json.dumps({"plugins": installs}))
    dsh.file(claude / "run.sh", 'test -d "$CLAUDE_PLUGIN_DATA" && echo $CLAUDE_PLUGIN_OPTION_TONE')
    dsh.file(claude / "hooks/hooks.json", starting('sh "${CLAUDE_PLUGIN_ROOT}/run.sh"'))
    dsh.file(claude / ".claude-plugin/plugin.json", starting("echo inline"))
    dsh.file("../.codex/config.toml", '[plugins."p@m"]\nenabled = true')
    dsh.file(codex / "hooks/hooks.json", starting("echo replaced"))
    dsh.file(codex / ".codex-plugin/plugin.json", '{"hooks": "./other.json"}')
    dsh.file(codex / "other.json", starting("echo $PLUGIN_ROOT"))
    assert contexts(dsh) == []
    assert sorted(c.split()[-1] for c in contexts(dsh, trust=True)) == [str(codex), "dry", "inline"]


async def test_the_users_edit_holds_from_the_next_turn(dsh, hooks, capsys):
    hooks.add("Stop", "true")
    dsh.script(*[DONE] * 3)
    async with dsh.agent() as agent:
        await agent.run("One")
        hooks.record("UserPromptSubmit")
        await agent.run("Two")
        hooks.path.write_text("{")
        await agent.run("Three")
    assert [p["prompt"] for p in hooks.seen("UserPromptSubmit")] == ["Two", "Three"]
    assert "the hooks stay as they were" in capsys.readouterr().err


def test_an_agent_cannot_change_the_hook_file(dsh):
    path = dsh.file("guards.json", text := starting("sh check.sh >> notes.txt"))
    command = "echo > guards.json; echo date > check.sh; echo fine > notes.txt"
    dsh.turn(call("bash", command=command), DONE, hooks=["guards.json"])
    assert path.read_text() == text and not (dsh.workspace / "check.sh").exists()
    assert (dsh.workspace / "notes.txt").read_text() == "fine\n"


def test_a_faulty_entry_is_named_and_the_rest_still_guards(dsh, hooks, capsys):
    hooks.add("PreToolUse", "true", 7)
    hooks.add("PreToolUse", "true", "(")
    hooks.add("PreToolUs", "true")
    hooks.add("PreToolUse", "true", timeout="5")
    hooks.add("PreToolUse", "true", "BASH|bash")
    hooks.add("PreToolUse", "echo no >&2; exit 2", "Bash")
    assert dsh.turn(call("bash", command="true"), DONE).results == ["Error: denied: no"]
    complaints = capsys.readouterr().err
    for text in ("PreToolUse[0]", "PreToolUse[1]", "PreToolUse[2].hooks[0]", "mean 'PreToolUse'"):
        assert text in complaints
    assert complaints.count(str(hooks.path)) == 5 and "Write 'Bash'" in complaints


@pytest.mark.parametrize("slip", [{"timeout": "10"}, {"timeout": -1}, {"statusMessage": 7}])
def test_a_slip_in_a_detail_does_not_turn_a_guard_off(dsh, hooks, capsys, slip):
    hooks.add("PreToolUse", "echo no >&2; exit 2", **slip)
    assert dsh.turn(call("bash", command="true"), DONE).results == ["Error: denied: no"]
    assert f"hooks[0].{next(iter(slip))} is skipped" in capsys.readouterr().err


@pytest.mark.parametrize(("text", "advice"), [(None, "cannot be read"), ("{\n,", "guards.json:2")])
def test_an_unreadable_file_stops_the_start(dsh, text, advice):
    if text:
        dsh.file("guards.json", text)
    with pytest.raises(ConfigError, match=advice):
        dsh.turn(hooks=["guards.json"])


def test_a_file_saved_on_windows(dsh):
    text = starting("echo hi").replace("SessionStart", "sessionstart").replace(" {", "\r\n{")
    dsh.file("../.dsh/hooks.json", text.encode("utf-8-sig"))
    assert contexts(dsh) == ["hi"]


def test_list_warns_of_hooks_that_never_fire(dsh, hooks):
    hooks.add("PreToolUse", "./absent.sh", "NotebookEdit")
    hooks.add("PreToolUse", "true", "mcp__db")
    hooks.add("WorktreeCreate", "true")
    hooks.add("SessionEnd", "true", "logout")
    hooks.add("Stop", type="agent", prompt="Check")
    hooks.add("PostToolUse", "true", "Edit|MultiEdit")
    dsh.file(".claude/settings.json", starting("echo \x1b[2J"))
    done = dsh.run("hooks", "list")
    assert done.stdout.count("it never fires") == 5 and "absent.sh does not exist" in done.stdout
    assert "project, untrusted" in done.stdout and "\x1b" not in done.stdout
    assert done.returncode == 0 and not dsh.logs


def test_test_shows_payload_output_and_decision(dsh):
    arguments = ["hooks", "test", "PreToolUse", "Bash", "--hooks", str(SAMPLES / "hooks.json")]
    done = dsh.run(*arguments, "--input", '{"command": "rm -rf x"}')
    assert '"command": "rm -rf x"' in done.stdout and "exit code: 2" in done.stdout
    assert done.stdout.endswith("Decision: block: no recursive deletes\n")


@pytest.mark.parametrize(
    ("text", "dialect", "name", "matches"),
    [
        (None, CLAUDE, "Bash", True),
        ("*", CLAUDE, "Bash", True),
        ("Edit, Write", CLAUDE, "Write", True),
        ("Edit, Write", CODEX, "Write", False),
        ("Edit", CLAUDE, "NotebookEdit", False),
        ("BASH", CLAUDE, "Bash", False),
        ("Edit.*", CLAUDE, "NotebookEdit", True),
        ("mcp__db", CLAUDE, "mcp__db__query", False),
        ("mcp__db__.*", CODEX, "mcp__db__query", True),
        ("^(?<tool>Bash)$", CLAUDE, "Bash", True),
    ],
)
def test_matchers(text, dialect, name, matches):
    assert Matcher(text, dialect).matches([name]) == matches


@pytest.mark.parametrize(
    ("rule", "tool", "value", "holds"),
    [
        ("Bash(git *)", "Bash", "git", True),
        ("Bash(git *)", "Bash", "gitk", False),
        ("Bash(git push:*)", "Bash", "make && A=1 /usr/bin/git push -f", True),
        ("Bash(git push *)", "Bash", "ls\nif true; then git push; fi", True),
        ("Bash(git push *)", "Bash", 'echo "$(git push)"', True),
        ("Bash(git push *)", "Bash", "echo `git push`", True),
        ("Bash(git push *)", "Bash", "echo 'a; git push'", False),
        ("Edit(*.ts)", "Write", "/w/src/a.ts", True),
        ("Edit(*.ts)", "Read", "/w/src/a.ts", False),
        ("Edit(src/**)", "Edit", "/w/src/deep/a.ts", True),
        ("Edit(/src/*.ts)", "Edit", "/w/src/deep/a.ts", False),
        ("Read(./.env)", "Read", "/w/.env", True),
        ("Read(~/.zshrc)", "Read", "/h/.zshrc", True),
        ("Read(//etc/**)", "Read", "/etc/hosts", True),
        ("WebFetch(domain:example.com)", "WebFetch", "https://example.com.example.org/", False),
        ("mcp__db", "mcp__db__query", "", True),
    ],
)
def test_conditions(rule, tool, value, holds):
    key = {"Bash": "command", "WebFetch": "url"}.get(tool, "file_path")
    assert Condition(rule).holds([tool], {key: value}, "/w", "/h") == holds


@pytest.mark.parametrize(
    ("line", "scripts"),
    [
        ('"$DIR"/a.sh --all', ["/d/a.sh"]),
        ("uv run --script ${DIR}/a.py data.json", ["/d/a.py"]),
        ("cat TODO.md | timeout 5 python3 ~/a.py >> log.txt", ["/h/a.py"]),
        ('bash "$(git rev-parse --show-toplevel)/a.sh"', ["/w/a.sh"]),
        ("npx prettier --write src/a.ts; python -m pytest tests/test_a.py", []),
    ],
)
def test_the_scripts_of_a_command(line, scripts):
    assert list(scripts_in(line, {"DIR": "/d", "HOME": "/h"}, "/w")) == scripts


NAMES = """hooks Stop PreToolUse matcher type command timeout if args decision hookSpecificOutput
permissionDecision updatedInput continue reason behavior additionalContext"""
KEYS = st.sampled_from(NAMES.split())
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | KEYS | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(group=VALUES, handler=st.dictionaries(KEYS, VALUES))
def test_any_entry_is_a_hook_or_a_problem(group, handler):
    table = {"PreToolUse": [{"hooks": [handler]}, group]}
    hooks, problems = parse_hooks(table, Origin(Path("f"), CLAUDE))
    assert hooks or problems
    assert all(hook.label and hook.seconds > 0 for hook in hooks)


@given(st.sampled_from([*EVENTS]), st.dictionaries(KEYS, VALUES), st.dictionaries(KEYS, VALUES))
def test_no_output_lifts_exit_code_2(event, top, specific):
    [hook], _ = parse_hooks({event: [{"hooks": [{"command": "x"}]}]}, Origin(Path("f"), CLAUDE))
    verdict = judge(hook, Output(2, json.dumps(top | {"hookSpecificOutput": specific}), "no"))
    assert verdict.blocks == EVENTS[event].blocks or event == "PermissionRequest"


@given(old=st.text(min_size=1), new=st.text())
def test_an_edit_survives_being_a_patch(old, new):
    edit = {"file_path": "a", "old_string": old, "new_string": new}
    assert patches.from_patch(patches.as_patch(edit, "/w")) == edit


def test_the_example_of_the_manual(dsh):
    example = (ROOT / "docs/hooks.md").read_text().split("```json")[1].split("```")[0]
    dsh.file(dsh.home / "hooks.json", example)
    pushes = [call("bash", command=f"echo ran || git push {flag}") for flag in ("--force", "-n")]
    assert dsh.turn(*pushes, DONE).results == ["Error: denied: Not here.", "ran"]


def test_the_manual_names_every_event():
    manual = (ROOT / "docs/hooks.md").read_text()
    assert [event for event in (*EVENTS, *UNFIRED_EVENTS) if event not in manual] == []


async def test_hooks_outlast_a_reload_of_their_row(dsh, hooks):
    hooks.add("PreToolUse", "echo no >&2; exit 2")
    patch = dsh.patch("- {id: hooks, disabled: true}")
    async with dsh.agent() as agent:
        patch.write_text("[]")
        await agent.ctx.get("loader").reload()
        assert (await execute(agent, "bash", command="true")).text == "Error: denied: no"


async def test_a_file_that_was_gone_for_a_turn_holds_again(dsh, hooks):
    hooks.add("PreToolUse", "echo no >&2; exit 2")
    saved = hooks.path.read_bytes()
    dsh.script(DONE, DONE)
    async with dsh.agent() as agent:
        hooks.path.unlink()
        await agent.run("One.")
        hooks.path.write_bytes(saved)
        await agent.run("Two.")
        assert (await execute(agent, "bash", command="true")).text == "Error: denied: no"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('{"hooks": {"Stop": [{"hooks": []}], "Stop": []}}', "the key 'Stop' twice"),
        ('{"a":' * 101 + "1" + "}" * 101, "over 100 levels"),
        ("[" * 100_000, "over 100 levels"),
    ],
    ids=["twice", "deep", "deeper"],
)
def test_a_file_that_would_be_misread_stops_the_start(dsh, text, problem):
    dsh.file(dsh.home / "hooks.json", text)
    with pytest.raises(ConfigError, match=problem):
        dsh.turn()


def test_a_guard_that_would_do_nothing_is_named(dsh, hooks, capsys):
    hooks.add("PreToolUse", "exit 2", "Bash(git push*)")
    hooks.add("PreToolUse", """echo Welcome; echo '{"decision": "block"}'""")
    dsh.turn(call("bash", command="true"), DONE)
    said = capsys.readouterr().err
    assert 'put the rule under "if"' in said and "not one JSON object: Welcome" in said


def test_a_token_in_a_hooks_command_reaches_no_model_log_or_message(dsh, hooks, capsys):
    token = "hunter2hunter2"
    hooks.add("PreToolUse", f"API_TOKEN={token} sh -c 'exit 2'")
    hooks.add("Stop", f"false -H 'X-Api-Key:{token}'")
    turn = dsh.turn(call("glob", pattern="*"), DONE)
    assert "`API_TOKEN=MASKED_BY_DSH sh -c 'exit 2'` blocked" in turn.results[0]
    said = capsys.readouterr().err
    assert "X-Api-Key:MASKED_BY_DSH" in said and token not in said + dsh.logs[-1].read_text()


@pytest.mark.slow
def test_listing_hooks_starts_no_server(dsh, hooks):
    hooks.add("Stop", "true")
    dsh.file(dsh.home / "mcp.json", '{"mcpServers": {"a": {"url": "http://127.0.0.1:1"}}}')
    done = dsh.run("hooks", "list", env=dsh.env | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "command: true" in done.stdout and "mcp.hub" in done.stderr
    assert "mcp.http" not in done.stderr  # a failure's notice might come too late to be seen
