"""Parses the hooks of one file. A faulty entry is reported, and the others are kept."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from dsh_core.wording import nearest
from dsh_hookspecs import Json
from dsh_plugins.bridges.hooks.dialects import DEFAULT_SECONDS, EVENTS, UNFIRED_EVENTS, Dialect
from dsh_plugins.bridges.hooks.matching import Condition, Matcher
from dsh_plugins.bridges.masking import masked_line

MAX_HOOKS_IN_A_FILE = 1000
_SPELLINGS = {name.lower(): name for name in (*EVENTS, *UNFIRED_EVENTS)}
_REQUIRED = {
    "command": ("command",),
    "http": ("url",),
    "mcp_tool": ("server", "tool"),
    "prompt": ("prompt",),
    "agent": ("prompt",),
}
_TEXTS = ("if", "model", "shell", "statusMessage", "onFailure")
_DISPENSABLE = ("timeout", "additionalContextLimit", "statusMessage")
"""A mistake in one of these must not turn a guard off."""
_KINDS: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(_TEXTS, (str, "text")),
    **dict.fromkeys(("async", "asyncRewake"), (bool, "true or false")),
    **dict.fromkeys(("timeout", "additionalContextLimit"), (int | float, "a number")),
    **dict.fromkeys(("args", "allowedEnvVars"), (list, "a list")),
    **dict.fromkeys(("headers", "input"), (dict, "an object")),
}


class Origin(NamedTuple):
    path: Path
    dialect: Dialect
    env: Mapping[str, str] = {}
    """The variables of the plugin that it belongs to."""
    plugin: str = ""
    only_for: str = ""
    """`skill:NAME` or `agent:NAME`, if its hooks apply only once that is in use."""


class Hook(NamedTuple):
    event: str
    matcher: Matcher
    condition: Condition | None
    handler: Json
    origin: Origin

    @property
    def dialect(self) -> Dialect:
        return self.origin.dialect

    @property
    def type(self) -> str:
        return str(self.handler["type"])

    @property
    def label(self) -> str:
        words = [self.handler[key] for key in _REQUIRED[self.type]]
        return " ".join([*words, *map(str, self.handler.get("args", ()))])

    @property
    def shown(self) -> str:
        """Its label without secrets, for the model, the log and messages."""
        return masked_line(self.label)

    @property
    def identity(self) -> object:
        """Return a key that is equal for hooks that would do the same."""
        return repr(sorted(self.handler.items())), self.dialect.name, *self.origin.env.items()

    @property
    def can_run(self) -> bool:
        """Whether dsh has its event, and runs its type."""
        return self.event in EVENTS and self.type in self.dialect.handlers

    @property
    def in_background(self) -> bool:
        return bool(self.handler.get("async") or self.handler.get("asyncRewake"))

    @property
    def seconds(self) -> float:
        defaults = self.dialect.seconds
        default = defaults.get(self.event) or defaults.get(self.type) or DEFAULT_SECONDS
        seconds: float = self.handler.get("timeout") or default
        closing = self.event in ("SessionEnd", "Interrupt")
        return min(seconds, self.dialect.closing_seconds) if closing else seconds


def event_named(name: str) -> str:
    if event := _SPELLINGS.get(re.sub("[_ -]", "", name).lower()):
        return event
    raise ValueError(f"there is no event {name!r}.{nearest(name, _SPELLINGS.values())}")


def parse_hooks(table: Any, origin: Origin) -> tuple[list[Hook], list[str]]:
    """Parse the value of a file's `hooks` key into hooks and a list of problems."""
    hooks: list[Hook] = []
    problems: list[str] = []
    for place, found in _entries(table, origin):
        if len(hooks) + len(problems) >= MAX_HOOKS_IN_A_FILE:
            problems.append(f"{origin.path}: hooks after the first 1,000 are skipped. Split it.")
            break
        if isinstance(found, Hook):
            hooks.append(found)
        else:
            problems.append(f"{origin.path}: {place} is skipped: {found}")
    return hooks, problems


def _entries(table: Any, origin: Origin) -> Iterator[tuple[str, Hook | str]]:
    if not isinstance(table, dict):
        yield "hooks", 'it must be an object, such as {"Stop": [...]}.'
        return
    for name, groups in table.items():
        if name == "state" or name.startswith(("_", "$", "//")):  # Codex's records, and comments
            continue
        try:
            event = event_named(name)
            if not isinstance(groups, list):
                raise ValueError('it must be a list, such as [{"hooks": [...]}].')
        except ValueError as error:
            yield f"hooks.{name}", str(error)
            continue
        for index, group in enumerate(groups):
            yield from _group(f"hooks.{name}[{index}]", event, group, origin)


def _group(place: str, event: str, group: Any, origin: Origin) -> Iterator[tuple[str, Hook | str]]:
    try:
        if not (isinstance(group, dict) and isinstance(group.get("hooks"), list)):
            raise ValueError('it needs a list of handlers under "hooks".')
        has_subject = event not in EVENTS or EVENTS[event].subject
        matcher = Matcher(group.get("matcher") if has_subject else None, origin.dialect)
    except ValueError as error:
        yield place, str(error)
        return
    for index, entry in enumerate(group["hooks"]):
        try:
            handler = _handler(entry)
            for key in _DISPENSABLE:
                if key in handler and (fault := _fault(key, handler[key])):
                    del handler[key]
                    yield f"{place}.hooks[{index}].{key}", f"{fault} The hook runs without it."
            condition = Condition(handler["if"]) if handler.get("if") else None
            yield place, Hook(event, matcher, condition, handler, origin)
        except ValueError as error:
            yield f"{place}.hooks[{index}]", str(error)


def _handler(entry: Any) -> Json:
    if not isinstance(entry, dict):
        raise ValueError('it must be an object, such as {"type": "command", "command": "..."}.')
    handler: Json = {"type": "command"}
    handler |= {key: item for key, item in entry.items() if item is not None}
    kind = handler["type"] = str(handler["type"]).strip().lower()
    if kind not in _REQUIRED:
        raise ValueError(f"there is no type {kind!r}.{nearest(kind, _REQUIRED)}")
    for key in _REQUIRED[kind]:
        if not (isinstance(text := handler.get(key), str) and text.strip() and "\0" not in text):
            raise ValueError(f'it needs a string under "{key}".')
    for key, value in handler.items():
        if key not in _DISPENSABLE and (fault := _fault(key, value)):
            raise ValueError(fault)
    return handler


def _fault(key: str, value: Any) -> str | None:
    if key in _KINDS and not isinstance(value, _KINDS[key][0]):
        return f'"{key}" must be {_KINDS[key][1]}.'
    if key in ("timeout", "additionalContextLimit") and not 0 <= value < 1e9:
        return f'"{key}" must be between 0 and a billion.'
    return None
