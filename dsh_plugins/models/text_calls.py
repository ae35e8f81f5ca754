"""Reads tool calls that a model wrote as text, in the markup of its family.

Markup counts as a call only if it ends the reply and stands outside code and quotations.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from dsh_hookspecs import Json
from dsh_hookspecs.errors import ModelError
from dsh_hookspecs.messages import CallBlock
from dsh_hookspecs.models import Request
from dsh_plugins.models.markup import OPENERS

_NAME = r"([\w.:-]{1,128})"
_DSML = "(?:｜DSML｜ ?)?"
_OPENER = re.compile("|".join(map(re.escape, OPENERS)))
_SPECIAL_TOKENS = ("<｜", "<|", "[TOOL_CALLS]")
"""Openers that a tokenizer reserves. Unlike plain tags, they may follow text on the same line."""
_WRAPPER = (
    rf"</?{_DSML}(?:tool_|function_)?calls>|</?minimax:tool_call>|<｜tool▁calls▁(?:begin|end)｜>"
    r"|<\|tool_calls_section_(?:begin|end)\|>|<\|(?:eom_id|eot_id|call|start)\|>(?:assistant)?"
)
_CLOSER = re.compile(r"</[^<>\s]{0,30}(call|calls|invoke|function)>|(end|call|_id)[｜|]>")
_FENCE = re.compile(r"^[ \t]*(`{3,}|~{3,})(.*)$", re.MULTILINE)
_MAX_ATTEMPTS = 64
_RECENT_MESSAGES = 200
_NEVER_CALLS_IN_JSON = re.compile(r"claude|gemini|gpt-\d|grok|deepseek-(flash|v[4-9])", re.I)
"""When one of these families replies with plain JSON, that is its answer."""
_QUOTING_LEAD = re.compile(r"""^\s*>|^(    |\t|\s*([-*+]|\d+[.)]) $)|(: |["'“‘(]|[\w,] )$""")
"""Finds a block quote, indented code, a list item or an unfinished sentence before markup."""
_Call = tuple[str, Any]


class _Unreadable(Exception):
    """The text does not follow the markup that it began with."""


class _Parser:
    """Reads markup from left to right, so its time grows only with the length of the text."""

    def __init__(self, text: str, start: int, schemas: Mapping[str, str]) -> None:
        self._text, self.at, self._schemas = text, start, schemas
        self.prose_follows = False

    def calls(self) -> list[_Call]:
        found: list[_Call] = []
        while not self._take(r"\Z"):
            if not self._take(_WRAPPER):
                self.prose_follows = bool(found) and not self._take(f"(?={_OPENER.pattern})")
                found += self._next_calls()
        if not found:
            raise _Unreadable
        return found

    def _next_calls(self) -> list[_Call]:
        if head := self._take(rf'<{_DSML}invoke name="{_NAME}">'):  # DeepSeek, MiniMax, Claude
            opening = rf'<{_DSML}parameter name="([^"]+)"(?: string="(true|false)")?>'
            arguments = self._tagged(head[1], opening, rf"</{_DSML}parameter>", str)
            return self._closed([(head[1], arguments)], rf"</{_DSML}invoke>")
        if self._take("<tool_call>"):
            return self._closed(self._inside_tool_call(), r"</tool_call>|\Z")
        if head := self._take(f"<function={_NAME}>"):  # Qwen Coder, Llama
            if self._take(r"(?=\{)"):
                arguments = self._json()
            else:
                arguments = self._tagged(head[1], "<parameter=([^>]+)>()", "</parameter>", _trimmed)
            return self._closed([(head[1], arguments)], r"</function>(?:\s*</tool_call>\s*\Z)?")
        if head := self._take(rf"<｜tool▁call▁begin｜>(?:function<｜tool▁sep｜>)?{_NAME}"):
            self._take("<｜tool▁sep｜>|```json")  # DeepSeek V3
            return self._closed([(head[1], self._json())], r"(?:```)?\s*<｜tool▁call▁end｜>")
        if head := self._take(r"<\|tool_call_begin\|>\s*(?:functions\.)?([\w.-]+)(?::\d+)?"):
            self._take(r"<\|tool_call_argument_begin\|>")  # Kimi
            return self._closed([(head[1], self._json())], r"<\|tool_call_end\|>")
        if head := self._take(rf"\[TOOL_CALLS\]{_NAME}(?:\[CALL_ID\]\w+)?(?:\[ARGS\])?"):
            return [(head[1], self._json())]  # Mistral
        if head := self._take(rf"<\|channel\|>commentary to=functions\.{_NAME}"):  # gpt-oss
            self._take(r"(?:<\|constrain\|>)?(?:json)?\s*<\|message\|>")
            return [(head[1], self._json())]
        self._take(r"\[TOOL_CALLS\]|<\|python_tag\|>")
        return _from_json(self._json())

    def _inside_tool_call(self) -> list[_Call]:
        if head := self._take(_NAME):  # GLM
            opening = r"<arg_key>([^<]+)</arg_key>\s*<arg_value>()"
            return [(head[1], self._tagged(head[1], opening, "</arg_value>", str))]
        return [] if self._take("(?=<tool_call>)") else self._next_calls()  # Hermes, Qwen

    def _tagged(self, tool: str, opening: str, closing: str, clean: Callable[[str], str]) -> Json:
        arguments, end = {}, re.compile(closing)
        while tag := self._take(opening):
            if not (found := end.search(self._text, self.at)):
                raise _Unreadable
            text, self.at = clean(self._text[self.at : found.start()]), found.end()
            is_text = tag[2] == "true" if tag[2] else self._takes_text(tool, tag[1])
            arguments[tag[1]] = text if is_text else _value(text)
        return arguments

    def _takes_text(self, tool: str, parameter: str) -> bool:
        schema = json.loads(self._schemas.get(tool, "{}")).get("properties", {}).get(parameter)
        choices = [schema, *schema.get("anyOf", ())] if isinstance(schema, dict) else []
        return any("string" in each.get("type", ()) for each in choices if isinstance(each, dict))

    def _json(self) -> Any:
        self._take("")
        try:
            value, self.at = json.JSONDecoder(strict=False).raw_decode(self._text, self.at)
        except (ValueError, RecursionError):
            raise _Unreadable from None
        return value

    def _closed(self, calls: list[_Call], closing: str) -> list[_Call]:
        if not self._take(closing):
            raise _Unreadable
        return calls

    def _take(self, pattern: str) -> re.Match[str] | None:
        if found := re.compile(rf"\s*+(?:{pattern})").match(self._text, self.at):
            self.at = found.end()
        return found


def split_calls(text: str, request: Request) -> tuple[str, list[CallBlock]]:
    """Return the text before the calls, and the calls. Raises ModelError if one is broken."""
    schemas = {tool.name: tool.parameters for tool in request.header.tools}
    read_to = 0
    reads_json = not _NEVER_CALLS_IN_JSON.search(request.header.config.model)
    unread = (place for place in _starts(text, reads_json=reads_json) if place[0] >= read_to)
    for start, is_quoted in islice(unread, _MAX_ATTEMPTS):
        parser, markup = _Parser(text, start, schemas), text[start:].strip()
        try:
            calls = parser.calls()
        except _Unreadable:
            read_to = parser.at  # an opener inside this markup begins no call of its own
            is_broken = not (is_quoted or parser.prose_follows) and _looks_meant(markup, schemas)
            if is_broken and not _is_echo(markup, request):
                problem = "the model wrote a tool call as text that cannot be read."
                raise ModelError(problem, "MALFORMED_REPLY") from None
            continue
        is_meant = markup.startswith(_SPECIAL_TOKENS) or any(name in schemas for name, _ in calls)
        if is_quoted or not is_meant or _is_echo(markup, request):
            break
        blocks = [CallBlock("", name, _as_text(arguments)) for name, arguments in calls]
        return text[:start].rstrip(), blocks
    return text, []


def _looks_meant(markup: str, tools: Iterable[str]) -> bool:
    """Say whether unreadable markup names a tool and ends the reply, closed or broken off."""
    head = markup[:200]
    if markup.startswith("{") or not set(re.findall(r"[\w-]+", head)).intersection(tools):
        return False
    closers = list(_CLOSER.finditer(markup))
    return closers[-1].end() == len(markup) if closers else "{" in head or head.count("<") > 1


def _starts(text: str, *, reads_json: bool) -> Iterator[tuple[int, bool]]:
    """Yield each place where a call could begin outside code blocks, and whether it is quoted."""
    if reads_json and text.lstrip().startswith("{"):  # a reply that is nothing but a call in JSON
        yield 0, False
    fences, fence = _FENCE.finditer(text), ""
    upcoming = next(fences, None)
    for opener in islice(_OPENER.finditer(text), 1000):
        while upcoming and upcoming.start() < opener.start():
            marks, rest = upcoming.groups()
            if not fence and "`" not in rest:
                fence = marks
            elif fence and marks.startswith(fence) and not rest.strip():
                fence = ""
            upcoming = next(fences, None)
        before = text[text.rfind("\n", 0, opener.start()) + 1 : opener.start()]
        is_quoted = _QUOTING_LEAD.search(before) or before.count("`") % 2
        stands_out = opener[0].startswith(_SPECIAL_TOKENS) or not before.strip()
        if not fence:
            follows_sentence = before.endswith((".", "。"))
            yield opener.start(), bool(is_quoted) or not (stands_out or follows_sentence)


def _is_echo(markup: str, request: Request) -> bool:
    """Say whether the markup only repeats a file, a page or the user's own words."""
    history = request.history
    recent = history.since(max(0, len(history) - _RECENT_MESSAGES))
    lines = [line.strip() for line in markup.splitlines()[:50]]  # `read` numbers each line
    texts = [message.text for message in recent if message.role != "assistant"]
    return any(all(line in text for line in lines) for text in texts)


def _from_json(value: Any) -> list[_Call]:
    calls = []
    for item in value if isinstance(value, list) else [value]:
        match item:
            case {"name": str(name), "arguments": dict() | str() as arguments, **rest}:
                calls.append((name, arguments))
            case {"name": str(name), "parameters": dict() as arguments, **rest}:
                calls.append((name, arguments))
            case _:
                raise _Unreadable
        if rest.keys() - {"id", "type"}:  # such as a tool's definition, which has a description
            raise _Unreadable
    return calls


def _trimmed(text: str) -> str:
    return text.removeprefix("\n").removesuffix("\n")


def _value(text: str) -> Any:
    try:
        return json.loads({"True": "true", "False": "false"}.get(text, text))
    except (ValueError, RecursionError):
        return text


def _as_text(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
