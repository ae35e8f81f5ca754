"""Ollama's own chat protocol. Unlike its OpenAI one, it can be told never to cut a prompt."""

from collections.abc import Iterator

from dsh_hookspecs import Json
from dsh_hookspecs.errors import ModelError
from dsh_hookspecs.messages import Block, CallBlock, ImageBlock, Message, ReasoningBlock, TextBlock
from dsh_hookspecs.models import Request, Route, Usage
from dsh_plugins.kit import json
from dsh_plugins.models import failures
from dsh_plugins.models.protocols import exchange, wire
from dsh_plugins.models.protocols.chat_completions import ChatHistory, function_tool


class OllamaHistory(ChatHistory):
    def user_item(self, parts: list[str | ImageBlock]) -> Json:
        text = "\n\n".join(part for part in parts if isinstance(part, str))
        images = [part.data for part in parts if isinstance(part, ImageBlock)]
        return wire.present({"role": "user", "content": text, "images": images or None})

    def result_item(self, message: Message, call_id: str, text: str) -> Json:
        name = wire.legal_name(message.source)
        return super().result_item(message, call_id, text) | {"tool_name": name}

    def assistant_item(self, message: Message) -> Json:
        calls = [self._call(message, call) for call in message.calls]
        thinking = message.reasoning if message.source == self.model else ""
        item = {"role": "assistant", "content": message.text}
        return item | wire.present({"thinking": thinking or None, "tool_calls": calls or None})

    def _call(self, message: Message, call: CallBlock) -> Json:
        name, arguments = wire.legal_name(call.name), wire.parsed(call.arguments) or {}
        function = {"name": name, "arguments": arguments}
        return {"id": self.call_id(message, call), "function": function}


class _Lines:
    """Splits a body into its lines, each of which is one JSON object."""

    def __init__(self) -> None:
        self._unfinished = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        self._unfinished += data
        exchange.check_size(len(self._unfinished))
        if b"\n" not in data:
            return []
        *lines, self._unfinished = self._unfinished.split(b"\n")
        return list(map(bytes, lines))

    def end(self) -> list[bytes]:
        return [bytes(self._unfinished)]


class LineReader(wire.Reader):
    def __init__(self, route: Route) -> None:
        super().__init__(route)
        self._pieces: dict[str, list[str]] = {"reasoning": [], "text": []}
        self._calls: list[CallBlock] = []

    def framing(self) -> exchange.Framing:
        return _Lines()

    def read(self, data: bytes) -> None:
        line = json.loads(data)
        if error := line.get("error"):
            raise failures.from_stream(error)
        message = line.get("message") or {}
        for kind, field in (("reasoning", "thinking"), ("text", "content")):
            if text := message.get(field):
                self._pieces[kind].append(text)
                self.deltas.append((kind, text))
        for call in message.get("tool_calls") or ():
            arguments = wire.as_text(call["function"].get("arguments") or {})
            self._calls.append(CallBlock(call.get("id") or "", call["function"]["name"], arguments))
            self.deltas.append(("call", arguments))
        if line.get("done"):
            self.done, self.ending = True, line.get("done_reason")
            prompt, output = wire.count(line, "prompt_eval_count"), wire.count(line, "eval_count")
            self.usage = Usage(prompt, output)

    def blocks(self) -> Iterator[Block]:
        if thought := "".join(self._pieces["reasoning"]):
            yield ReasoningBlock(thought)
        if text := "".join(self._pieces["text"]):
            yield TextBlock(text)
        yield from self._calls


class OllamaChat(wire.Wire):
    path = "/api/chat"
    history_class = OllamaHistory

    def base(self, address: str) -> str:
        return address.rstrip("/").removesuffix("/v1")

    def explain(self, error: ModelError, route: Route) -> str:
        if error.status == 404:
            return f"Ollama has no model {route.model.id!r}. Get it with `ollama pull`."
        if "does not support tools" in str(error):
            return f"{error} Choose a model for which `ollama show` lists tools."
        return str(error)

    def prepare(self, request: Request, route: Route) -> tuple[bytes, LineReader]:
        options = {
            "num_ctx": route.model.context_window,
            "num_predict": wire.output_limit(request, route),
            "temperature": wire.temperature(request, route),
        }
        settings = {"model": route.model.id, "stream": True, "truncate": False, "shift": False}
        settings["options"] = wire.present(options)
        if effort := wire.effort(request, route):
            has_levels = effort in ("low", "medium", "high") and "gpt-oss" in route.model.id
            settings["think"] = effort if has_levels else effort != "off"
        tools = wire.encode_tools(request, route, function_tool)
        messages = self.encode_history(request, route).pieces()
        return wire.body(settings, tools, "messages", *messages), LineReader(route)
