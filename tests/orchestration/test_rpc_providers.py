"""The providers `acp` and `dsh-sdk`, each with a real program at the other end."""

import json
import sys
from pathlib import Path

import pytest
import trio

from dsh_hookspecs.subagents import Role
from dsh_plugins.testing import call, say
from gates import working_in

OWN_ACP = {
    "command": [str(Path(sys.executable).with_name("dsh")), "acp"],
    "apiKeyEnv": "DEEPSEEK_API_KEY",
    "homeVariable": "DSH_HOME",
}
OWN_ACP["command"] += ["--permission", "danger-full-access"]
CONFIGS = {"acp": OWN_ACP, "dsh-sdk": {}}


def enable(dsh, kind, config):
    dsh.patch(json.dumps([{"id": f"subagent-{kind}", "disabled": False, "config": config}]))


async def delegate(agent, kind, prompt="Work", **role):
    return await agent.ctx.get("subagents").run(agent, Role(kind, kind, **role), "job", prompt)


@pytest.mark.slow
@pytest.mark.parametrize("kind", CONFIGS)
def test_a_child_works_inside_the_sandbox_is_paid_for_and_goes_on(dsh, cast, kind):
    enable(dsh, kind, CONFIGS[kind])
    outside = dsh.user_home / "outside"
    cast(
        PARENT=[
            call("subagent", prompt="CHILD one", subagent_type=kind),
            lambda request: call(
                "send_message",
                subagent_id=request.tool_results()[0].split()[0],
                message="CHILD two",
            ),
            say("Waiting"),
            say("Both done"),
        ],
        CHILD=[call("bash", command=f"touch inside {outside}"), say("First"), say("Second")],
    )
    turn = dsh.turn(task="PARENT")
    assert turn.results[0].endswith("answers:\nFirst")
    assert (dsh.workspace / "inside").exists() and not outside.exists()
    assert "CHILD one" in str(cast.requests["CHILD"][-1].json)
    assert cast.heard("PARENT").endswith("answers:\nSecond")
    assert turn.answer == "Both done"
    charges = [event.data["cost"] for event in turn.events if event.type == "llm/estimated"]
    assert len(charges) >= 2 and all(cost > 0 for cost in charges)


@pytest.mark.parametrize("kind", CONFIGS)
async def test_cancelling_leaves_no_process(dsh, kind):
    enable(dsh, kind, CONFIGS[kind])
    dsh.script(call("bash", command="mkdir deep; cd deep; touch started; sleep 600"))
    async with dsh.agent() as agent:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(delegate, agent, kind)
            while not (dsh.workspace / "deep/started").exists():
                await trio.sleep(0.02)
            nursery.cancel_scope.cancel()
        while working_in(dsh.workspace / "deep"):
            await trio.sleep(0.02)
        assert agent.session.latest("subagent/end")["reason"]["kind"] == "aborted"


@pytest.mark.parametrize("sign", " =")
async def test_a_second_dsh_can_read_its_patch_in_the_users_home(dsh, sign):
    patch = dsh.file(dsh.user_home / "reviewer.yml", "- {id: tool-bash, disabled: true}")
    enable(dsh, "dsh-sdk", {"args": f"--patch{sign}{patch}".split()})
    dsh.script(say("Read"))
    async with dsh.agent() as agent:
        assert (await delegate(agent, "dsh-sdk")).text == "Read"
    assert "bash" not in dsh.requests[0].tool_names()


async def test_a_second_dsh_takes_a_persona_and_a_schema(dsh):
    enable(dsh, "dsh-sdk", {})
    dsh.script(call("structured_output", value=4))
    async with dsh.agent() as agent:
        role = {"persona": "You count.", "output_schema": {"type": "integer"}}
        assert (await delegate(agent, "dsh-sdk", **role, permission="read-only")).value == 4
    assert "You count." in str(dsh.requests[0].json)


@pytest.mark.slow
@pytest.mark.parametrize(("approve", "chosen"), [(True, "allow_once"), (False, "reject_once")])
async def test_an_agent_on_the_official_package(dsh, approve, chosen):
    command = [sys.executable, str(Path(__file__).with_name("acp_sample.py"))]
    enable(dsh, "acp", {"name": "sample", "command": command, "approve": approve})
    async with dsh.agent() as agent:
        outcome = await delegate(agent, "sample")
        assert (outcome.end.kind, outcome.text) == ("completed", f"Work: {chosen}")
        assert agent.ctx.get("meter").run(agent).cost is None


async def test_failures_name_the_program_and_hide_its_key(dsh):
    command = ["sh", "-c", "echo no use for $DEEPSEEK_API_KEY >&2; exit 3"]
    enable(dsh, "acp", {"command": command, "apiKeyEnv": "DEEPSEEK_API_KEY"})
    async with dsh.agent() as agent:
        message = (await delegate(agent, "acp")).end.message
        assert message.startswith("acp failed: it ended with exit code 3: no use for")
        assert dsh.env["DEEPSEEK_API_KEY"] not in message
        assert "no list of tools" in (await delegate(agent, "acp", tools=["read"])).end.message
