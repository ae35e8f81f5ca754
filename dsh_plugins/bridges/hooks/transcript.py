"""A session as the lines of a Claude Code transcript, which is what scripts parse."""

import os
import uuid
from datetime import UTC, datetime
from pathlib import Path
from weakref import WeakKeyDictionary

from dsh_hookspecs import Json
from dsh_hookspecs.codec import decode_message, decode_usage
from dsh_hookspecs.events import SURFACE_EVENTS, Event
from dsh_hookspecs.messages import Block, CallBlock, ImageBlock, ReasoningBlock, ResultBlock
from dsh_plugins.bridges.hooks.tool_shapes import claude_input, shape_of
from dsh_plugins.kit import Agent, ToolCall, json
from dsh_plugins.kit.calls import arguments_of


class Transcripts:
    """Each lies beside its log, and is brought up to date only when a hook is about to run."""

    def __init__(self) -> None:
        self._progress = WeakKeyDictionary[Agent, tuple[int, str | None]]()

    def update(self, agent: Agent) -> str:
        path = beside_log(agent, "transcript.jsonl")
        seen, previous = self._progress.get(agent, (0, None))
        flags = os.O_WRONLY | os.O_CREAT | (os.O_APPEND if seen else os.O_TRUNC)
        with open(os.open(path, flags, 0o600), "wb") as file:
            for event in agent.session.events[seen:]:
                if event.type in SURFACE_EVENTS and "replaces" not in event.data:
                    line = {"parentUuid": previous, **_line(agent, event)}
                    file.write(_escaped(json.dumps(line)) + b"\n")
                    previous = line["uuid"]
        self._progress[agent] = len(agent.session.events), previous
        return str(path)


def beside_log(agent: Agent, name: str) -> Path:
    """Scripts name their own files after the transcript, so it carries the session's id."""
    return agent.session.info.path.with_name(f"{agent.id}.{name}")


def _escaped(line: bytes) -> bytes:
    """Python's `splitlines` would break a line at these."""
    for character in "\x85\u2028\u2029":
        line = line.replace(character.encode(), b"\\u%04x" % ord(character))
    return line


def _line(agent: Agent, event: Event) -> Json:
    message = decode_message(event.data["message"])
    role = "assistant" if message.role == "assistant" else "user"
    blocks = [_block(agent, block) for block in message.content]
    only_text = role == "user" and all(block["type"] == "text" for block in blocks)
    body: Json = {"role": role, "content": message.text if only_text else blocks}
    if role == "assistant":
        usage = decode_usage(event.data.get("usage") or {})
        body |= {
            "id": message.id,
            "type": "message",
            "model": message.source.partition("/")[2],
            "stop_reason": "tool_use" if message.calls else "end_turn",
            "usage": {
                "input_tokens": usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens,
                "cache_read_input_tokens": usage.cached_tokens,
                "cache_creation_input_tokens": usage.cache_write_tokens,
                "output_tokens": usage.output_tokens,
            },
        }
    time = datetime.fromtimestamp(event.time / 1000, UTC).isoformat(timespec="milliseconds")
    return {
        "type": role,
        "uuid": str(uuid.uuid5(uuid.NAMESPACE_OID, message.id)),
        "sessionId": agent.id,
        "timestamp": time.replace("+00:00", "Z"),
        "cwd": agent.session.info.cwd,
        "isSidechain": agent.options.parent is not None,
        "isMeta": message.role == "user" and message.source != "user",
        "message": body,
    }


def _block(agent: Agent, block: Block) -> Json:
    match block:
        case CallBlock():
            call = ToolCall(block.id, block.name, arguments_of(block.arguments), agent)
            name = shape_of(call.name, call.arguments).name
            return {"type": "tool_use", "id": call.id, "name": name, "input": claude_input(call)}
        case ResultBlock():
            result = {"tool_use_id": block.call_id, "content": block.text}
            return {"type": "tool_result", **result, "is_error": block.is_error}
        case ReasoningBlock():
            return {"type": "thinking", "thinking": block.text}
        case ImageBlock():
            source = {"type": "base64", "media_type": block.media_type, "data": block.data}
            return {"type": "image", "source": source}
    return {"type": "text", "text": block.text}
