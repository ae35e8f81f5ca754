"""A session as the lines of a Claude Code transcript, which is what scripts parse."""

import os
import uuid
from datetime import UTC, datetime
from pathlib import Path
from weakref import WeakKeyDictionary

from dsh_hookspecs import Json
from dsh_hookspecs.events import AssistantMessage, MessageEvent
from dsh_hookspecs.messages import Block, CallBlock, ImageBlock, ReasoningBlock, ResultBlock
from dsh_hookspecs.models import Usage
from dsh_plugins.bridges.hooks.tool_shapes import claude_input, shape_of
from dsh_plugins.kit import Agent, ToolCall, json
from dsh_plugins.kit.calls import arguments_of


class TranscriptFiles:
    """Keeps a file beside each log, and updates it only when a hook is about to run."""

    def __init__(self) -> None:
        self._progress = WeakKeyDictionary[Agent, tuple[int, str | None]]()

    def update(self, agent: Agent) -> str:
        path = beside_log(agent, "transcript.jsonl")
        seen, previous = self._progress.get(agent, (0, None))
        flags = os.O_WRONLY | os.O_CREAT | (os.O_APPEND if seen else os.O_TRUNC)
        with open(os.open(path, flags, 0o600), "wb") as file:
            for event in agent.session.events[seen:]:
                if isinstance(added := event.payload, MessageEvent) and not added.replaces:
                    line = {"parentUuid": previous, **_line(agent, added, event.time)}
                    file.write(json.line(line))
                    previous = line["uuid"]
        self._progress[agent] = len(agent.session.events), previous
        return str(path)


def beside_log(agent: Agent, name: str) -> Path:
    """Return a path beside the log. It has the session's id, which scripts put in their files."""
    return agent.session.info.path.with_name(f"{agent.id}.{name}")


def _line(agent: Agent, added: MessageEvent, time_ms: int) -> Json:
    message = added.message
    role = "assistant" if message.role == "assistant" else "user"
    blocks = [_block(agent, block) for block in message.content]
    only_text = role == "user" and all(block["type"] == "text" for block in blocks)
    body: Json = {"role": role, "content": message.text if only_text else blocks}
    if isinstance(added, AssistantMessage):
        usage = added.usage or Usage()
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
    time = datetime.fromtimestamp(time_ms / 1000, UTC).isoformat(timespec="milliseconds")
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
