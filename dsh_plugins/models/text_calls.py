"""Decides whether markup in a reply is a tool call that the server left as text, or an example.

Markup in code or in a quotation is an example. Markup that is the whole reply, or that ends it
after words such as "I'll", is a call. In any other case nothing runs, and the model is asked once.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Literal

from dsh_hookspecs.errors import ModelError
from dsh_hookspecs.messages import CallBlock, Message
from dsh_hookspecs.models import Request
from dsh_plugins.models.call_parser import OPENER, Parser, Unreadable
from dsh_plugins.models.recovery import NUDGES

_SPECIAL_TOKENS = ("<｜", "<|", "[TOOL_CALLS]")
"""Openers that a tokenizer reserves. Unlike plain tags, they may follow text on the same line."""
_CLOSER = re.compile(r"</[^<>\s]{0,30}(call|calls|invoke|function)>|(end|call|_id)[｜|]>")
_FENCE = re.compile(r"^[ \t]*+(`{3,}+|~{3,}+)(.*)$", re.MULTILINE)
_MAX_ATTEMPTS = 64
_RECENT_MESSAGES = 200
_NEARBY_CHARS = 300
_NEVER_CALLS_IN_JSON = re.compile(r"claude|gemini|gpt-\d|grok|deepseek-(flash|v[4-9])", re.I)
"""When one of these families replies with plain JSON, that is its answer."""
_QUOTATION = re.compile(r"\s*+>|    |\t")
"""The start of a block quote or of indented code."""
_UNFINISHED = re.compile(r"(^\s*[-*+]|^\s*\d+[.)]|[\w,:]) \Z")
"""The end of a list item's mark or of an unfinished sentence."""
_EXAMPLE_WORDS = re.compile(
    r"\b(examples?|instance|e\.g|samples?|such as|like (this|so|that)|looks?( \w+)? like|follows"
    r"|how (a|an|to)|format|syntax|markup|would|could|never|don't|do not|you|your)\b"
    r"|例|比如|格式|语法|如下|你|您",
    re.IGNORECASE,
)
_INTENT_WORDS = re.compile(
    r"\b(I['’]ll|I will|I['’]m going|I (need|want|should|must)|let me|let['’]s|we['’]ll|we need)\b"
    r"|(^|[.!] )(now|next|first|then)\b|我[来将先要需]|让我|现在|接下来",
    re.IGNORECASE | re.MULTILINE,
)
_ASKS_ABOUT_CALLS = re.compile(r"(tool|function)[ _-]?call|工具调用|函数调用", re.IGNORECASE)
_QUESTION = NUDGES["UNCLEAR_CALL"]
_Place = Literal["own line", "sentence", "quotation"]


def split_calls(text: str, request: Request) -> tuple[str, list[CallBlock]]:
    """Return the text before the calls, and the calls.

    Raises ModelError if a call is broken, or if only the model can say whether it is one.
    """
    schemas = {tool.name: tool.parameters for tool in request.header.tools}
    read_to = 0
    reads_json = not _NEVER_CALLS_IN_JSON.search(request.header.config.model)
    unread = (found for found in _starts(text, reads_json=reads_json) if found[0] >= read_to)
    for start, place in islice(unread, _MAX_ATTEMPTS):
        parser = Parser(text, start, schemas)
        try:
            calls = parser.calls()
        except Unreadable:
            read_to, markup = parser.at, text[start:].strip()  # an opener inside it begins no call
            is_broken = place == "own line" and _looks_meant(markup, schemas)
            if is_broken and not _is_echo(markup, request):
                problem = "the model wrote a tool call as text that cannot be read."
                raise ModelError(problem, "MALFORMED_REPLY") from None
            continue
        read_to, markup = parser.at, text[start : parser.at].strip()
        before, after = text[:start].rstrip(), text[parser.at :].strip()
        is_known = markup.startswith(_SPECIAL_TOKENS) or any(name in schemas for name, _ in calls)
        if place == "quotation" or not is_known or _is_echo(markup, request):
            continue
        if _is_call(before, after, place, request):
            return before, [CallBlock("", name, _as_text(arguments)) for name, arguments in calls]
    return text, []


def _is_call(before: str, after: str, place: _Place, request: Request) -> bool:
    """Judge markup by its place and the paragraphs beside it. Raises ModelError if unclear."""
    if not (before or after):
        return True
    lead = before[-_NEARBY_CHARS:].rpartition("\n\n")[2]
    nearby = "\n".join([lead, after[:_NEARBY_CHARS].partition("\n\n")[0]])
    has_intent, is_example = _INTENT_WORDS.search(nearby), _EXAMPLE_WORDS.search(nearby)
    stands_alone = place == "own line" and not after
    if not stands_alone and is_example and not has_intent:
        return False
    recent = _recent_messages(request)
    asked = [message.source == "nudge" and message.text == _QUESTION for message in recent]
    if any(asked[-1:]):
        return stands_alone and bool(has_intent or not is_example)
    is_topic = any(m.source == "user" and _ASKS_ABOUT_CALLS.search(m.text) for m in recent[-3:])
    # A model that has been asked before knows to put examples in code, whatever its language.
    if stands_alone and (has_intent or any(asked)) and not (is_example or is_topic):
        return True
    raise ModelError("the model wrote a tool call that may be only an example.", "UNCLEAR_CALL")


def _looks_meant(markup: str, tools: Iterable[str]) -> bool:
    """Say whether unreadable markup names a tool and ends the reply, closed or broken off."""
    head = markup[:200]
    if markup.startswith("{") or not set(re.findall(r"[\w-]+", head)).intersection(tools):
        return False
    closers = list(_CLOSER.finditer(markup))
    return closers[-1].end() == len(markup) if closers else "{" in head or head.count("<") > 1


def _starts(text: str, *, reads_json: bool) -> Iterator[tuple[int, _Place]]:
    """Yield each position outside code blocks where a call could begin, and its kind of place."""
    if reads_json and text.lstrip().startswith("{"):  # a reply that is nothing but a call in JSON
        yield 0, "own line"
    fences, fence = _FENCE.finditer(text), ""
    upcoming = next(fences, None)
    for opener in islice(OPENER.finditer(text), 1000):
        while upcoming and upcoming.start() < opener.start():
            marks, rest = upcoming.groups()
            if not fence and "`" not in rest:
                fence = marks
            elif fence and marks.startswith(fence) and not rest.strip():
                fence = ""
            upcoming = next(fences, None)
        if not fence:
            before = text[text.rfind("\n", 0, opener.start()) + 1 : opener.start()]
            yield opener.start(), _place(before, opener[0])


def _place(before: str, opener: str) -> _Place:
    """Classify an opener by the text before it on its line."""
    if _QUOTATION.match(before) or before.count("`") % 2 or before.endswith(tuple("\"'“‘(")):
        return "quotation"
    if not before.strip() or before.endswith((".", "。")):
        return "own line"
    is_apart = opener.startswith(_SPECIAL_TOKENS) and not _UNFINISHED.search(before[-20:])
    return "own line" if is_apart else "sentence"


def _is_echo(markup: str, request: Request) -> bool:
    """Say whether the markup only repeats a file, a page or the user's own words."""
    lines = [line.strip() for line in markup.splitlines()[:50]]  # `read` numbers each line
    texts = [message.text for message in _recent_messages(request) if message.role != "assistant"]
    return any(all(line in text for line in lines) for text in texts)


def _recent_messages(request: Request) -> Sequence[Message]:
    return request.history.since(max(0, len(request.history) - _RECENT_MESSAGES))


def _as_text(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
