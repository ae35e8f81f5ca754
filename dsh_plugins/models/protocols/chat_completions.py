"""The chat completions protocol, as DeepSeek, OpenAI and compatible servers speak it."""

from collections.abc import Iterator

from dsh_hookspecs import Json
from dsh_hookspecs.errors import ModelError
from dsh_hookspecs.messages import Block, CallBlock, ImageBlock, Message, ReasoningBlock, TextBlock
from dsh_hookspecs.models import Header, Request, Route, Usage
from dsh_plugins.kit import json
from dsh_plugins.models import failures
from dsh_plugins.models.protocols import wire
from dsh_plugins.models.protocols.wire import count

_ENDINGS = {"length": "max-tokens", "content_filter": "refused"}
_GAVE_UP = ("insufficient_system_resource", "aborted", "error")
_TEXT_OF_DETAIL = {"reasoning.text": "text", "reasoning.summary": "summary"}
# Gemini wants a signature with every call, and documents this one for calls that it did not make.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class ChatHistory(wire.EncodedHistory):
    def __init__(self, header: Header, route: Route) -> None:
        super().__init__(header, route)
        self._unanswered = 0
        self._pictures: list[str | ImageBlock] = []
        if header.sections:
            role = "developer" if route.compat("supportsDeveloperRole") else "system"
            self.put({"role": role, "content": header.system})

    def add(self, message: Message) -> None:
        if message.role == "assistant":
            self._unanswered = len(message.calls)
            self.put(self._assistant(message))
        elif message.role == "tool":
            self._add_results(message)
        elif parts := self.parts(message.content):
            self.put({"role": "user", "content": _content(parts)})

    def _add_results(self, message: Message) -> None:
        """A result holds only text, so images follow the last result as a user's message."""
        for call_id, result in self.results(message):
            parts = self.parts([result])
            text = "\n".join(part for part in parts if isinstance(part, str))
            self.put({"role": "tool", "tool_call_id": call_id, "content": text})
            if images := [part for part in parts if isinstance(part, ImageBlock)]:
                self._pictures += [f"From the result of {call_id}:", *images]
            self._unanswered -= 1
        if self._pictures and self._unanswered <= 0:
            self.put({"role": "user", "content": _content(self._pictures)})
            self._pictures = []

    def _assistant(self, message: Message) -> Json:
        item: Json = {"role": "assistant", "content": message.text}
        thoughts = [block for block in message.content if isinstance(block, ReasoningBlock)]
        if wire.thinking_format(self.route) == "deepseek":  # on each message, if only as ""
            item["reasoning_content"] = "".join(thought.text for thought in thoughts)
        elif self.route.compat("replayReasoning", True):
            for thought in thoughts:
                kept = self.replay(message, thought)
                if "details" in kept:
                    item["reasoning_details"] = kept["details"]
                elif "field" in kept:
                    item[kept["field"]] = thought.text
        if calls := message.calls:
            item["tool_calls"] = [self._call(message, call) for call in calls]
            if self.route.compat("thoughtSignatures"):
                item["tool_calls"][0].setdefault("extra_content", _UNSIGNED)
        return item

    def _call(self, message: Message, call: CallBlock) -> Json:
        function = {"name": call.name, "arguments": wire.valid_arguments(call)}
        item = {"id": self.call_id(message, call), "type": "function", "function": function}
        return item | self.replay(message, call)


def _content(parts: list[str | ImageBlock]) -> str | list[Json]:
    if all(isinstance(part, str) for part in parts):
        return "\n\n".join(map(str, parts))
    return [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": wire.data_url(part)}}
        for part in parts
    ]


class _Call:
    def __init__(self) -> None:
        self.id = self.name = ""
        self.arguments: list[str] = []
        self.extra: Json | None = None

    def ends_before(self, id: str, function: Json) -> bool:
        """Some servers give each whole call the same index."""
        arguments = function.get("arguments")
        if not function.get("name") or arguments is None or not self.arguments:
            return False
        is_another = id != self.id if id else wire.as_text(arguments).lstrip().startswith("{")
        return is_another and self._is_whole()

    def _is_whole(self) -> bool:
        last = self.arguments[-1].rstrip()
        return (not last or last.endswith("}")) and wire.parsed("".join(self.arguments)) is not None


