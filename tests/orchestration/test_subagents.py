import contextlib
import json
import signal

import pytest
import trio
import trio.testing

from dsh_hookspecs.agents import AgentOptions
from dsh_hookspecs.subagents import Outcome, Role
from dsh_plugins.kit import TurnEnd
from dsh_plugins.testing import Reply, call, execute, fail, say
from support import git


def delegate(prompt="KID", **more):
    return call("subagent", prompt=prompt, **more)


def background(prompt="KID", **more):
    return delegate(prompt, run_in_background=True, **more)


def ends(events):
    return [e.data["reason"]["kind"] for e in events if e.type == "subagent/end"]


def test_a_child_sees_only_its_prompt_and_can_be_given_more_work(dsh, cast):
    cast(
        TOP=[delegate(), call("send_message", subagent_id="agent-1", message="KID again")],
        KID=[call("write", file_path="a", content="1"), say("one"), say("two")],
    )
    cast(TOP=[say("done")] * 2)
    turn = dsh.turn(task="TOP")
    assert turn.results[0] == "agent-1 answers:\none" and (dsh.workspace / "a").exists()
    assert b"TOP" not in cast.requests["KID"][0].body
    assert b'"one"' in cast.requests["KID"][2].body and cast.heard("TOP").endswith("two")
    assert "create_goal" not in cast.requests["KID"][0].tool_names()


def test_a_fork_extends_its_parents_request_so_the_cache_holds(dsh, cast):
    cast(
        TOP=[call("bash", command="echo seen"), call("subagent_fork", prompt="KID"), say("done")],
        KID=[say("copied")],
    )
    assert dsh.turn(task="TOP").results[-1].endswith("copied")
    parent, child = cast.requests["TOP"][1].json, cast.requests["KID"][0].json
    assert child["messages"][: len(parent["messages"])] == parent["messages"]
    assert child["tools"] == parent["tools"]


def test_children_of_one_reply_work_at_once(dsh, cast):
    gate = cast.gate(say("first"))
    both = Reply(calls=[("subagent", {"prompt": "ONE"}), ("subagent", {"prompt": "TWO"})])
    cast(TOP=[both, say("done")], ONE=[gate], TWO=[gate.opening(say("second"))])
    assert [text.split()[-1] for text in dsh.turn(task="TOP").results] == ["first", "second"]


def test_a_running_child_is_steered_and_reports(dsh, cast):
    gate = cast.gate(call("report", output="halfway"))
    steer = call("send_message", subagent_id="agent-1", message="use tabs")
    cast(
        TOP=[background(), gate.after(steer), gate.opening(say("wait")), say("a"), say("b")],
        KID=[gate, say("finished")],
    )
    dsh.turn(task="TOP")
    assert cast.heard("KID") == "use tabs"
    assert all(word in cast.requests["TOP"][-1].body for word in (b"halfway", b"finished"))


def test_interrupt_and_list_reach_a_grandchild(dsh, cast):
    gate = cast.gate()
    listing = call("list_agents", scope="descendants")
    stop = call("interrupt_agent", agent_id="agent-1")
    cast(
        TOP=[background(description="Middle"), gate.after(listing), stop, listing, say("done")],
        KID=[delegate("DEEP", description="Bottom")],
        DEEP=[gate],
    )
    turn = dsh.turn(task="TOP")
    assert turn.results[1] == "agent-1 [running] Middle\nagent-1.1 [running] Bottom"
    assert turn.results[3] == "agent-1 [idle] Middle"
    assert (turn.answer, ends(turn.events)) == ("done", ["aborted"])


@pytest.mark.parametrize("start", [delegate, background])
async def test_cancelling_the_parent_stops_the_child(dsh, cast, start):
    gate = cast.gate()
    cast(TOP=[start(), say("waiting")], KID=[gate])
    async with dsh.agent() as agent:
        agent.followup("TOP")
        await gate.wait()
        while start is background and agent.status == "running":
            await trio.sleep(0.01)
        agent.cancel()
        assert (await agent.idle()).kind == "aborted"
        assert list(agent.ctx.get("agents").live) == [agent.id]
        assert ends(agent.session.events) == ["aborted"]


