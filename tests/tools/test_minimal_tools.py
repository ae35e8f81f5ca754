import pytest
import trio

from dsh_hookspecs.agents import AgentOptions
from dsh_plugins.testing import execute
from dsh_plugins.tools.editor import Editor
from dsh_plugins.tools.persistent_bash import PersistentBash


@pytest.fixture
async def minimal(agent):
    await agent.ctx.plugin(PersistentBash)
    await agent.ctx.plugin(Editor)
    return agent


async def bash(agent, command):
    return (await execute(agent, "bash", command=command)).text


async def editor(agent, command, path, **arguments):
    return await execute(agent, "str_replace_editor", command=command, path=path, **arguments)


async def test_the_shell_keeps_its_state_for_one_agent_only(dsh, minimal):
    await bash(minimal, "mkdir sub; cd sub; name='a b'; greet() { echo \"hi $name\"; }")
    assert await bash(minimal, "greet; pwd >&2; false") == (
        f"hi a b\n{dsh.workspace}/sub\n[exit code: 1]"
    )
    other = await minimal.ctx.get("agents").start(AgentOptions())
    assert await bash(other, "cd /") == "" and await bash(other, "pwd") == str(dsh.workspace)


@pytest.mark.parametrize(
    "command",
    [
        "echo 'open",
        "cat",
        "exec >/dev/null 2>&1",
        "cat <<E\nunended",
        "printf 'a\\0'",
        "if",
        "set -x",
        "set -u; echo $nothing",
        "echo ${nothing:?}",
        "echo $((1 / 0))",
        "readonly a=1; a=2",
        "exec no-such-program",
        "kill -INT $$",
        "sleep 600 & kill %1; wait",
        "PS1='(venv) '; PROMPT_COMMAND='echo prompt'",
        "echo \"a!b\"\t'tab'",
    ],
)
async def test_no_command_derails_the_shell(minimal, command):
    await bash(minimal, "kept=yes")
    await bash(minimal, command)
    assert (await bash(minimal, "echo $kept")).splitlines()[-1] == "yes"


async def test_the_shell_leaves_no_history_in_the_workspace(dsh, minimal):
    await bash(minimal, "HISTFILE=$PWD/history; echo private")
    await bash(minimal, "exit")
    assert b"private" not in b"".join(path.read_bytes() for path in dsh.workspace.iterdir())


async def test_long_output_is_cut(minimal):
    text = await bash(minimal, "seq 500000")
    assert text.startswith("1\n2\n") and text.endswith("500000") and len(text) < 17_000


async def test_exit_and_cancellation_give_a_new_shell(dsh, minimal):
    assert (await bash(minimal, "a=1; echo bye; exit 4")).startswith("bye\nexit\n[exit code: 4]")
    assert await bash(minimal, "echo ${a-unset}; a=2") == "unset"
    async with trio.open_nursery() as nursery:
        nursery.start_soon(bash, minimal, "touch begun; sleep 600")
        while not (dsh.workspace / "begun").exists():
            await trio.sleep(0.01)
        nursery.cancel_scope.cancel()
    assert (await bash(minimal, "echo ${a-unset}")).startswith("unset\n[this ran in a new shell")


async def test_a_timeout_keeps_the_output(agent):
    await bash(agent, "true")
    await agent.ctx.plugin(PersistentBash, {"timeoutMs": 700})
    while (text := await bash(agent, "echo begun; sleep 600")).startswith("[timed out"):
        pass  # a busy machine had not got that far
    assert text.startswith("begun\n[timed out after 0.7 s. ")


async def test_the_shell_does_not_keep_permissions_that_were_taken_away(dsh, minimal):
    await bash(minimal, "true")
    policies = minimal.ctx.get("sandbox_policy")
    policies.adjust(lambda agent, policy: policy._replace(mode="read-only"))
    assert "other permissions" in await bash(minimal, "touch a")
    assert not (dsh.workspace / "a").exists()


async def test_the_editor_creates_views_and_replaces(dsh, minimal):
    await editor(minimal, "create", "a/b.txt", file_text="one\ntwo\nthree\n")
    dsh.file("a/c/deep.txt", ""), dsh.file(".hidden", "")
    assert (await editor(minimal, "view", ".")).value == "a\na/b.txt\na/c"
    assert (await editor(minimal, "create", "a/b.txt", file_text="")).error == "FS_EXISTS"
    await editor(minimal, "str_replace", "a/b.txt", old_str="two", new_str="2")
    assert (await editor(minimal, "view", "a/b.txt", view_range=[2, 2])).value["content"] == "2"
    assert (await editor(minimal, "view", "a/b.txt", view_range=[3, 1])).error == "INVALID_ARGS"
    assert (await editor(minimal, "insert", "a/b.txt", new_str="x")).error == "INVALID_ARGS"
    outside = await editor(minimal, "create", str(dsh.user_home / "x"), file_text="")
    assert outside.error and not (dsh.user_home / "x").exists()


@pytest.mark.parametrize(
    ("before", "line", "after"),
    [
        (b"\xef\xbb\xbfa\r\n", 0, b"\xef\xbb\xbfx\r\ny\r\na\r\n"),
        (b"a\nb\n", 2, b"a\nb\nx\ny\n"),
        (b"a", 1, b"a\nx\ny"),
        (b"", 0, b"x\ny\n"),
        (b"a\n", 2, "INVALID_ARGS"),
    ],
)
async def test_insert(dsh, minimal, before, line, after):
    path = dsh.file("a", before)
    await editor(minimal, "view", "a")
    result = await editor(minimal, "insert", "a", insert_line=line, new_str="x\ny\n")
    assert (result.error or path.read_bytes()) == after
