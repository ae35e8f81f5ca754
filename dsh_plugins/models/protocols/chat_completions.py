"""The chat completions protocol, as DeepSeek, OpenAI and compatible servers speak it."""

import zlib

from dsh_hookspecs import Json
from dsh_hookspecs.messages import CallBlock, ImageBlock, Message, ReasoningBlock, TextBlock
from dsh_hookspecs.models import Header, Request, Route
from dsh_plugins.kit import json
from dsh_plugins.models.protocols import wire
from dsh_plugins.models.protocols.chat_chunks import ChunkReader
from dsh_plugins.models.protocols.histories import TurnHistory

# Gemini wants a signature with every call, and documents this one for calls that it did not make.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class ChatHistory(TurnHistory):
    def __init__(self, header: Header, route: Route) -> None:
        super().__init__(header, route)
        self._unanswered = 0
        self._pictures: list[str | ImageBlock] = []
        if header.sections and not route.compat("supportsSystemRole", True):
            self.open_input.append(header.system)
        elif header.sections:
            role = "developer" if route.compat("supportsDeveloperRole") else "system"
            self.put({"role": role, "content": header.system})

    def add(self, message: Message) -> None:
        if message.role == "tool":
            self._add_results(message)
        elif message.role == "user":
            self.add_input(self.parts(message.content))
        elif message.text.strip() or message.calls:  # servers refuse a reply that has neither
            self._unanswered = len(message.calls)
            self.begin_reply(has_calls=bool(self._unanswered))
            self.put(self.assistant_item(message))

    def put(self, item: Json) -> None:
        super().put(item)
        if self.binds:
            unsigned = {key: value for key, value in item.items() if key != "reasoning_details"}
            self.prefix = zlib.crc32(json.dumps(unsigned), self.prefix)

    def signed_prefix(self) -> int | None:
        """Return the checksum of all that is sent now, if a signature is bound to that."""
        return zlib.crc32(self.encoded_input(), self.prefix) if self.binds else None

    def user_item(self, parts: list[str | ImageBlock]) -> Json:
        return {"role": "user", "content": _content(parts)}

    def result_item(self, message: Message, call_id: str, text: str) -> Json:
        return {"role": "tool", "tool_call_id": call_id, "content": text}

    def assistant_text_item(self, text: str) -> Json:
        return self.assistant_item(Message("assistant", (TextBlock(text),), ""))

    def _add_results(self, message: Message) -> None:
        """A result holds only text, so images follow the last result as a user's message."""
        for call_id, result in self.results(message):
            parts = self.parts([result])
            text = "\n".join(part for part in parts if isinstance(part, str))
            self.put(self.result_item(message, call_id, text))
            if images := [part for part in parts if isinstance(part, ImageBlock)]:
                self._pictures += [f"From the result of {call_id}:", *images]
            self._unanswered -= 1
        if self._unanswered <= 0:
            self.add_input(self._pictures)
            self._pictures = []

    def assistant_item(self, message: Message) -> Json:
        item: Json = {"role": "assistant", "content": message.text}
        thoughts = [block for block in message.content if isinstance(block, ReasoningBlock)]
        format = wire.thinking_format(self.route)
        replays = self.route.compat("replayReasoning", True)
        is_required = format != "openrouter" and self.route.compat("requiresReasoningContent")
        if replays and (format == "deepseek" or is_required):  # on each message, if only as ""
            item["reasoning_content"] = "".join(thought.text for thought in thoughts)
        elif replays:
            for thought in thoughts:
                kept = self.replay(message, thought)
                if "details" in kept:
                    if not self.binds or kept.get("prefix") == self.prefix:
                        item["reasoning_details"] = kept["details"]
                elif kept.get("field") == "content":  # Mistral
                    thinking = {"type": "thinking", "thinking": [_text_part(thought.text)]}
                    item["content"] = [thinking, *map(_text_part, filter(None, [message.text]))]
                elif "field" in kept:
                    item[kept["field"]] = thought.text
        if calls := message.calls:
            item["tool_calls"] = [self._call(message, call) for call in calls]
            if self.route.compat("thoughtSignatures"):
                item["tool_calls"][0].setdefault("extra_content", _UNSIGNED)
        return item

    def _call(self, message: Message, call: CallBlock) -> Json:
        function = {"name": wire.legal_name(call.name), "arguments": wire.valid_arguments(call)}
        item = {"id": self.call_id(message, call), "type": "function", "function": function}
        return item | self.replay(message, call)


def _text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def _content(parts: list[str | ImageBlock]) -> str | list[Json]:
    if all(isinstance(part, str) for part in parts):
        return "\n\n".join(map(str, parts))
    return [
        _text_part(part)
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": wire.data_url(part)}}
        for part in parts
    ]


class ChatCompletions(wire.Wire):
    path = "/chat/completions"
    history_class = ChatHistory

    def prepare(self, request: Request, route: Route) -> tuple[bytes, ChunkReader]:
        settings = {
            "model": route.model.id,
            "stream": True,
            route.compat("maxTokensField", "max_tokens"): wire.output_limit(request, route),
            "temperature": wire.temperature(request, route),
            **_thinking(wire.effort(request, route), wire.thinking_format(route)),
        }
        if route.compat("supportsUsageInStreaming", True):
            settings["stream_options"] = {"include_usage": True}
        if route.compat("cacheControl") and "claude" in route.model.id:
            settings["cache_control"] = {"type": "ephemeral"}
        if wire.thinking_format(route) == "zai" and request.header.tools:
            settings["tool_stream"] = True  # or a long call arrives only when it is complete
        tools = wire.encode_tools(request, route, function_tool)
        history: ChatHistory = self.encode_history(request, route)
        reader = ChunkReader(route, history.signed_prefix())
        return wire.body(settings, tools, "messages", *history.pieces()), reader


def _thinking(effort: str | None, format: str) -> Json:
    if effort is None:
        return {}
    if format == "chat-template":
        return {"chat_template_kwargs": {"enable_thinking": effort != "off"}}
    if format == "qwen":
        return {"enable_thinking": effort != "off"}
    if format == "together":
        return {"reasoning": {"enabled": effort != "off"}}
    if format in ("deepseek", "zai") and effort == "off":
        return {"thinking": {"type": "disabled"}}
    level = "none" if effort == "off" else effort
    if format == "openrouter":
        return {"reasoning": {"effort": level}}
    return {"reasoning_effort": level}


def function_tool(name: str, description: str, parameters: Json) -> Json:
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}