async def test_a_child_ends_with_its_parent(dsh, cast):
    gate = cast.gate()
    cast(KID=[gate])
    async with dsh.agent() as agent:
        live = agent.ctx.get("agents").live
        agent.ctx.get("subagents").start(agent, Role(), "", "KID")
        await gate.wait()
        await agent.close()
        assert not live and ends(agent.session.events) == ["aborted"]


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ({}, "did not finish"),
        ({"subagent_type": "forc"}, "Did you mean 'fork'"),
        ({"model": "nowhere/x"}, "no provider 'nowhere'"),
        ({"schema": {"type": "strng"}}, "not a valid JSON Schema"),
        ({"worktree": True}, "takes a git repository"),
        ({"prompt": " "}, "empty"),
    ],
)
def test_a_failure_is_told_to_the_parent_which_goes_on(dsh, cast, arguments, told):
    cast(TOP=[delegate(**arguments), say("done")], KID=[fail(400, "refused")])
    turn = dsh.turn(task="TOP")
    assert turn.results[0].startswith("Error") and told in turn.results[0] and turn.answer == "done"


def test_a_failure_in_the_background_wakes_the_parent(dsh, cast):
    gate = cast.gate(fail(400, "refused"))
    cast(TOP=[background(description="Look"), gate.opening(say("a")), say("b")], KID=[gate])
    done = dsh.run("headless", "TOP")
    assert done.returncode == 0 and "agent-1 (Look) did not finish" in cast.heard("TOP")


def test_the_depth_is_limited(dsh):
    dsh.turn(*[delegate()] * 4, *[say("up")] * 4)
    assert "at most 3 deep" in dsh.requests[4].tool_results()[0] and len(dsh.logs) == 4


def test_a_child_spends_its_parents_budget(dsh, cast):
    cast(TOP=[delegate()], KID=[call("bash", command=f"echo {n}") for n in range(9)])
    assert dsh.turn(task="TOP", max_steps=3).end.kind == "limit" and len(dsh.requests) == 3


async def test_a_child_has_no_more_than_its_parent(dsh, cast):
    dsh.file(".dsh/agents/bold.md", "---\ndescription: x\npermission: danger-full-access\n---\n")
    cast(KID=[call("bash", command="touch made"), say("tried")])
    async with dsh.agent(permission="read-only") as agent:
        agent.ctx.tools.restrict(deny=["grep"])
        await execute(agent, "subagent", prompt="KID", subagent_type="bold")
    assert not (dsh.workspace / "made").exists() and len(dsh.requests) == 2
    assert {"grep", "glob"} & set(dsh.requests[0].tool_names()) == {"glob"}


def test_hooks_add_context_and_send_a_child_on(dsh, cast):
    def hooks(ctx):
        ctx.on("subagent/start", lambda child: f"Mind the gap, {child.id}.")
        ctx.on("subagent/stop", lambda outcome: "Say more." if outcome.text == "terse" else None)

    cast(TOP=[delegate(), delegate(), say("done")], KID=[say("terse"), say("full")])
    cast(KID=[say("terse")] * 9)
    results = dsh.turn(task="TOP", plugins=[hooks]).results
    assert cast.heard("KID", 0) == "KID\n\nMind the gap, agent-1." and results[0].endswith("full")
    assert "made it continue 8 times" in results[1]


def test_the_bridge_fires_its_subagent_hooks(dsh, cast):
    once = "grep -q 'stop_hook_active.: *true' || { echo KID, again >&2; exit 2; }"
    stop = [{"matcher": "general-purpose", "hooks": [{"type": "command", "command": once}]}]
    dsh.file(dsh.home / "hooks.json", json.dumps({"hooks": {"SubagentStop": stop}}))
    cast(TOP=[delegate(), say("done")], KID=[say("terse"), say("full")])
    assert dsh.turn(task="TOP").results[0].endswith("full")


