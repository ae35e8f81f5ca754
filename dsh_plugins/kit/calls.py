"""A logged tool call, for showing it."""

from dsh_hookspecs import Json
from dsh_hookspecs.tools import Action, ToolKind
from dsh_plugins.kit import json

_SUBJECTS = ("command", "pattern", "query", "url", "file_path", "path", "description", "name")


def arguments_of(raw: str | Json) -> Json:
    """Nothing, if the model wrote no JSON object."""
    try:
        arguments = json.loads(raw) if isinstance(raw, str) else raw
    except (ValueError, RecursionError):
        return {}
    return json.well_formed(arguments) if isinstance(arguments, dict) else {}


def subject_of(arguments: Json) -> str:
    """Pick the argument that best tells one call from another."""
    values = [*map(arguments.get, _SUBJECTS), *arguments.values()]
    return next((value for value in values if value and isinstance(value, str)), "")


def guess_action(arguments: Json, kind: ToolKind = "other", subject: str | None = None) -> Action:
    """Describe a call from its tool's kind, and from the parameter that names its subject.

    Without a `subject`, the usual names of parameters decide, such as `file_path` and `url`.
    """

    def text(*names: str | None) -> str:
        values = (arguments.get(name) for name in names if name)
        return next((value for value in values if value and isinstance(value, str)), "")

    path = text(subject if kind in ("read", "edit") else None, "file_path", "path")
    command = text(subject, "command") if kind == "execute" else ""
    return Action(
        kind,
        text(subject) or subject_of(arguments),
        paths=(path,) if path else (),
        command=command,
        url=text(subject if kind == "fetch" else None, "url"),
        code=command,
        language="bash" if command else "",
    )
