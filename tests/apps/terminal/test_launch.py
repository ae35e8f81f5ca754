import pytest

from dsh_plugins.testing import call, open_terminal, say

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("task", ["Fix the " + "long " * 100 + "tests", "修复测试", "continue"])
def test_a_task_needs_no_command_and_c_goes_on(dsh, task):
    dsh.script(say("first reply"), say("second reply"))
    with open_terminal(dsh, task, "--effort", "low") as terminal:
        terminal.shows("first reply")
    with open_terminal(dsh, "-c", "and more") as terminal:
        terminal.shows("second reply")
    assert task.encode() in dsh.requests[1].body and b"and more" in dsh.requests[1].body


def test_a_mistyped_command_is_not_taken_for_a_task(dsh):
    assert "Did you mean 'headless'?" in dsh.run("hedless", "Fix the tests").stderr
    assert "several words in quotes" in dsh.run("zzz", "the", "tests").stderr
    assert "as a task, run `dsh terminal hello`" in dsh.run("hello").stderr
    assert "no command or profile 'a b'" in dsh.run("--profile", "a b").stderr
    dsh.file(dsh.home / "profiles/my own/profile.yml", "extends: headless")
    dsh.script(say("from my profile"))
    assert "from my profile" in dsh.run("my own", "Go.").stdout


def test_in_a_terminal_a_lone_word_is_a_task_only_if_it_is_unlike_any_command(dsh):
    plugin = """
async def greet(args):
    print("greetings")

def apply(ctx):
    ctx.on("cli/commands", lambda add: add("greet", greet) and None)
"""
    dsh.file(dsh.home / "greet.py", plugin)
    dsh.file(dsh.home / "cordis.patch.yml", "- insert: [{name: ./greet.py}]")
    outputs = {"greet": "greetings", "gret": "Did you mean 'greet'?", "update": "no command"}
    for word, output in outputs.items():
        with open_terminal(dsh, word) as terminal:
            terminal.shows(output)
    assert not dsh.requests


def test_the_offer_to_import_does_not_cover_a_first_task(dsh):
    dsh.file(dsh.user_home / ".codex/config.toml", '[mcp_servers.notes]\ncommand = "true"')
    dsh.script(call("bash", command="echo live$((6*7)); sleep 600"))
    with open_terminal(dsh, "Go on") as terminal:
        terminal.shows("live42")
        assert "Run `dsh import`" in " ".join(terminal.text.split())