async def test_a_plugin_adds_a_provider_that_cannot_be_steered(dsh):
    class Echo:
        name, description, busy = "echo", "Repeats it.", trio.Event()

        @contextlib.asynccontextmanager
        async def open(self, child):
            yield self

        async def run(self, prompt):
            await self.busy.wait()
            return Outcome(TurnEnd("completed"), prompt.upper())

        def steer(self, text):
            self.busy.set()
            return False

    dsh.script(say("heard"))
    async with dsh.agent() as agent:
        agent.ctx.get("subagents").register(Echo())
        await execute(agent, "subagent", prompt="one", subagent_type="echo", run_in_background=True)
        await trio.testing.wait_all_tasks_blocked()
        await execute(agent, "send_message", subagent_id="agent-1", message="two")
        await agent.idle()
    assert all(part in dsh.requests[0].body for part in (b"echo: Repeats it.", b"ONE\\n\\nTWO"))


def test_a_missing_program_is_named(dsh):
    dsh.patch("- {id: subagent-codex, disabled: false, config: {command: [no-such-codex]}}")
    dsh.env["OPENAI_API_KEY"] = "sk-unused"
    result = dsh.turn(delegate(subagent_type="codex"), say("done")).results[0]
    assert "no-such-codex" in result and "Install it" in result


def test_a_definition_of_claude_code_sets_persona_and_tools(dsh, cast, capsys):
    text = "\ufeff---\nname: reviewer\ndescription: Use when: reviewing\ntools: Read, Grep, Bash\n"
    text += "disallowedTools: Bash\nmodel: sonnet\n---\nBe {{strict}}.\n"
    dsh.file(".claude/agents/Review.md", text.replace("\n", "\r\n"))
    dsh.file(".claude/agents/odd.md", "---\ndescription: a: b\ntools:\n---\n")
    dsh.file(".claude/agents/git.md", "---\ndescription: x\ntools: Bash(git log:*)\n---\n")
    cast(
        TOP=[delegate(subagent_type="reviewer"), say("done")],
        KID=[call("bash", command="true"), say("fine")],
    )
    dsh.turn(task="TOP")
    first, second = cast.requests["KID"]
    assert b"- reviewer: Use when: reviewing" in cast.requests["TOP"][0].body
    assert b"- odd" not in cast.requests["TOP"][0].body
    assert first.tool_names() == ["grep", "read", "read_image"] and b"Be {{strict}}." in first.body
    assert "no tool 'bash'" in second.tool_results()[0]
    assert capsys.readouterr().err.count("git.md: Bash(git log:*) cannot be enforced") == 1


def test_a_worktree_keeps_a_childs_changes_apart_and_goes_if_unused(dsh, cast, backend, capsys):
    dsh.file("a.txt", "old")
    for command in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(dsh.workspace, *command)
    commit = "git -c user.name=A -c user.email=a@example.org commit -qam new"
    cast(
        TOP=[delegate(worktree=True), delegate("IDLE", worktree=True), say("done")],
        KID=[call("bash", command=f"echo new | tee a.txt ../../a.txt; {commit}"), say("ok")],
        IDLE=[say("nothing")],
    )
    used, unused, *_ = dsh.turn(task="TOP").results
    [branch] = git(dsh.workspace, "branch", "--format=%(refname:short)", "-l", "dsh/*").split()
    assert branch in used and "removed" in unused
    assert git(dsh.workspace, "show", f"{branch}:a.txt") == "new\n"
    assert len(git(dsh.workspace, "worktree", "list").splitlines()) == 2
    assert git(dsh.workspace, "status", "--porcelain") == capsys.readouterr().err == ""


