"""`--json`: a run as lines of JSON, in the shapes that DeepSeek Harness prints."""

from collections.abc import Iterator

from dsh_hookspecs import Json, events
from dsh_hookspecs.codec import encode_turn_end
from dsh_hookspecs.conversations import Conversation
from dsh_hookspecs.items import Boundary, CallItem, Notice, ReplyItem, TurnItem, Update
from dsh_hookspecs.messages import ReasoningBlock, TextBlock
from dsh_plugins.apps.headless.outlets import Outlet
from dsh_plugins.kit import Agent, json

MAX_RESULT_BYTES = 8192


def follow(out: Outlet, conversation: Conversation) -> None:
    """Print the first line, and from now on a line for each event."""

    def show(agent: Agent, update: Update) -> None:
        for line in _lines(update) if agent is conversation.agent else ():
            out.write_json(line)
            if out.is_broken:  # nobody reads any more, so spend no more
                conversation.interrupt()

    cwd = conversation.agent.session.info.cwd
    out.write_json({"type": "session", "sessionId": conversation.id, "cwd": cwd})
    conversation.watch(show)


def _lines(update: Update) -> Iterator[Json]:
    match update.phase, update.item:
        case "ended", Boundary(kind=kind, usage=usage) as item:
            line: Json = {"type": "status", "phase": kind, "turn": item.turn}
            if kind != "turn_start":
                line["step"] = item.step
            if usage:
                counts = {"inputTokens": usage.input_tokens, "outputTokens": usage.output_tokens}
                line["usage"] = {**counts, "totalTokens": sum(counts.values())}
            yield line
        case "ended", TurnItem() as turn:
            reason = encode_turn_end(turn.outcome)
            yield {"type": "status", "phase": "turn_end", "turn": turn.turn, "reason": reason}
        case "ended", ReplyItem(message=message) if message:
            for block in message.content:
                if isinstance(block, TextBlock | ReasoningBlock) and block.text:
                    type = "text" if isinstance(block, TextBlock) else "thinking"
                    yield {"type": type, "text": block.text}
        case "began", CallItem(parent_call_id=None, started=True) as call:
            named = {"callId": call.call_id, "tool": call.name}
            yield {"type": "tool_call", **named, "input": call.arguments}
        case "ended", CallItem(parent_call_id=None) as call:
            text = json.well_formed(call.text).encode()
            yield {
                "type": "tool_result",
                "callId": call.call_id,
                "status": "error" if call.error else "completed",
                "result": text[:MAX_RESULT_BYTES].decode(errors="ignore"),
            } | ({"truncated": True} if len(text) > MAX_RESULT_BYTES else {})
        case "ended", Notice(payload=events.Verified() as verified):
            yield {"type": "verify", **verified.to_json()}
