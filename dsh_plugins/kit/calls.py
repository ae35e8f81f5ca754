"""Reads the arguments of a tool call, to describe what the call does."""

import re
from collections.abc import Callable
from itertools import islice
from typing import Any

from dsh_hookspecs import Json
from dsh_hookspecs.tools import Action, ToolKind
from dsh_plugins.kit import json

_SUBJECTS = ("command", "pattern", "query", "url", "file_path", "path", "description", "name")
_MAX_NESTING = 64
_STRING = r'(?s)"(?:[^"\\]++|\\.)*+"?'


def parse_value(text: str) -> Any:
    """Parse JSON as a model writes it, where a string may hold raw line breaks and tabs.

    Raises ValueError if it is malformed in any other way, or nests too deeply.
    """
    try:
        value = json.loads(text)
    except ValueError:
        value = json.loads(re.sub(_STRING, _with_escapes, text))
    if next(islice(json.levels(value), _MAX_NESTING, None), None):
        raise ValueError(f"it nests more than {_MAX_NESTING} deep")
    return json.well_formed(value)


def _with_escapes(string: re.Match[str]) -> str:
    """Escape control characters. A backslash before one continues a line, and is kept."""

    def escaped(raw: re.Match[str]) -> str:
        return raw[0] if raw[0] == "\\\\" else json.dumps(raw[0]).decode()[1:-1]

    return re.sub(r"\\\\|\\?[\0-\x1f]", escaped, string[0])


def parse_arguments(text: str) -> Json:
    """Parse the arguments of a call. Raises ValueError unless they are one JSON object."""
    arguments = parse_value(text.strip() or "{}")
    if isinstance(arguments, str) and arguments.lstrip().startswith("{"):  # encoded twice
        arguments = parse_value(arguments)
    if not isinstance(arguments, dict):
        raise ValueError("it is another kind of value")
    return arguments


def arguments_of(raw: str | Json) -> Json:
    """Parse a call's arguments. They are empty if the model did not write a JSON object."""
    try:
        arguments = parse_arguments(raw) if isinstance(raw, str) else json.well_formed(raw)
    except (ValueError, RecursionError):
        return {}
    return arguments if isinstance(arguments, dict) else {}


def subject_of(arguments: Json) -> str:
    """Pick the argument that best tells one call from another."""
    return text_of(arguments, *_SUBJECTS, *arguments)


def text_of(arguments: Json, *names: str | None) -> str:
    """Return the first of these arguments that is a non-empty string, or else an empty one."""
    values = (arguments.get(name) for name in names if name)
    return next((value for value in values if value and isinstance(value, str)), "")


def guess_action(
    arguments: Json, kind: ToolKind = "other", subject: str | None = None, language: str = "bash"
) -> Action:
    """Describe a call from its tool's kind, and from the parameter that names its subject.

    Without a `subject`, the usual names of parameters decide, such as `file_path` and `url`.
    """
    given = arguments.get(subject) if subject and kind in ("read", "edit") else None
    given = given or text_of(arguments, "file_path", "path")
    listed = given if isinstance(given, list) else [given]
    paths = tuple(path for path in listed if path and isinstance(path, str))
    command = text_of(arguments, subject, "command") if kind == "execute" else ""
    return Action(
        kind,
        text_of(arguments, subject) or (subject and ", ".join(paths)) or subject_of(arguments),
        paths=paths,
        command=command,
        url=text_of(arguments, subject if kind == "fetch" else None, "url"),
        code=command,
        language=language if command else "",
    )


def with_code(kind: ToolKind, parameter: str, language: str) -> Callable[[Json], Action]:
    """Make the `describe` of a tool whose `parameter` holds a script or a document to show."""
    return lambda arguments: Action(
        kind, subject_of(arguments), code=text_of(arguments, parameter), language=language
    )
