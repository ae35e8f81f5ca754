import base64
import io

import pytest
from PIL import Image

from dsh_hookspecs.agents import AgentOptions
from dsh_hookspecs.questions import UserAnswer
from dsh_plugins.kit import json
from dsh_plugins.testing import call, execute, say

QUESTION = {"id": "db", "question": "Which?", "options": [{"label": "A"}, {"label": "B"}]}


def picture(kind, size=(3, 2)):
    saved = io.BytesIO()
    Image.new("RGB", size, "red").save(saved, kind)
    return saved.getvalue()


async def test_todos_are_logged(agent):
    todos = [{"content": "a", "status": "completed"}, {"content": "b", "status": "pending"}]
    result = await execute(agent, "todo_write", todos=todos)
    assert result.text == "1 pending, 0 in_progress, 1 completed"
    assert (await execute(agent, "todo_write", todos=todos * 2)).error == "INVALID_ARGS"
    assert agent.session.latest("todo/write") == {"todos": todos}


async def test_questions_reach_the_app_if_there_is_one(agent):
    assert (await execute(agent, "ask_user_question", questions=[QUESTION])).error == "NO_ANSWER"

    async def answer(questions):
        return [UserAnswer(questions[0].id, (questions[0].options[1].label,), "but fast")]

    agent.ctx.on("user/questions", answer)
    result = await execute(agent, "ask_user_question", questions=[QUESTION])
    assert result.value == {"answers": [{"id": "db", "selected": ["B"], "custom": "but fast"}]}
    child = await agent.ctx.get("agents").start(AgentOptions(parent=agent))
    assert (await execute(child, "ask_user_question", questions=[QUESTION])).error


async def test_moving_does_not_widen_the_sandbox(dsh, agent):
    (outside := dsh.user_home / "elsewhere").mkdir()
    assert (await execute(agent, "working_directory", cd="../elsewhere")).text == str(outside)
    assert f"--readable {outside}" in (await execute(agent, "bash", command="touch a")).text
    assert (await execute(agent, "write", file_path="b", content="")).error
    assert not list(outside.iterdir())
    assert (await execute(agent, "working_directory", cd="absent")).error == "FS_NOT_FOUND"
    child = await agent.ctx.get("agents").start(AgentOptions(parent=agent))
    assert child.cwd == str(outside)


def test_a_resume_goes_on_in_the_folder_while_it_exists(dsh):
    (folder := dsh.workspace / "sub").mkdir()
    dsh.turn(call("working_directory", cd="sub"), say("ok"))
    assert dsh.turn(call("working_directory"), say("ok"), resume=True).results[-1] == str(folder)
    folder.rmdir()
    turn = dsh.turn(call("working_directory"), say("ok"), resume=True)
    assert turn.results[-1] == str(dsh.workspace)


@pytest.mark.parametrize("kind", ["png", "jpeg", "gif", "webp"])
async def test_an_image_is_known_by_its_content_and_must_be_whole(dsh, agent, kind):
    dsh.file("a.png", picture(kind)), dsh.file("torn.png", picture(kind)[:-6])
    result = await execute(agent, "read_image", file_path="a.png")
    assert result.text.endswith(f"{kind}, 3x2") and result.images[0].media_type == f"image/{kind}"
    assert (await execute(agent, "read_image", file_path="torn.png")).error == "IMAGE_INVALID"


async def test_a_large_image_is_scaled(dsh, agent):
    dsh.file("a.png", picture("png", (4000, 4)))
    [image] = (await execute(agent, "read_image", file_path="a.png")).images
    assert Image.open(io.BytesIO(base64.b64decode(image.data))).size == (2000, 2)


def test_an_image_goes_only_to_a_model_that_takes_it(dsh):
    encoded = base64.b64encode(dsh.file("a.png", picture("png")).read_bytes())
    steps = call("read_image", file_path="a.png"), say("ok")
    dsh.turn(*steps)
    assert encoded in dsh.requests[-1].body
    assert "takes no images" in dsh.turn(*steps, model="deepseek/deepseek-v4-pro").results[0]


def test_the_default_schemas_stay_small(dsh):
    dsh.turn(say("ok"))
    assert "ask_user_question" not in dsh.requests[0].tool_names()
    turn = dsh.turn(say("ok"), plugins=[lambda ctx: ctx.on("user/questions", list)])
    assert "ask_user_question" in dsh.requests[1].tool_names()
    [tools] = [event.data["tools"] for event in turn.events if event.type == "request/header"]
    rows = {"tool-jobs", "tool-bash", "tool-fs", "tool-fs-search", "tool-todo", "tool-ask-user"}
    names = {t["name"] for t in tools if t["source"] in rows | {"working-directory", "tool-web"}}
    sent = [t for t in dsh.requests[1].json["tools"] if t["function"]["name"] in names]
    assert len(names) > 10 and len(json.dumps(sent)) <= 5500
