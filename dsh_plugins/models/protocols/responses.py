"""OpenAI's responses protocol, with nothing stored on the server."""

from collections.abc import Iterator

from dsh_hookspecs import Json
from dsh_hookspecs.messages import Block, CallBlock, ImageBlock, Message, ReasoningBlock, TextBlock
from dsh_hookspecs.models import Request, Route, Usage
from dsh_plugins.kit import json
from dsh_plugins.models import failures
from dsh_plugins.models.protocols import wire
from dsh_plugins.models.protocols.histories import TurnHistory
from dsh_plugins.models.protocols.wire import count

_DELTAS = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "text",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.function_call_arguments.delta": "call",
}
_LEAST_OUTPUT = 16


class ItemHistory(TurnHistory):
    def add(self, message: Message) -> None:
        if message.role == "assistant":
            items = [item for block in message.content if (item := self._item(message, block))]
            while items and items[-1]["type"] == "reasoning":  # it must lead up to something
                items.pop()
            if items:
                self.begin_reply(has_calls=bool(message.calls))
            for item in items:
                self.put(item)
        elif message.role == "tool":
            for call_id, result in self.results(message):
                output = _content(self.parts([result]))
                self.put({"type": "function_call_output", "call_id": call_id, "output": output})
        else:
            self.add_input(self.parts(message.content))

    def user_item(self, parts: list[str | ImageBlock]) -> Json:
        return {"type": "message", "role": "user", "content": _content(parts)}

    def assistant_text_item(self, text: str) -> Json:
        return {"type": "message", "role": "assistant", "content": text}

    def _item(self, message: Message, block: Block) -> Json | None:
        """Encode a block. Item ids and reasoning go back only to the model that made them."""
        match block:
            case ReasoningBlock():
                item: Json | None = self.replay(message, block).get("item")
                return item
            case TextBlock() if block.text:
                kept = self.replay(message, block)
                item = {"type": "message", "role": "assistant", "content": block.text, **kept}
                if "id" in kept:
                    content = [{"type": "output_text", "text": block.text, "annotations": []}]
                    item |= {"status": "completed", "content": content}
                return item
            case CallBlock():
                return {
                    "type": "function_call",
                    "call_id": self.call_id(message, block),
                    "name": wire.legal_name(block.name),
                    "arguments": wire.valid_arguments(block),
                    **self.replay(message, block),
                }
        return None


def _content(parts: list[str | ImageBlock]) -> str | list[Json]:
    if all(isinstance(part, str) for part in parts):
        return "\n\n".join(map(str, parts))
    return [
        {"type": "input_text", "text": part}
        if isinstance(part, str)
        else {"type": "input_image", "image_url": wire.data_url(part), "detail": "auto"}
        for part in parts
    ]


class ItemReader(wire.Reader):
    """Deltas are for display. The reply is made of whole items, as only those can be replayed."""

    def __init__(self, route: Route) -> None:
        super().__init__(route)
        self._items: list[Json] = []
        self._unfinished_text: list[str] = []

    def read(self, data: bytes) -> None:
        if data == b"[DONE]":
            return
        event = json.loads(data)
        type = event.get("type")
        if kind := _DELTAS.get(type):
            self.deltas.append((kind, event["delta"]))
            if kind == "text":
                self._unfinished_text.append(event["delta"])
        elif type == "response.output_item.done":
            self._items.append(event["item"])
            if event["item"]["type"] == "message":
                self._unfinished_text.clear()
        elif type in ("response.completed", "response.incomplete"):
            self._end(event["response"], complete=type == "response.completed")
        elif event.get("object") == "response":  # a whole reply, from a server that does not stream
            self._end(event, complete=True)
            texts = (block.text for block in self.blocks() if isinstance(block, TextBlock))
            self.deltas += [("text", text) for text in texts]
        elif type == "response.failed":
            raise failures.from_stream(event["response"].get("error") or "the response failed")
        elif type == "error" or event.get("error"):
            raise failures.from_stream(event.get("error") or event)

    def _end(self, response: Json, *, complete: bool) -> None:
        if error := response.get("error"):
            raise failures.from_stream(error)
        status = response.get("status") or ("completed" if complete else "incomplete")
        reason = (response.get("incomplete_details") or {}).get("reason") or "max_output_tokens"
        self.ending = reason if status == "incomplete" or not complete else status
        self.done = True
        if len(output := response.get("output") or []) > len(self._items):
            self._items, self._unfinished_text = output, []
        if usage := response.get("usage"):
            self.usage = Usage(
                count(usage, "input_tokens"),
                count(usage, "output_tokens"),
                count(usage, "input_tokens_details", "cached_tokens"),
                count(usage, "input_tokens_details", "cache_write_tokens"),
                count(usage, "output_tokens_details", "reasoning_tokens"),
            )

    def blocks(self) -> Iterator[Block]:
        for item in self._items:
            content, id = item.get("content") or [], item.get("id") or None
            match item.get("type"):
                case "reasoning":
                    parts = content or item.get("summary") or ()
                    text = "\n\n".join(part["text"] for part in parts)
                    whole = {key: value for key, value in item.items() if key != "status"}
                    yield ReasoningBlock(text, self.keep(item=wire.present(whole)))
                case "message":
                    self.refusal += "".join(part.get("refusal") or "" for part in content)
                    text = "".join(part.get("text") or "" for part in content)
                    yield TextBlock(text, self.keep(id=id, phase=item.get("phase")))
                case "function_call":
                    call_id, name = item.get("call_id") or "", item.get("name") or "unnamed"
                    arguments = wire.as_text(item.get("arguments") or "")
                    yield CallBlock(call_id, name, arguments, self.keep(id=id))
        if self._unfinished_text:
            yield TextBlock("".join(self._unfinished_text))


class Responses(wire.Wire):
    path = "/responses"
    history_class = ItemHistory

    def prepare(self, request: Request, route: Route) -> tuple[bytes, ItemReader]:
        header = request.header
        settings = {
            "model": route.model.id,
            "stream": True,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "temperature": wire.temperature(request, route),
            "instructions": header.system or None,
        }
        if route.compat("supportsMaxOutputTokens", True):
            settings["max_output_tokens"] = max(_LEAST_OUTPUT, wire.output_limit(request, route))
        if route.compat("promptCacheKey"):
            settings["prompt_cache_key"] = request.session.id[-64:]
        if (effort := wire.effort(request, route)) == "off":
            settings["reasoning"] = {"effort": "none"}
        else:
            summary = "auto" if route.compat("reasoningSummary", bool(effort)) else None
            settings["reasoning"] = wire.present({"effort": effort, "summary": summary}) or None
        tools = wire.encode_tools(request, route, _tool)
        items = self.encode_history(request, route).pieces()
        return wire.body(settings, tools, "input", *items), ItemReader(route)


def _tool(name: str, description: str, parameters: Json) -> Json:
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", **function, "strict": False}
