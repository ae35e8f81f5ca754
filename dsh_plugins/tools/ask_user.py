"""The `ask_user_question` tool."""

from collections.abc import Sequence

from dsh_hookspecs import Json, Next
from dsh_hookspecs.models import ToolSchema
from dsh_plugins.kit import Agent, Context, FunctionTool, ToolCall, ToolError, ToolResult
from dsh_plugins.kit.function_tools import as_result

inject = ("tools",)
_NAME = "ask_user_question"
_TEXT = {"type": "string"}


def _list_of(required: list[str], **properties: Json) -> Json:
    item = {"type": "object", "properties": properties, "required": required}
    return {"type": "array", "items": item}


_QUESTIONS = _list_of(
    ["id", "question"],
    id=_TEXT,
    question=_TEXT,
    header=_TEXT,
    options=_list_of(["label"], label=_TEXT, description=_TEXT),
    multi_select={"type": "boolean"},
)


async def _ask(call: ToolCall) -> ToolResult:
    from dsh_hookspecs.questions import Option, Question

    if call.agent.options.parent:
        raise ToolError(
            "a subagent cannot ask the user. Put the question in your answer.", "DELEGATED_CALLER"
        )
    questions = [
        Question(
            item["id"],
            item["question"],
            item.get("header", ""),
            tuple(Option(o["label"], o.get("description", "")) for o in item.get("options", ())),
            item.get("multi_select", False),
        )
        for item in call.arguments["questions"]
    ]
    if not questions or len({question.id for question in questions}) < len(questions):
        raise ToolError("give one or more questions, each with an id of its own.", "INVALID_ARGS")
    answers = await call.agent.ctx.hooks.user_questions(agent=call.agent, questions=questions)
    if not answers:
        cause = "nobody is there to answer" if answers is None else "the user gave no answer"
        raise ToolError(f"{cause}. Decide yourself, and say what you assumed.", "NO_ANSWER")
    values = [
        {"id": id, "selected": list(selected)} | ({"custom": custom} if custom else {})
        for id, selected, custom in answers
    ]
    return as_result({"answers": values})


async def _offer(
    agent: Agent, schemas: Sequence[ToolSchema], call_next: Next[Sequence[ToolSchema]]
) -> None:
    """Leave the tool out of requests when nobody could answer."""
    if agent.options.parent or not agent.ctx.has_listeners("user_questions"):
        await call_next(schemas=[schema for schema in schemas if schema.name != _NAME])


def apply(ctx: Context) -> None:
    schema = {"type": "object", "properties": {"questions": _QUESTIONS}, "required": ["questions"]}
    purpose = "Ask the user what only they can decide, and wait for the answers."
    ctx.tools.register(
        FunctionTool(
            _ask, schema, name=_NAME, description=purpose, read_only=True, replayable=False
        )
    )
    ctx.on("tools/offer", _offer, tryfirst=True)
