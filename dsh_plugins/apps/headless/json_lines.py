"""`--json`: a run as lines of JSON, in the shapes that DeepSeek Harness prints."""

import re
import sys

from dsh_hookspecs import Json
from dsh_hookspecs.codec import decode_message
from dsh_hookspecs.events import Event
from dsh_hookspecs.messages import ReasoningBlock, TextBlock
from dsh_plugins.kit import Agent, json
from dsh_plugins.kit.calls import arguments_of

MAX_RESULT_BYTES = 8192
_PHASES = ("turn/start", "step/start", "step/end", "turn/end")
# Many readers split lines on some of these, and terminals take orders from others.
_AWKWARD = re.compile("[\u2028\u2029\x7f-\x9f]")


def json_line(value: Json) -> str:
    return _AWKWARD.sub(lambda c: f"\\u{ord(c[0]):04x}", json.dumps(value).decode()) + "\n"


def write(line: Json) -> None:
    sys.stdout.write(json_line(line))
    sys.stdout.flush()


def follow(agent: Agent) -> None:
    usage: Json = {}

    def show(event: Event) -> None:
        try:
            for line in _lines(event, usage):
                write(line)
        except BrokenPipeError:  # nobody reads any more, so spend no more
            agent.cancel()

    write({"type": "session", "sessionId": agent.id, "cwd": agent.session.info.cwd})
    agent.ctx.on("session/event", show)


def _lines(event: Event, usage: Json) -> list[Json]:
    """`usage` carries a reply's tokens over to the end of its step."""
    data = event.data
    if "replaces" in data:
        return []
    if event.type in _PHASES:
        status = {"type": "status", "phase": event.type.replace("/", "_"), **data}
        return [status | {"usage": usage.pop("step")} if usage else status]
    match event.type:
        case "assistant/message":
            if used := data.get("usage"):
                counts = {key: used[key] for key in ("inputTokens", "outputTokens")}
                usage["step"] = {**counts, "totalTokens": sum(counts.values())}
            return [
                {"type": "text" if isinstance(block, TextBlock) else "thinking", "text": block.text}
                for block in decode_message(data["message"]).content
                if isinstance(block, TextBlock | ReasoningBlock) and block.text
            ]
        case "tool/call":
            call = {"callId": data["callId"], "tool": data["name"]}
            return [{"type": "tool_call", **call, "input": arguments_of(data["arguments"])}]
        case "tool/result":
            return [_result(data)]
        case "verify/result":
            return [{"type": "verify", **data}]
    return []


def _result(data: Json) -> Json:
    block = data["message"]["content"][0]
    text = json.well_formed(block["text"]).encode()
    line = {
        "type": "tool_result",
        "callId": block["callId"],
        "status": "error" if block.get("isError") else "completed",
        "result": text[:MAX_RESULT_BYTES].decode(errors="ignore"),
    }
    return line | {"truncated": True} if len(text) > MAX_RESULT_BYTES else line
