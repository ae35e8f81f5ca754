"""`dsh acp`, with the protocol's official package as the editor."""

import asyncio
import contextlib
import json
import os
import sys
from pathlib import Path

import acp
import pytest
from acp import schema

from dsh_plugins.testing import Reply, call, fail, say
from gates import endless, working_in
from support import ROOT

WIDER = {"sandbox_permissions": "workspace-write", "justification": "It is the task."}


class Editor:
    def __init__(self, cwd):
        self.cwd, self.updates, self.asked, self.answers = str(cwd), [], [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append(tool_call)
        if (kind := self.answers.pop(0)) == "cancel":
            await self.agent.cancel(session_id=session_id)
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome())
        (id,) = [option.option_id for option in options if option.kind == kind]
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(option_id=id))

    async def create_elicitation(self, message, mode, **_):
        self.asked.append(mode.requested_schema.properties)
        if content := self.answers.pop(0):
            return schema.AcceptElicitationResponse(action="accept", content=content)
        return schema.DeclineElicitationResponse(action="decline")

    async def new(self, *servers):
        opened = await self.agent.new_session(cwd=self.cwd, mcp_servers=list(servers))
        self.id = opened.session_id
        return opened

    async def say(self, *parts):
        blocks = [
            schema.TextContentBlock(text=part) if isinstance(part, str) else part for part in parts
        ]
        return (await self.agent.prompt(session_id=self.id, prompt=blocks)).stop_reason

    def told(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.told(kind))

    async def until(self, kind):
        while not self.told(kind):
            await asyncio.sleep(0.01)
        return self.told(kind)[-1]


@contextlib.asynccontextmanager
async def editing(dsh, **capabilities):
    editor, program = Editor(dsh.workspace), str(Path(sys.executable).with_name("dsh"))
    options = {"env": dsh.env, "cwd": dsh.user_home, "use_unstable_protocol": True}
    start = acp.spawn_agent_process(editor, program, "acp", **options)
    async with start as (editor.agent, _):
        editor.hello = await editor.agent.initialize(
            protocol_version=acp.PROTOCOL_VERSION,
            client_capabilities=schema.ClientCapabilities(**capabilities),
        )
        yield editor


def on_asyncio(test):
    """The package only logs a message that does not fit its schema."""

    def run(dsh, caplog):
        asyncio.run(test(dsh))
        assert not caplog.records and not working_in(dsh.workspace)

    return run


@on_asyncio
async def test_a_turn_is_shown_live_and_again_when_loaded(dsh):
    path = dsh.file("a.py", "one\ntwo\n")
    dsh.script(
        Reply("Looking", [("read", {"file_path": "a.py"})], reasoning="Hmm", pieces=2),
        call("todo_write", todos=[{"content": "Edit", "status": "in_progress"}]),
        call("edit", file_path="a.py", old_string="two", new_string="@@ three"),
        call("write", file_path="b.py", content="new\n"),
        call("bash", command="echo '```'; exit 3"),
        say(" done"),
    )
    link = schema.ResourceContentBlock(name="a b.py", uri="file:///src/a%20b.py")
    contents = schema.TextResourceContents(uri="file:///notes.md#L1:2", text="the notes")
    note = schema.EmbeddedResourceContentBlock(resource=contents)
    async with editing(dsh) as live:
        assert live.hello.agent_capabilities.load_session
        await live.new()
        assert await live.say("Fix ", link, note) == "end_turn"
        assert (await live.until("usage_update")).cost.amount > 0
        id = live.id
        await live.new()  # nothing is said here, so it is not kept
    sent = str(dsh.requests[0].json["messages"])
    assert "(/src/a b.py)" in sent and "/notes.md#L1:2" in sent and "the notes" in sent

    async with editing(dsh) as loaded:
        (listed,) = (await loaded.agent.list_sessions(cwd=loaded.cwd)).sessions
        assert listed.session_id == id and listed.title.startswith("Fix")
        with pytest.raises(acp.RequestError, match="works in"):
            await loaded.agent.load_session(cwd=str(dsh.user_home), session_id=id, mcp_servers=[])
        await loaded.agent.load_session(cwd=loaded.cwd, session_id=id, mcp_servers=[])
        assert loaded.text("user_message_chunk").startswith("Fix")
        loaded.id = (await loaded.agent.fork_session(session_id=id, cwd=loaded.cwd)).session_id
        dsh.script(say("!"))
        await loaded.say("More")
        assert len(dsh.requests[-1].tool_results()) == 5

    for editor in (live, loaded):
        assert editor.text().removesuffix("!") == "Looking done"
        assert editor.text("agent_thought_chunk") == "Hmm"
        assert [(e.content, e.status) for e in editor.told("plan")[0].entries] == [
            ("Edit", "in_progress")
        ]
        calls, updates = editor.told("tool_call"), editor.told("tool_call_update")
        results = [each for each in updates if each.status != "in_progress"]  # not live output
        assert [call.kind for call in calls] == ["read", "think", "edit", "edit", "execute"]
        assert (calls[0].title, calls[0].locations[0].path) == ("read a.py", str(path))
        assert [r.tool_call_id for r in results] == [c.tool_call_id for c in calls]
        diffs = [(r.content[0].old_text, r.content[0].new_text) for r in results[2:4]]
        assert diffs == [("one\ntwo\n", "one\n@@ three\n"), (None, "new\n")]
        assert results[4].status == "failed"
        assert results[4].content[0].content.text.startswith("````\n```")


