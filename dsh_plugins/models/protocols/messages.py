"""Anthropic's messages protocol."""

import zlib
from collections.abc import Iterator

from dsh_hookspecs import Json
from dsh_hookspecs.messages import Block, CallBlock, ImageBlock, Message, ReasoningBlock, TextBlock
from dsh_hookspecs.models import Header, Request, Route, Usage
from dsh_plugins.kit import json
from dsh_plugins.models import failures
from dsh_plugins.models.protocols import wire
from dsh_plugins.models.protocols.histories import BEFORE_MORE_INPUT, EncodedHistory
from dsh_plugins.models.protocols.wire import count

_DELTAS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "reasoning"),
    "input_json_delta": ("partial_json", "call"),
}
_CACHE = {"type": "ephemeral"}
_ADAPTIVE = {"type": "adaptive", "display": "summarized"}
_THINKING_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384}


class MessagesHistory(EncodedHistory):
    """Neighbours of one role share a message, so the last one in `encoded` is still open."""

    def __init__(self, header: Header, route: Route) -> None:
        super().__init__(header, route)
        self._role = ""
        self._follows_result = False
        self._user_ends: list[int] = []

    def add(self, message: Message) -> None:
        if message.role == "user" and self._follows_result and self.route.compat("strictRoles"):
            self.add(Message("assistant", (TextBlock(BEFORE_MORE_INPUT),), ""))
        self._follows_result = message.role == "tool"
        role = "assistant" if message.role == "assistant" else "user"
        thoughts = ("thinking", "redacted_thinking")
        for block in self._reply(message) if role == "assistant" else self._input(message):
            if role != self._role:
                self.encoded += b"]}," if self._role else b""
                self.encoded += b'{"role":"%b","content":[' % role.encode()
            else:
                self.encoded += b","
            data = json.dumps(block)
            self.encoded += data
            if block["type"] not in thoughts:
                self.prefix = zlib.crc32(data, self.prefix)
            if role == "user":
                earlier = self._user_ends[:-1] if self._role == "user" else self._user_ends[-1:]
                self._user_ends = [*earlier, len(self.encoded) - 1]
            self._role = role

    def pieces(self, *, marked: bool) -> Iterator[bytes | memoryview]:
        """Yield the encoded messages, with cache markers where this request and the last end."""
        start, encoded = 0, memoryview(self.encoded)
        for end in self._user_ends if marked else ():
            yield encoded[start:end]
            yield b',"cache_control":' + json.dumps(_CACHE)
            start = end
        yield encoded[start:]
        if self._role:
            yield b"]}"

    def _input(self, message: Message) -> list[Json]:
        if message.role == "user":
            return [*map(_part, self.parts(message.content))]
        blocks = []
        for call_id, result in self.results(message):
            block: Json = {"type": "tool_result", "tool_use_id": call_id}
            if content := [*map(_part, self.parts([result]))]:
                block["content"] = content
            blocks.append(block | {"is_error": True} if result.is_error and content else block)
        return blocks

    def _reply(self, message: Message) -> list[Json]:
        blocks: list[Json] = []
        for block in message.content:
            if isinstance(block, ReasoningBlock):
                blocks += self._thought(message, block)
            elif isinstance(block, TextBlock) and block.text.strip():
                blocks.append(_part(block.text))
            elif isinstance(block, CallBlock):
                id, name = self.call_id(message, block), wire.legal_name(block.name)
                arguments = wire.parsed(block.arguments) or {}
                blocks.append({"type": "tool_use", "id": id, "name": name, "input": arguments})
        thinks = any(block["type"] == "thinking" for block in blocks)
        if blocks and not thinks and wire.thinking_format(self.route) == "deepseek":
            blocks.insert(0, {"type": "thinking", "thinking": "", "signature": ""})
        return blocks

    def _thought(self, message: Message, block: ReasoningBlock) -> list[Json]:
        kept = self.replay(message, block)
        if not kept or (self.binds and kept["prefix"] != self.prefix):
            return []
        if "data" in kept:
            return [{"type": "redacted_thinking", "data": kept["data"]}]
        if self.binds and not kept["signature"]:
            return []
        return [{"type": "thinking", "thinking": block.text, "signature": kept["signature"]}]


def _part(part: str | ImageBlock) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.media_type, "data": part.data}
    return {"type": "image", "source": source}


