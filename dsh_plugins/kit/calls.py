"""Reads the arguments of a tool call, to describe what the call does."""

from collections.abc import Callable

from dsh_hookspecs import Json
from dsh_hookspecs.tools import Action, ToolKind
from dsh_plugins.kit import json

_SUBJECTS = ("command", "pattern", "query", "url", "file_path", "path", "description", "name")


def arguments_of(raw: str | Json) -> Json:
    """Parse a call's arguments. They are empty if the model did not write a JSON object."""
    try:
        arguments = json.loads(raw) if isinstance(raw, str) else raw
    except (ValueError, RecursionError):
        return {}
    return json.well_formed(arguments) if isinstance(arguments, dict) else {}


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