class ChunkReader(wire.Reader):
    def __init__(self, route: Route) -> None:
        super().__init__(route)
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._reasoning_field: str | None = None
        self._details: list[Json] = []
        self._calls: list[_Call] = []
        self._open: dict[object, _Call] = {}

    def read(self, data: bytes) -> None:
        if data == b"[DONE]":
            self.done, self.ending = True, self.ending or "stop"
            return
        chunk = json.loads(data)
        if error := chunk.get("error"):
            raise failures.from_stream(error)
        if usage := chunk.get("usage"):
            self._read_usage(usage)
        for choice in chunk.get("choices") or ():
            if reason := choice.get("finish_reason"):
                if reason in _GAVE_UP:
                    raise ModelError(f"the provider gave up: {reason}.", "SERVER", retryable=True)
                self.ending = _ENDINGS.get(reason, "stop")
            delta = choice.get("delta") or {}
            if text := delta.get("reasoning_content") or delta.get("reasoning"):
                named = delta.get("reasoning_content")
                self._reasoning_field = "reasoning_content" if named else "reasoning"
                self._reasoning.append(text)
                self.deltas.append(("reasoning", text))
            if text := delta.get("content") or delta.get("refusal"):
                self._text.append(text)
                self.deltas.append(("text", text))
            for detail in delta.get("reasoning_details") or ():
                self._read_detail(detail)
            for piece in delta.get("tool_calls") or ():
                self._read_call(piece)

    def _read_detail(self, detail: Json) -> None:
        """OpenRouter streams a text in pieces, and wants it back whole beside its signature."""
        last = self._details[-1] if self._details else {}
        key = _TEXT_OF_DETAIL.get(detail.get("type", ""))
        if key and all(last.get(name) == detail.get(name) for name in ("type", "index")):
            last[key].append(detail.get(key) or "")
            last |= {name: value for name, value in detail.items() if value and name != key}
        else:
            self._details.append(detail | {key: [detail.get(key) or ""]} if key else detail)

    def _read_call(self, piece: Json) -> None:
        id, function = piece.get("id") or "", piece.get("function") or {}
        key = piece.get("index")
        if key is None:  # some servers tell calls apart by id alone
            key = id or next(reversed(self._open), 0)
        call = self._open.get(key)
        if call is None or call.ends_before(id, function):
            call = self._open[key] = _Call()
            self._calls.append(call)
        call.id, call.name = call.id or id, call.name or function.get("name") or ""
        call.extra = call.extra or piece.get("extra_content")
        if arguments := function.get("arguments"):
            call.arguments.append(wire.as_text(arguments))
            self.deltas.append(("call", call.arguments[-1]))

    def _read_usage(self, data: Json) -> None:
        prompt = count(data, "prompt_tokens")
        self.usage = Usage(
            prompt,
            # Gemini bills its thinking, but counts it only in the total.
            max(count(data, "completion_tokens"), count(data, "total_tokens") - prompt),
            count(data, "prompt_cache_hit_tokens")
            or count(data, "prompt_tokens_details", "cached_tokens"),
            count(data, "prompt_tokens_details", "cache_write_tokens"),
            count(data, "completion_tokens_details", "reasoning_tokens"),
        )
        cost = data.get("cost")
        if self.route.compat("reportsCost") and isinstance(cost, int | float) and cost >= 0:
            self.cost = cost

    def blocks(self) -> Iterator[Block]:
        if self._reasoning or self._details:
            details = [*map(_in_one_piece, self._details)]
            kept = self.keep(field=self._reasoning_field, details=details or None)
            yield ReasoningBlock("".join(self._reasoning), kept)
        if self._text:
            yield TextBlock("".join(self._text))
        for call in self._calls:
            arguments, kept = "".join(call.arguments), self.keep(extra_content=call.extra)
            yield CallBlock(call.id, call.name or "unnamed", arguments, kept)


def _in_one_piece(detail: Json) -> Json:
    key = _TEXT_OF_DETAIL.get(detail.get("type", ""))
    return detail | {key: "".join(detail[key])} if key else detail


class ChatCompletions(wire.Wire):
    path = "/chat/completions"
    history_class = ChatHistory

    def prepare(self, request: Request, route: Route) -> tuple[bytes, ChunkReader]:
        settings = {
            "model": route.model.id,
            "stream": True,
            route.compat("maxTokensField", "max_tokens"): wire.output_limit(request, route),
            "temperature": request.header.config.temperature,
            **_thinking(wire.effort(request, route), wire.thinking_format(route)),
        }
        if route.compat("supportsUsageInStreaming", True):
            settings["stream_options"] = {"include_usage": True}
        if route.compat("cacheControl") and "claude" in route.model.id:
            settings["cache_control"] = {"type": "ephemeral"}
        tools = wire.encode_tools(request.header.tools, _tool)
        messages = self.encode_history(request, route).encoded
        return wire.body(settings, tools, "messages", messages), ChunkReader(route)


def _thinking(effort: str | None, format: str) -> Json:
    if effort is None:
        return {}
    if format == "chat-template":
        return {"chat_template_kwargs": {"enable_thinking": effort != "off"}}
    if format == "deepseek" and effort == "off":
        return {"thinking": {"type": "disabled"}}
    level = "none" if effort == "off" else effort
    if format == "openrouter":
        return {"reasoning": {"effort": level}}
    return {"reasoning_effort": level}


def _tool(name: str, description: str, parameters: Json) -> Json:
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


WIRE = ChatCompletions
