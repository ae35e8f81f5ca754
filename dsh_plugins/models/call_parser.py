"""Parses the markup in which each common model family writes its tool calls."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from dsh_hookspecs import Json
from dsh_plugins.models.markup import OPENERS

_NAME = r"([\w.:-]{1,128})"
_DSML = "(?:｜DSML｜ ?)?"
OPENER = re.compile("|".join(map(re.escape, OPENERS)))
_WRAPPER = (
    rf"</?{_DSML}(?:tool_|function_)?calls>|</?minimax:tool_call>|<｜tool▁calls▁(?:begin|end)｜>"
    r"|<\|tool_calls_section_(?:begin|end)\|>|<\|(?:eom_id|eot_id|call|start)\|>(?:assistant)?"
)
_Call = tuple[str, Any]


class Unreadable(Exception):
    """The text does not follow the markup that it began with."""


class Parser:
    """Reads markup from left to right, so its time grows only with the length of the text."""

    def __init__(self, text: str, start: int, schemas: Mapping[str, str]) -> None:
        self._text, self.at, self._schemas = text, start, schemas
        self._text_parameters: dict[str, set[str]] = {}

    def calls(self) -> list[_Call]:
        """Read calls up to the end of the text, or to prose that follows them."""
        found: list[_Call] = []
        while not self._take(r"\Z"):
            if not self._take(_WRAPPER):
                if found and not self._take(rf"(?={OPENER.pattern}|\{{\s*\"name\")"):
                    break
                found += self._next_calls()
        if not found:
            raise Unreadable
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
                raise Unreadable
            text, self.at = clean(self._text[self.at : found.start()]), found.end()
            is_text = tag[2] == "true" if tag[2] else self._takes_text(tool, tag[1])
            arguments[tag[1]] = text if is_text else _value(text)
        return arguments

    def _takes_text(self, tool: str, parameter: str) -> bool:
        if tool not in self._text_parameters:
            properties = json.loads(self._schemas.get(tool, "{}")).get("properties", {})
            self._text_parameters[tool] = {key for key in properties if _is_text(properties[key])}
        return parameter in self._text_parameters[tool]

    def _json(self) -> Any:
        self._take("")
        try:
            value, self.at = json.JSONDecoder(strict=False).raw_decode(self._text, self.at)
        except (ValueError, RecursionError):
            raise Unreadable from None
        return value

    def _closed(self, calls: list[_Call], closing: str) -> list[_Call]:
        if not self._take(closing):
            raise Unreadable
        return calls

    def _take(self, pattern: str) -> re.Match[str] | None:
        if found := re.compile(rf"\s*+(?:{pattern})").match(self._text, self.at):
            self.at = found.end()
        return found


def _from_json(value: Any) -> list[_Call]:
    calls = []
    for item in value if isinstance(value, list) else [value]:
        match item:
            case {"name": str(name), "arguments": dict() | str() as arguments, **rest}:
                calls.append((name, arguments))
            case {"name": str(name), "parameters": dict() as arguments, **rest}:
                calls.append((name, arguments))
            case _:
                raise Unreadable
        if rest.keys() - {"id", "type"}:  # such as a tool's definition, which has a description
            raise Unreadable
    return calls


def _is_text(schema: Any) -> bool:
    choices = [schema, *schema.get("anyOf", ())] if isinstance(schema, dict) else []
    return any("string" in each.get("type", ()) for each in choices if isinstance(each, dict))


def _trimmed(text: str) -> str:
    return text.removeprefix("\n").removesuffix("\n")


def _value(text: str) -> Any:
    try:
        return json.loads({"True": "true", "False": "false"}.get(text, text))
    except (ValueError, RecursionError):
        return text
