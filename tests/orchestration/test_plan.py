import fcntl

import pytest
import trio

from dsh_hookspecs.agents import AgentOptions
from dsh_hookspecs.approval import Answer
from dsh_plugins.kit import tool
from dsh_plugins.testing import call, execute, say
from support import wait_until

WRITE = call("write", file_path="a", content="1")
PLAN = call("exit_plan_mode", plan="# Write a")


async def test_nothing_is_written_by_any_way(dsh, answering):
    @tool
    async def deploy() -> None:
        """A plugin's tool, which no sandbox holds."""
        (dsh.workspace / "deployed").touch()

    user = answering()
    dsh.script(call("bash", command="touch child"), say("tried"))
    async with dsh.agent(deploy, user, plan=True, permission="danger-full-access") as agent:
        wider = {"sandbox_permissions": "danger-full-access", "justification": "please"}
        await execute(agent, "write", file_path="file", content="")
        refused = await execute(agent, "bash", command="touch wider", **wider)
        assert refused.text.endswith("sandbox_permissions has no effect.]")
        await execute(agent, "workflow", script="open('script', 'w')")
        await execute(agent, "subagent", prompt="Go")
        assert (await execute(agent, "deploy")).error == "TOOL_DENIED"
        word = "sandbox_permissions"
        assert (await execute(agent, "bash", command=f"echo {word}")).text == word
    assert not list(dsh.workspace.iterdir()) and not user.requests and len(dsh.requests) == 2


def test_only_approval_ends_it_and_the_cache_holds(dsh, answering):
    user = answering(Answer("rejected", "Shorter."), Answer("once"))
    steps = PLAN, WRITE, PLAN, WRITE, say("done")
    results = dsh.turn(*steps, plugins=[user], plan=True).results
    assert "Shorter." in results[0] and "plan mode is on" in results[1] and "Created" in results[3]
    assert (user.requests[0].kind, user.requests[0].detail) == ("plan", "# Write a")
    first, last = dsh.requests[0].json, dsh.requests[-1].json
    assert last["messages"][: len(first["messages"])] == first["messages"]
    assert last["tools"] == first["tools"] and b"Plan mode is off" in dsh.requests[-1].body


def test_unattended_it_stays_on_also_after_a_resume(dsh):
    dsh.script(PLAN, say("# Write a"))
    assert dsh.run("headless", "--plan", "Plan it").stdout == "# Write a\n"
    assert "plan mode is on" in dsh.turn(WRITE, say("no"), resume=True).results[-1]
    assert "Created" in dsh.turn(WRITE, say("yes"), resume=True, plan=False).results[-1]


async def test_the_command_also_binds_a_shell_that_is_already_open(dsh):
    async with dsh.agent(mode="minimal") as agent:
        commands = agent.ctx.get("commands")
        await execute(agent, "bash", command="touch before")
        await commands.run(agent, "/plan")
        await execute(agent, "bash", command="touch during")
        await commands.run(agent, "/plan off")
        await execute(agent, "bash", command="touch after")
    assert sorted(path.name for path in dsh.workspace.iterdir()) == ["after", "before"]


@pytest.mark.parametrize("mode", ["standard", "minimal"])
async def test_what_was_started_before_it_stops_writing(dsh, backend, mode, capsys):
    def holds(name):
        """A lock tells whether its holder lives, in whichever sandbox."""
        with (dsh.workspace / name).open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    async def until(condition):
        await trio.to_thread.run_sync(wait_until, condition)

    dsh.patch("- {id: tool-terminal, disabled: false}")
    async with dsh.agent(mode=mode) as agent:
        bystander = await agent.ctx.get("agents").start(AgentOptions())
        await execute(bystander, "bash", command="flock other sleep 99 &")
        await execute(agent, "bash", command="setsid env -i PATH=$PATH flock loose sleep 99 &")
        names = ["loose"]
        if mode == "standard":
            await execute(agent, "bash", command="flock job sleep 99", run_in_background=True)
            await execute(agent, "terminal_open")
            await execute(agent, "terminal_send", sessionId="pty-1", text="flock pty sleep 99 &")
            names += ["job", "pty"]
        await until(lambda: all(map(holds, [*names, "other"])))
        await agent.ctx.get("commands").run(agent, "/plan")
        await until(lambda: not any(map(holds, names)))
        assert holds("other")
        assert (await execute(agent, "bash", command="echo on")).text.startswith("on")
    assert "stopped the jobs and shells" in capsys.readouterr().err


async def test_it_stops_a_child_that_is_at_work(dsh, cast):
    cast(KID=[gate := cast.gate()])
    async with dsh.agent() as agent:
        await execute(agent, "subagent", prompt="KID", run_in_background=True)
        await gate.wait()
        agent.ctx.get("plan").set(agent, True)
        await agent.idle()
        assert "[idle]" in (await execute(agent, "list_agents")).text
