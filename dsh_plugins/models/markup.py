"""Separates reasoning and tool calls that a server has left in the text of a reply."""

from collections.abc import Sequence

import attrs

from dsh_hookspecs.messages import Block, ReasoningBlock, TextBlock
from dsh_hookspecs.models import Delta, OnDeltas, Reply, Request

_THINK, _THOUGHT = "<think>", "</think>"
OPENERS = (
    "<｜DSML｜",
    "<｜tool▁call",
    "<|tool_call",
    "<|python_tag|>",
    "<|start|>assistant",
    "<|channel|>commentary",
    "[TOOL_CALLS]",
    "<tool_call>",
    "<minimax:tool_call>",
    "<function_calls>",
    "<function=",
    "<invoke name=",
)
"""What a call begins with, in the markup of each common model family."""


def may_call(text: str) -> bool:
    """Say whether a text has anything in it that could be a call."""
    return text.lstrip().startswith("{") or any(opener in text for opener in OPENERS)


class MarkupFilter:
    """Passes on the deltas of one attempt with markup held back, and then cleans up the reply."""

    def __init__(self, request: Request, on_deltas: OnDeltas, *, reads_calls: bool) -> None:
        self._request, self._on_deltas = request, on_deltas
        self._reads_calls = reads_calls and bool(request.header.tools)
        self._state = "start"
        self._pending = ""
        """The end of the text so far, which may turn out to be the start of a tag."""
        self._withheld: list[str] = []
        self._shown = 0

    def __call__(self, deltas: Sequence[Delta]) -> None:
        passed: list[Delta] = []
        for delta in deltas:
            passed += self._classified(delta.text) if delta.kind == "text" else [delta]
        if passed := [delta for delta in passed if delta.text or delta.kind == "restart"]:
            self._shown += sum(len(delta.text) for delta in passed if delta.kind == "text")
            self._on_deltas(passed)

    def finish(self, reply: Reply) -> Reply:
        """Return the reply with its markup as blocks. Raises ModelError if a call is broken."""
        message = reply.message
        thought, text = _without_thought(message.text, reply)
        calls: Sequence[Block] = ()
        if self._reads_calls and reply.finish == "stop" and not message.calls and may_call(text):
            from dsh_plugins.models.text_calls import split_calls

            text, calls = split_calls(text, self._request)
        if (self._pending or self._withheld) and (rest := text[self._shown :]):
            self._on_deltas([Delta("text", rest)])
        if text == message.text:
            return reply
        blocks = [
            *(block for block in message.content if isinstance(block, ReasoningBlock)),
            *([ReasoningBlock(thought)] if thought else ()),
            *([TextBlock(text)] if text else ()),
            *(calls or message.calls),
        ]
        return reply._replace(message=attrs.evolve(message, content=tuple(blocks)))

    def _classified(self, text: str) -> list[Delta]:
        text, self._pending, deltas = self._pending + text, "", []
        if self._state == "start":
            if (start := text.lstrip()).startswith(_THINK):
                self._state, text = "thought", start.removeprefix(_THINK)
            elif _THINK.startswith(start) and len(text) < 100:
                self._pending = text
                return []
            else:
                self._state = "answer"
        if self._state == "thought":
            thought, closed, text = text.partition(_THOUGHT)
            if not closed:
                return [Delta("reasoning", self._keep_tail(thought, (_THOUGHT,)))]
            self._state, deltas = "gap", [Delta("reasoning", thought)]
        if self._state == "gap" and (text := text.lstrip()):
            self._state = "answer"
        if self._state == "answer":
            if not (self._reads_calls and ("<" in text or "[" in text)):
                return [*deltas, Delta("text", text)]
            if not (starts := [at for opener in OPENERS if (at := text.find(opener)) >= 0]):
                return [*deltas, Delta("text", self._keep_tail(text, OPENERS))]
            self._state = "markup"
            deltas, text = [*deltas, Delta("text", text[: min(starts)])], text[min(starts) :]
        if self._state == "markup":  # only the whole reply shows if it is a call or a quotation
            self._withheld.append(text)
        return [*deltas, Delta("call", text)]

    def _keep_tail(self, text: str, tags: Sequence[str]) -> str:
        start = max(text.rfind("<"), text.rfind("["))
        if start < 0 or not any(tag.startswith(text[start:]) for tag in tags):
            return text
        self._pending = text[start:]
        return text[:start]


def _without_thought(text: str, reply: Reply) -> tuple[str, str]:
    """Split a text into the reasoning that it starts with, if any, and the rest."""
    if (start := text.lstrip()).startswith(_THINK):
        thought, closed, rest = start.removeprefix(_THINK).partition(_THOUGHT)
        is_thought = bool(closed or reply.finish == "max-tokens" or reply.message.calls)
    else:  # some templates write the opening tag into the prompt
        thought, closed, rest = text.partition(f"\n{_THOUGHT}\n")
        is_quoted = _THINK in thought or thought.count("```") % 2 or reply.message.reasoning
        is_thought = bool(closed and rest.strip()) and not is_quoted
    return (thought.strip(), rest.lstrip()) if is_thought else ("", text)
