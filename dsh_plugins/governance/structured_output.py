"""`--output-schema`: a turn completes only with an answer that fits the schema."""

from typing import Any

from dsh_hookspecs import Json, events
from dsh_hookspecs.agents import SystemPrompt
from dsh_plugins.governance.acceptance import work_goes_on
from dsh_plugins.kit import (
    Agent,
    Context,
    FunctionTool,
    Message,
    ToolCall,
    ToolError,
    ToolResult,
    TurnEnd,
    json,
)
from dsh_plugins.kit.schemas import Schema

TOOL = "structured_output"
MAX_TRIES = 5
_DESCRIPTION = "Give your final answer. Call this alone, once the work is done; it ends your turn."
_ORDER = f"A program reads your answer, so end by calling {TOOL}."


class StructuredOutput:
    """Gives an agent a tool for its answer, and asks again while the answer does not fit."""

    def __init__(self, schema: Json) -> None:
        self._schema = Schema(schema)
        # Providers want a plain object at the top of a tool's parameters.
        combined = schema.keys() & {"anyOf", "oneOf", "allOf", "not", "enum", "$ref"}
        self._wrapped = schema.get("type") != "object" or bool(combined)
        self._turn = self._misses = 0

    def attach(self, ctx: Context) -> None:
        parameters = _wrap(self._schema.json) if self._wrapped else self._schema.json
        ctx.tools.register(
            FunctionTool(
                self._accept, parameters, name=TOOL, description=_DESCRIPTION, read_only=True
            )
        )
        ctx.on("tools/result", self._count_refusal)
        ctx.on("agent/turn-stopping", self._require_value)
        ctx.require(SystemPrompt).fact("output", _ORDER)

    async def _accept(self, call: ToolCall) -> ToolResult:
        value = call.arguments["value"] if self._wrapped else call.arguments
        if problems := self._schema.problems(value):
            raise ToolError(problems, "INVALID_ARGS")
        _record(call.agent, value)
        return ToolResult("Recorded.", concludes_turn=True)

    def _count_refusal(self, call: ToolCall, result: ToolResult) -> None:
        if call.name == TOOL and result.error and (end := self._miss(call.agent, result.text)):
            call.agent.cancel(end, keep_inbox=True)

    async def _require_value(self, agent: Agent) -> TurnEnd | None:
        session = agent.session
        given = session.last(events.OutputGiven)
        # A value from before further work may no longer be true.
        is_current = given and (given.turn, given.step) == (session.turn, session.step)
        if is_current or work_goes_on(agent):
            return None
        try:
            value = json.loads(_without_fence(agent.answer))
        except ValueError:
            problems = "the answer is not JSON"
        else:
            if not (problems := self._schema.problems(value)):
                _record(agent, value)
                return None
        if not (end := self._miss(agent, problems)):
            agent.steer(Message.user(f"Not accepted ({problems}). {_ORDER}", TOOL))
        return end

    def _miss(self, agent: Agent, problems: str) -> TurnEnd | None:
        self._misses = self._misses + 1 if self._turn == agent.session.turn else 1
        self._turn = agent.session.turn
        if self._misses < MAX_TRIES:
            return None
        message = f"no answer fitted the schema in {MAX_TRIES} tries. The last: {problems}"
        return TurnEnd("error", message, "INVALID_OUTPUT")


def _record(agent: Agent, value: Any) -> None:
    session = agent.session
    session.log(events.OutputGiven(turn=session.turn, step=session.step, value=value))


def _without_fence(text: str) -> str:
    text = text.strip()
    return text.partition("\n")[2].removesuffix("```") if text.startswith("```") else text


def _wrap(schema: Json) -> Json:
    """Return the schema of `{"value": ...}`."""
    inner = {key: item for key, item in schema.items() if key not in ("$schema", "$id")}
    outer = {"type": "object", "properties": {"value": _moved(inner)}, "required": ["value"]}
    return outer | {key: schema[key] for key in schema.keys() & {"$schema", "$id"}}


def _moved(node: Any) -> Any:
    """Rewrite a schema's references to itself, for its new place under `value`."""
    if isinstance(node, list):
        return [_moved(item) for item in node]
    if not isinstance(node, dict):
        return node
    moved = {key: _moved(item) for key, item in node.items()}
    if isinstance(target := node.get("$ref"), str) and target.partition("/")[0] == "#":
        moved["$ref"] = f"#/properties/value{target[1:]}"
    return moved
