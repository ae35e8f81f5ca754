"""Puts an MCP server's request for input to the user, as questions."""

import contextlib
from typing import Any

from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError
from dsh_hookspecs.questions import Option, Question, UserAnswer
from dsh_plugins.bridges.documents import objects
from dsh_plugins.kit import Agent, json
from dsh_plugins.kit.jsonrpc import INVALID_PARAMS, RpcError
from dsh_plugins.kit.schemas import Schema

MAX_ATTEMPTS, MAX_FIELDS = 3, 50
_YES_OR_NO = {"Yes": True, "No": False}


async def elicit(root: Agent, server: str, params: Json) -> Json:
    """Return the server's answer: `accept` with the user's input, `decline`, or `cancel`."""
    intro = f"The MCP server {server} asks: {params.get('message', '')}"
    if params.get("mode") == "url":
        intro += f"\nOpen {params.get('url')} in your browser, if you trust that address."
    try:
        schema = Schema(params.get("requestedSchema") or {}, "the requested schema")
    except ConfigError as error:
        raise RpcError(INVALID_PARAMS, str(error)) from error
    fields = {k: v for k, v in schema.json.get("properties", {}).items() if isinstance(v, dict)}
    if len(fields) > MAX_FIELDS:
        raise RpcError(INVALID_PARAMS, f"a form may have {MAX_FIELDS} fields at most")
    problem = ""
    for _ in range(MAX_ATTEMPTS):
        questions = [_question(name, field, intro + problem) for name, field in fields.items()]
        confirmation = Question("go", intro, server, tuple(map(Option, _YES_OR_NO)))
        answers = await root.ctx.hooks.user_questions(
            agent=root, questions=questions or [confirmation]
        )
        if answers is None:
            root.ctx.notice(f"the MCP server {server!r} wants input, and nobody is there to ask.")
            return {"action": "cancel"}
        if not answers or (not fields and tuple(answers[0].selected) != ("Yes",)):
            return {"action": "decline"}
        given = {name: field.get("default") for name, field in fields.items()}
        for answer in answers:
            if answer.id in fields and (answer.selected or answer.custom.strip()):
                given[answer.id] = _value(answer, fields[answer.id])
        content = {name: value for name, value in given.items() if value is not None}
        if not (faults := schema.problems(content)):
            return {"action": "accept"} | ({} if "url" in params else {"content": content})
        problem = f"\nThe last answer did not fit: {faults}"
    return {"action": "cancel"}


def _question(name: str, field: Json, intro: str) -> Question:
    title = str(field.get("title") or name)
    text = f"{intro}\n{field.get('description') or title}"
    if "default" in field:
        text += f" (default: {field['default']})"
    options = tuple(map(Option, _choices(field)))
    return Question(name, text, title, options, multi_select=field.get("type") == "array")


def _choices(field: Json) -> dict[str, Any]:
    """Return the values that a field may take, by their labels."""
    if field.get("type") == "boolean":
        return _YES_OR_NO
    if isinstance(field.get("items"), dict):
        field = field["items"]
    titled = objects(field.get("oneOf") or field.get("anyOf"))
    choices = {str(each.get("title") or each.get("const")): each.get("const") for each in titled}
    return choices | {str(value): value for value in field.get("enum", ())}


def _value(answer: UserAnswer, field: Json) -> Any:
    choices = {label.lower(): value for label, value in _choices(field).items()}
    words = filter(None, [*answer.selected, answer.custom.strip()])
    values = [choices.get(word.lower(), word) for word in words]
    if field.get("type") in ("number", "integer"):
        with contextlib.suppress(ValueError):
            return json.loads(str(values[0]))
    return values if field.get("type") == "array" else values[0]