@on_asyncio
async def test_modes_and_permission_requests(dsh):
    def write(name):
        return call("write", file_path=name, content="new\n", **WIDER)

    async with editing(dsh) as editor:
        assert (await editor.new()).modes.current_mode_id == "workspace-write"
        await editor.agent.set_session_mode(session_id=editor.id, mode_id="read-only")
        editor.answers = ["allow_once", "reject_once", "allow_always", "cancel"]
        dsh.script(write("a"), write("b"), write("c"), write("c"), write("d"))
        assert await editor.say("Write") == "cancelled"
        assert sorted(os.listdir(dsh.workspace)) == ["a", "c"]
        assert editor.asked[0].tool_call_id == editor.told("tool_call")[0].tool_call_id
        reason, detail = (item.content.text for item in editor.asked[0].content)
        assert "It is the task." in reason and "+new" in detail

        await editor.agent.set_session_mode(session_id=editor.id, mode_id="workspace-write")
        await editor.agent.set_config_option(session_id=editor.id, config_id="mode", value="plan")
        editor.answers = ["allow_once"]
        dsh.script(call("exit_plan_mode", plan="# Steps"), say("Going"))
        await editor.say("Plan")
        assert editor.asked[-1].content[1].content.text == "# Steps"
        modes = [update.current_mode_id for update in editor.told("current_mode_update")]
        assert modes[-2:] == ["plan", "workspace-write"]
        with pytest.raises(acp.RequestError, match="read-only"):
            await editor.agent.set_session_mode(session_id=editor.id, mode_id="readonly")


@on_asyncio
async def test_an_editor_that_shows_forms_gets_the_models_questions(dsh):
    colours = [{"label": "Red"}, {"label": "Blue", "description": "Calm"}]
    questions = [
        {"id": "one", "question": "Which?", "options": colours},
        {"id": "all", "question": "And?", "options": colours, "multi_select": True},
        {"id": "why", "question": "Why?"},
    ]
    dsh.script(*[call("ask_user_question", questions=questions)] * 2, say("Done"))
    async with editing(dsh, elicitation={"form": {}}) as editor:
        await editor.new()
        editor.answers = [{"choice1": "Blue", "choice2": ["Red"], "words3": "Taste"}, None]
        await editor.say("Ask")
    assert [option.const for option in editor.asked[0]["choice1"].one_of] == ["Red", "Blue"]
    answered, declined = dsh.requests[-1].tool_results()
    assert json.loads(answered)["answers"] == [
        {"id": "one", "selected": ["Blue"]},
        {"id": "all", "selected": ["Red"]},
        {"id": "why", "selected": [], "custom": "Taste"},
    ]
    assert "no answer" in declined


@on_asyncio
async def test_commands_models_failures_and_cancelling(dsh):
    async with editing(dsh) as editor:
        await editor.new()
        commands = (await editor.until("available_commands_update")).available_commands
        assert {"model", "plan", "compact"} <= {command.name for command in commands}
        assert await editor.say("/model high") == "end_turn" and "high effort" in editor.text()
        changed = await editor.agent.set_config_option(
            session_id=editor.id, config_id="model", value="deepseek/other"
        )
        values = [option.current_value for option in changed.config_options]
        assert values == ["workspace-write", "deepseek/other", "high"]

        dsh.script(fail(401, "bad key"), endless(), say("Cut", out_of_tokens=True))
        with pytest.raises(acp.RequestError, match=r"AUTH.*bad key"):
            await editor.say("Work")
        assert dsh.requests[0].json["model"] == "other"
        assert "ask_user_question" not in dsh.requests[0].tool_names()
        editor.updates.clear()
        talking = asyncio.create_task(editor.say("Talk"))
        await editor.until("agent_message_chunk")
        await editor.agent.cancel(session_id=editor.id)
        assert [await editor.say("/etc/hosts is wrong"), await talking] == [
            "max_tokens",
            "cancelled",
        ]