class EventReader(wire.Reader):
    def __init__(self, route: Route, prefix: int = 0) -> None:
        super().__init__(route)
        self._prefix = prefix
        self._blocks: dict[int, tuple[Json, list[str]]] = {}
        self._counts: Json = {}
        self._stop_reason: str | None = None

    def read(self, data: bytes) -> None:
        event = json.loads(data)
        match event.get("type"):
            case "content_block_delta":
                delta, (block, pieces) = event["delta"], self._blocks[event["index"]]
                if delta["type"] in _DELTAS:
                    field, kind = _DELTAS[delta["type"]]
                    self._extend(pieces, kind, delta[field])
                elif delta["type"] == "signature_delta":
                    block["signature"] = (block.get("signature") or "") + delta["signature"]
            case "content_block_start":
                self._start_block(event["index"], event["content_block"])
            case "message_start":
                self._read_usage(event["message"].get("usage"))
            case "message_delta":
                self._read_usage(event.get("usage"))
                self._read_ending(event["delta"])
            case "message_stop":
                is_optional = not self.route.compat("supportsFinishReason", True)
                self.done = True
                self.ending = self._stop_reason or ("stop" if is_optional else None)
            case "message":  # a whole reply, from a server that does not stream
                for index, block in enumerate(event["content"]):
                    self._start_block(index, block)
                self._read_usage(event.get("usage"))
                self._read_ending(event)
                self.done, self.ending = True, self._stop_reason
            case _ if "error" in event:
                raise failures.from_stream(event["error"])

    def _start_block(self, index: int, block: Json) -> None:
        _, pieces = self._blocks[index] = block, []
        self._extend(pieces, "text", block.get("text"))
        self._extend(pieces, "reasoning", block.get("thinking"))

    def _read_ending(self, data: Json) -> None:
        self._stop_reason = data.get("stop_reason") or self._stop_reason
        self.explanation = (data.get("stop_details") or {}).get("explanation") or self.explanation

    def _extend(self, pieces: list[str], kind: str, text: str | None) -> None:
        if text:
            pieces.append(text)
            self.deltas.append((kind, text))

    def _read_usage(self, data: Json | None) -> None:
        """Later counts replace earlier ones, and `input_tokens` leaves out the cache."""
        if not data:
            return
        counts = self._counts = self._counts | {key: value for key, value in data.items() if value}
        read = count(counts, "cache_read_input_tokens")
        written = count(counts, "cache_creation_input_tokens")
        thinking = count(counts, "output_tokens_details", "thinking_tokens")
        prompt = count(counts, "input_tokens") + read + written
        self.usage = Usage(prompt, count(counts, "output_tokens"), read, written, thinking)

    def blocks(self) -> Iterator[Block]:
        for block, pieces in self._blocks.values():
            text = "".join(pieces)
            match block.get("type"):
                case "text" if text:
                    yield TextBlock(text)
                case "thinking":
                    signature = block.get("signature") or ""
                    yield ReasoningBlock(text, self.keep(signature=signature, prefix=self._prefix))
                case "redacted_thinking":
                    yield ReasoningBlock("", self.keep(data=block.get("data"), prefix=self._prefix))
                case "tool_use":
                    id, name = block.get("id") or "", block.get("name") or "unnamed"
                    yield CallBlock(id, name, text or wire.as_text(block.get("input") or {}))


class Messages(wire.Wire):
    path = "/v1/messages"
    listing = "/v1/models?limit=1000"
    history_class = MessagesHistory
    reader_class = EventReader

    def base(self, address: str) -> str:
        return address.rstrip("/").removesuffix("/v1")

    def key_headers(self, key: str | None) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01", **({"x-api-key": key} if key else {})}

    def opening(self, request: Request, route: Route) -> Json:
        """Return the first fields of a request, which differ on the clouds."""
        return {"model": route.model.id, "stream": True}

    def prepare(self, request: Request, route: Route) -> tuple[bytes, EventReader]:
        header, limit = request.header, wire.output_limit(request, route)
        marked = route.compat("cacheControl", True)
        settings = self.opening(request, route) | {"max_tokens": limit}
        effort = wire.effort(request, route)
        settings |= _thinking(effort, wire.thinking_format(route), limit)
        if effort is None and route.compat("reasoningSummary"):  # it thinks anyway, but in silence
            settings["thinking"] = _ADAPTIVE
        if settings.get("thinking") in (None, {"type": "disabled"}):
            settings["temperature"] = wire.temperature(request, route)
        if header.system.strip():
            marker = {"cache_control": _CACHE} if marked else {}
            settings["system"] = [_part(header.system) | marker]
        history: MessagesHistory = self.encode_history(request, route)
        as_json = _eager_tool if route.compat("eagerToolInput") else _tool
        tools = wire.encode_tools(request, route, as_json)
        body = wire.body(settings, tools, "messages", *history.pieces(marked=marked))
        return body, self.reader_class(route, history.prefix)


def _thinking(effort: str | None, format: str, limit: int) -> Json:
    if effort is None:
        return {}
    if effort == "off":
        return {"thinking": {"type": "disabled"}}
    if format == "budget":
        budget = min(_THINKING_BUDGETS.get(effort, 32_000), limit * 3 // 4)
        return {"thinking": {"type": "enabled", "budget_tokens": budget}} if budget >= 1024 else {}
    level = {"output_config": {"effort": "low" if effort == "minimal" else effort}}
    if format == "deepseek":  # it thinks unless told not to
        return level
    return {"thinking": _ADAPTIVE, **level}


def _tool(name: str, description: str, parameters: Json) -> Json:
    return {"name": name, "description": description, "input_schema": parameters}


def _eager_tool(name: str, description: str, parameters: Json) -> Json:
    """Ask for arguments as they are written. Claude is otherwise silent during a long call."""
    return _tool(name, description, parameters) | {"eager_input_streaming": True}
