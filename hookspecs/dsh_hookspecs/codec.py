"""How messages, usage, failures and the ends of turns are spelled in a log."""

from dsh_hookspecs import Json
from dsh_hookspecs.agents import TurnEnd
from dsh_hookspecs.errors import Failure
from dsh_hookspecs.messages import (
    Block,
    CallBlock,
    ImageBlock,
    Message,
    ReasoningBlock,
    ResultBlock,
    TextBlock,
)
from dsh_hookspecs.models import Usage

_USAGE_KEYS = ("inputTokens", "outputTokens", "cachedTokens", "cacheWriteTokens", "reasoningTokens")


def encode_message(message: Message) -> Json:
    """Return a message as the log stores it."""
    content = [_encode_block(block) for block in message.content]
    return {"id": message.id, "role": message.role, "content": content, "source": message.source}


def decode_message(data: Json) -> Message:
    """Read a message from the form that the log stores."""
    content = tuple(map(_decode_block, data["content"]))
    return Message(data["role"], content, data["source"], data["id"])


def _encode_block(block: Block) -> Json:
    data: Json
    match block:
        case ImageBlock():
            return {"type": "image", "mediaType": block.media_type, "data": block.data}
        case ResultBlock():
            data = {"type": "tool-result", "callId": block.call_id, "text": block.text}
            optional = {"isError": block.is_error, "images": [*map(_encode_block, block.images)]}
            return data | {key: value for key, value in optional.items() if value}
        case CallBlock():
            data = {"type": "tool-call", "id": block.id, "name": block.name}
            data["arguments"] = block.arguments
        case TextBlock():
            data = {"type": "text", "text": block.text}
        case ReasoningBlock():
            data = {"type": "reasoning", "text": block.text}
    return data | {"replay": block.replay} if block.replay else data


def _decode_block(data: Json) -> Block:
    match data["type"]:
        case "text":
            return TextBlock(data["text"], data.get("replay", ""))
        case "reasoning":
            return ReasoningBlock(data["text"], data.get("replay", ""))
        case "tool-call":
            return CallBlock(data["id"], data["name"], data["arguments"], data.get("replay", ""))
        case "tool-result":
            images = tuple(map(_decode_image, data.get("images", ())))
            return ResultBlock(data["callId"], data["text"], data.get("isError", False), images)
        case "image":
            return _decode_image(data)
    raise ValueError(f"unknown block type {data['type']!r}")


def _decode_image(data: Json) -> ImageBlock:
    return ImageBlock(data["mediaType"], data["data"])


def encode_usage(usage: Usage) -> Json:
    return dict(zip(_USAGE_KEYS, usage, strict=True))


def decode_usage(data: Json) -> Usage:
    return Usage(*(data.get(key, 0) for key in _USAGE_KEYS))


def encode_turn_end(end: TurnEnd) -> Json:
    error = {key: value for key, value in end._asdict().items() if value and key != "kind"}
    return {"kind": end.kind, "error": error} if error else {"kind": end.kind}


def decode_turn_end(data: Json) -> TurnEnd:
    error = data.get("error") or {}
    return TurnEnd(
        data["kind"], error.get("message", ""), error.get("code", ""), error.get("status")
    )


def encode_failure(failure: Failure) -> Json:
    return (
        {"message": failure.message, "code": failure.code}
        if failure.message
        else {"code": failure.code}
    )


def decode_failure(data: Json) -> Failure:
    return Failure(data["code"], data.get("message", ""))