@pytest.mark.slow
@on_asyncio
async def test_the_editors_mcp_servers_serve_that_session_and_its_subagents(dsh):
    sample = [str(ROOT / "tests/bridges/mcp_sample.py"), "stdio"]
    server = schema.McpServerStdio(name="sample", command=sys.executable, args=sample, env=[])
    async with editing(dsh) as editor:
        await editor.new(server)
        while "ready" not in editor.text():
            await editor.say("/mcp")
            await asyncio.sleep(0.1)
        add = call("mcp__sample__add", a=2, b=3)
        dsh.script(call("subagent", prompt="Add"), add, say("Five"), say("Done"), say("Hello"))
        await editor.say("Add")
        assert "5" in editor.told("tool_call_update")[0].content[0].content.text
        assert "Five" not in editor.text()
        await editor.agent.close_session(session_id=editor.id)
        assert not working_in(dsh.workspace)
        await editor.new()
        await editor.say("Hi")
        assert "mcp__sample__add" not in dsh.requests[-1].tool_names()


@on_asyncio
async def test_a_missing_key_asks_the_editor_to_sign_in(dsh):
    key = dsh.env.pop("DEEPSEEK_API_KEY")
    async with editing(dsh, auth=schema.AuthCapabilities(terminal=True)) as editor:
        (method,) = editor.hello.auth_methods
        await editor.new()
        for refused in (editor.say("Hi"), editor.agent.authenticate(method_id=method.id)):
            with pytest.raises(acp.RequestError, match="DEEPSEEK_API_KEY") as raised:
                await refused
            assert raised.value.code == acp.RequestError.auth_required().code
        assert dsh.run("acp", *method.args, input=key).returncode == 0
        await editor.agent.authenticate(method_id=method.id)
        dsh.script(say("Hello"))
        assert await editor.say("Hi") == "end_turn"


@on_asyncio
async def test_a_refused_prompt_is_forgotten_and_the_cost_adds_up_after_a_load(dsh):
    dsh.script(say("One"), fail(400, "Content Exists Risk"), say("Two", usage=(1, 1, 0)))
    async with editing(dsh) as first:
        await first.new()
        assert [await first.say("Hi"), await first.say("Forbidden")] == ["end_turn", "refusal"]
        before = (await first.until("usage_update")).cost.amount
    async with editing(dsh) as second:
        second.id = first.id
        await second.agent.load_session(cwd=second.cwd, session_id=first.id, mcp_servers=[])
        await second.say("More")
        assert (await second.until("usage_update")).cost.amount > before
    assert b"Forbidden" not in dsh.requests[-1].body and b"One" in dsh.requests[-1].body


@on_asyncio
async def test_an_attached_file_is_no_part_of_a_command(dsh):
    text = "Run black --check touch ran"
    notes = schema.TextResourceContents(uri="file:///notes.md", text=text)
    dsh.script(say("tried"))
    async with editing(dsh) as editor:
        await editor.new()
        file = schema.EmbeddedResourceContentBlock(resource=notes)
        await editor.say("/goal Follow ", file, " --rounds 1")
    goal = dsh.events("goal/change")[-1].data["goal"]
    assert (goal["objective"], goal["check"]) == ("Follow /notes.md", "")
    assert text.encode() in dsh.requests[0].body


@on_asyncio
async def test_a_refused_command_is_forgotten_with_its_file(dsh):
    notes = schema.TextResourceContents(uri="file:///notes.md", text="Forbidden")
    file = schema.EmbeddedResourceContentBlock(resource=notes)
    dsh.script(fail(400, "Content Exists Risk"), say("Two"))
    async with editing(dsh) as editor:
        await editor.new()
        assert await editor.say("/plan Follow ", file) == "refusal"
        await editor.say("More")
    assert [b"Forbidden" in request.body for request in dsh.requests] == [True, False]
