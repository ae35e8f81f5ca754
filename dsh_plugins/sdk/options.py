"""Converts the caller's functions, types and prompts to the JSON that the runtime takes."""

from __future__ import annotations

import inspect
import math
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dsh_hookspecs.errors import ConfigError
from dsh_plugins.sdk.values import Approval, Json, Options, Prompt, Question, Verdict
from dsh_plugins.sdk.waiting import Mailbox

if TYPE_CHECKING:
    from dsh_plugins.kit.function_tools import SignatureTool

_MAX_FILE_BYTES = 20 * 1024 * 1024
_CALLBACKS = ("tools", "approve", "ask")


class SessionOptions:
    """One session's options. `wire` is sent to the runtime, and the functions stay here."""

    def __init__(self, options: Options, output: Any, *, can_await: bool) -> None:
        self._options, self._output = options, output
        for name, value in options.items():
            if isinstance(value, float) and not math.isfinite(value):  # it would go out as null
                raise ConfigError(f"the option {name} must be a finite number.")
        tools = [_as_tool(function) for function in options.get("tools", ())]
        for function in (*(t.function for t in tools), options.get("approve"), options.get("ask")):
            if inspect.iscoroutinefunction(function) and not can_await:
                raise ConfigError(f"{function!r} is async. Use AsyncDsh in place of Dsh.")
        self._tools = {tool.name: tool for tool in tools}
        self.wire: Json = {k: v for k, v in options.items() if k not in _CALLBACKS}
        self.wire |= {
            "cwd": (cwd := options.get("cwd")) and os.path.abspath(cwd),
            "tools": [_described(tool) for tool in tools],
            "approvals": bool(options.get("approve")),
            "questions": bool(options.get("ask")),
        }
        if output is not None:
            self.wire["outputSchema"] = _schema(output)

    def value(self, data: Any) -> Any:
        """Convert a structured answer to the type that the caller asked for."""
        if self._output is None or isinstance(self._output, Mapping):
            return data
        if hasattr(self._output, "model_validate"):
            return self._output.model_validate(data)
        from dsh_core.convert import convert

        return convert(data, self._output, "the answer")

    async def answer(self, method: str, params: Json, mailbox: Mailbox) -> Json:
        """Answer a request of the runtime. A tool's failure goes to the model; others raise."""
        if method == "tool/call":
            tool = self._tools[params["tool"]]
            try:
                call = partial(tool.function, **tool.typed(params["arguments"]))
                return {"result": {"value": await mailbox.call(call)}}
            except Exception as error:
                return refusal(f"{type(error).__name__}: {error}")
        if method == "user/question":
            question = Question(params["question"], params["options"], params["multiSelect"])
            answer = await mailbox.call(partial(self._options["ask"], question))
            return {"result": {"answer": answer}}
        approval = Approval(*(params[field] for field in Approval._fields))
        verdict = await mailbox.call(partial(self._options["approve"], approval))
        if isinstance(verdict, bool):
            verdict = Verdict("once" if verdict else "rejected")
        if not isinstance(verdict, Verdict):  # "no" is true, and must not pass for consent
            raise TypeError(f"approve must return True, False or a Verdict, not {verdict!r}")
        return {"result": verdict._asdict()}


def refusal(message: str) -> Json:
    return {"error": {"code": -32603, "message": message}}


def content_blocks(prompt: Prompt) -> list[Json]:
    parts = [prompt] if isinstance(prompt, str | os.PathLike | dict) else prompt
    return [_block(part) for part in parts]


def _block(part: str | os.PathLike[str] | Json) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if isinstance(part, dict):
        return part
    import base64

    path = Path(part).absolute()
    with path.open("rb") as file:
        data = file.read(_MAX_FILE_BYTES + 1)
    if len(data) > _MAX_FILE_BYTES:
        raise ConfigError(f"{path} is over 20 MiB. Name it in the prompt, for the agent to open.")
    blob = base64.b64encode(data).decode()
    return {"type": "resource", "resource": {"uri": path.as_uri(), "blob": blob}}


def _as_tool(function: Callable[..., Any]) -> SignatureTool:
    from dsh_plugins.kit.function_tools import SignatureTool

    return function if isinstance(function, SignatureTool) else SignatureTool(function)


def _described(tool: SignatureTool) -> Json:
    names = ("name", "description", "parameters", "read_only", "timeout")
    return {name: getattr(tool, name) for name in names}


def _schema(output: Any) -> Json:
    if isinstance(output, Mapping):
        return dict(output)
    if hasattr(output, "model_json_schema"):
        return dict(output.model_json_schema())
    from dsh_plugins.kit.function_tools import schema_of

    return _closed(schema_of(output))


def _closed(schema: Json) -> Json:
    """Forbid unknown keys, as a class does, so that the model can still correct its answer."""
    closed = dict(schema)
    if "properties" in schema:
        properties = {name: _closed(inner) for name, inner in schema["properties"].items()}
        closed |= {"properties": properties, "additionalProperties": False}
    for key in schema.keys() & {"items", "additionalProperties"}:
        closed[key] = _closed(schema[key])
    return closed | ({"anyOf": [*map(_closed, schema["anyOf"])]} if "anyOf" in schema else {})
