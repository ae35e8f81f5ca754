"""Reads a reply in the chat completions protocol, in each of the dialects that servers speak."""

from collections.abc import Iterator
from typing import Any

from dsh_hookspecs import Json
from dsh_hookspecs.errors import ModelError
from dsh_hookspecs.messages import Block, CallBlock, ReasoningBlock, TextBlock
from dsh_hookspecs.models import Route, Usage
from dsh_plugins.kit import json
from dsh_plugins.models import failures
from dsh_plugins.models.protocols import wire
from dsh_plugins.models.protocols.wire import count

_NO_REASON = (
    "the reply ended without a finish reason, so it may be cut off. For a server that never sends"
    " one, set compat.supportsFinishReason to false."
)
_TEXT_OF_DETAIL = {"reasoning.text": "text", "reasoning.summary": "summary"}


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
    def __init__(self, route: Route, prefix: int | None = None) -> None:
        super().__init__(route)
        self._prefix = prefix
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._reasoning_field: str | None = None
        self._details: list[Json] = []
        self._calls: list[_Call] = []
        self._open: dict[object, _Call] = {}

    def read(self, data: bytes) -> None:
        if data == b"[DONE]":
            self.done = True
            if self.ending is None and self.route.compat("supportsFinishReason", True):
                raise ModelError(_NO_REASON, "TRANSPORT", retryable=True)
            self.ending = self.ending or "stop"
            return
        chunk = json.loads(data)
        if error := chunk.get("error") or (chunk.get("object") == "error" and chunk):
            raise failures.from_stream(error)
        if usage := chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage"):
            self._read_usage(usage)
        for choice in chunk.get("choices") or ():
            if error := choice.get("error"):
                raise failures.from_stream(error)
            if reason := choice.get("finish_reason"):
                # OpenRouter reports some of Gemini's failures as an ordinary stop.
                native = choice.get("native_finish_reason") or ""
                self.ending = native if "MALFORMED" in native.upper() else reason
            # A server that does not stream has a whole message in place of the deltas.
            has_begun = self._text or self._calls
            self._read_delta(choice.get("delta") or (not has_begun and choice.get("message")) or {})

    def _read_delta(self, delta: Json) -> None:
        for field in ("reasoning_content", "reasoning"):
            if text := delta.get(field):
                self._add_reasoning(field, text)
                break
        self.refusal += delta.get("refusal") or ""
        if content := delta.get("content"):
            for part in content if isinstance(content, list) else [content]:
                if isinstance(part, dict) and part.get("type") == "thinking":
                    self._add_reasoning("content", _text_of(part["thinking"]))
                elif text := _text_of(part):
                    self._text.append(text)
                    self.deltas.append(("text", text))
        for detail in delta.get("reasoning_details") or ():
            self._read_detail(detail)
        for piece in delta.get("tool_calls") or ():
            self._read_call(piece)
        if function := delta.get("function_call"):  # the form from before `tool_calls`
            self._read_call({"function": function})

    def _add_reasoning(self, field: str, text: str) -> None:
        self._reasoning_field = field
        self._reasoning.append(text)
        self.deltas.append(("reasoning", text))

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
            or count(data, "prompt_tokens_details", "cached_tokens")
            or count(data, "cached_tokens"),
            count(data, "prompt_tokens_details", "cache_write_tokens"),
            count(data, "completion_tokens_details", "reasoning_tokens"),
        )
        cost = data.get("cost")
        if self.route.compat("reportsCost") and isinstance(cost, int | float) and cost >= 0:
            # With the user's own key for the host, `cost` is only OpenRouter's fee.
            details = (data.get("is_byok") and data.get("cost_details")) or {}
            upstream = details.get("upstream_inference_cost")
            if not data.get("is_byok"):
                self.cost = cost
            elif isinstance(upstream, int | float) and upstream >= 0:
                self.cost = cost + upstream

    def blocks(self) -> Iterator[Block]:
        if self._reasoning or self._details:
            details = [*map(_in_one_piece, self._details)] or None
            kept = self.keep(field=self._reasoning_field, details=details, prefix=self._prefix)
            yield ReasoningBlock("".join(self._reasoning), kept)
        if self._text:
            yield TextBlock("".join(self._text))
        for call in self._calls:
            arguments, kept = "".join(call.arguments), self.keep(extra_content=call.extra)
            yield CallBlock(call.id, call.name or "unnamed", arguments, kept)


def _text_of(content: Any) -> str:
    """Return the text of a string, of a part or of a list of parts."""
    if isinstance(content, list):
        return "".join(map(_text_of, content))
    return content if isinstance(content, str) else content.get("text") or ""


def _in_one_piece(detail: Json) -> Json:
    key = _TEXT_OF_DETAIL.get(detail.get("type", ""))
    return detail | {key: "".join(detail[key])} if key else detail