def test_headless_waits_for_a_child_in_the_background(dsh, cast):
    gate = cast.gate(call("bash", command="true"))
    cast(TOP=[background(), gate.opening(say("interim")), say("final")], KID=[gate, say("found")])
    done = dsh.run("headless", "TOP")
    assert (done.returncode, done.stdout, done.stderr) == (0, "final\n", "")


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_after_a_signal_the_session_and_its_child_go_on(dsh, cast, number):
    gate = cast.gate()
    cast(TOP=[delegate()], KID=[call("bash", command="echo begun"), gate, say("finished")])
    with dsh.start("headless", "TOP") as process:
        assert gate.reached.wait(60)
        process.send_signal(number)
        assert process.wait() in (130, -9) and "Traceback" not in process.stderr.read()
    again = call("send_message", subagent_id="agent-1", message="KID, go on")
    cast(NEXT=[again, say("done"), say("done")])
    assert dsh.run("headless", "--continue", "NEXT").stdout == "done\n"
    assert cast.requests["KID"][-1].tool_results() == ["begun"]
    assert cast.heard("NEXT").endswith("finished")
    assert (b"harness stopped" in cast.requests["NEXT"][0].body) == (number == signal.SIGKILL)


async def test_children_keep_their_ids_over_a_reload(dsh):
    dsh.script(say("one"), say("two"))
    patch = dsh.patch("[]")
    async with dsh.agent() as agent:
        await execute(agent, "subagent", prompt="First")
        patch.write_text("- {id: subagent, merge: {maxDepth: 2}}")
        assert (await agent.ctx.get("loader").reload()).changed == ["subagent"]
        assert "agent-2 answers" in (await execute(agent, "subagent", prompt="Second")).text
        assert "agent-1 [idle] First" in (await execute(agent, "list_agents")).text


@pytest.mark.parametrize("ending", ["close", "interrupt", "answer"])
async def test_a_resumed_parent_hears_once_what_became_of_a_child(dsh, cast, ending):
    kid, top = cast.gate(say("found it")), cast.gate()
    cast(TOP=[background(), top], KID=[kid])
    async with dsh.agent() as agent:
        agent.followup("TOP")
        await kid.wait()
        await top.wait()
        if ending == "interrupt":
            agent.cancel()
            await agent.idle()
        elif ending == "answer":  # while the parent is busy with a request
            kid.open()
            await agent.ctx.get("subagents").children(agent)[0].stopped()
    cast(NEXT=[say("one"), say("two")])
    told = b"found it" if ending == "answer" else b"did not finish: it was interrupted"
    for _ in range(2):
        async with dsh.agent(resume=True) as agent:
            await agent.run("NEXT")
        assert cast.requests["NEXT"][-1].body.count(told) == 1


@pytest.mark.parametrize("interrupted", [False, True])
async def test_a_rewind_stops_a_child_and_leaves_no_word_of_it(dsh, cast, interrupted):
    gate = cast.gate(call("write", file_path="late", content="1"))
    cast(TOP=[background(), gate.after(say("waiting"))], KID=[gate, say("done")], NEXT=[say("ok")])
    async with dsh.agent() as agent:
        agent.followup("TOP")
        await gate.wait()
        while agent.status == "running":
            await trio.sleep(0.01)
        if interrupted:
            agent.cancel()
            await agent.idle()
        await agent.ctx.get("checkpoints").rewind(agent.session, 1)
        gate.open()
        await agent.idle()
        assert not (dsh.workspace / "late").exists()
        await agent.run("NEXT")
    assert b"agent-1" not in cast.requests["NEXT"][0].body


async def test_a_child_works_on_through_a_refused_prompt_and_a_fork(dsh, cast):
    refusal = {"type": "command", "command": "! grep -q SECRET || exit 2"}
    hooks = {"hooks": {"UserPromptSubmit": [{"hooks": [refusal]}]}}
    dsh.file(dsh.home / "hooks.json", json.dumps(hooks))
    gate = cast.gate(say("found it"))
    cast(TOP=[background(), gate.after(say("waiting")), say("done")], KID=[gate], COPY=[say("ok")])
    async with dsh.agent() as agent:
        agent.followup("TOP")
        await gate.wait()
        agent.followup("SECRET")
        while agent.status == "running":
            await trio.sleep(0.01)
        fork = agent.ctx.get("session_query").fork(agent.id)
        gate.open()
        await agent.idle()
    assert cast.heard("TOP").endswith("found it")
    async with dsh.boot() as ctx:
        await (await ctx.agents.start(AgentOptions(session_id=fork.id, resume=True))).run("COPY")
    assert b"agent-1 belongs to the session" in cast.requests["COPY"][0].body
