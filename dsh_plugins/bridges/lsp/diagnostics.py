"""Works out which of a language server's diagnostics for a file are due to an edit."""

from collections import Counter

from dsh_hookspecs import Json
from dsh_plugins.bridges.lsp.server import LanguageServer

_SEVERITIES = {1: "error", 2: "warning"}
_MAX_SHOWN = 10
_MAX_MESSAGE_CHARS = 300


async def new_diagnostics(
    server: LanguageServer, path: str, language: str, before: str, after: str
) -> list[str]:
    """Describe the errors and warnings that the new text has and the old one had not."""
    if before == after or not (found := _serious(await server.diagnostics(path, language, after))):
        return []
    earlier = await server.diagnostics(path, language, before) if before else []
    if earlier is None:
        return []
    old_lines, new_lines = before.split("\n"), after.split("\n")
    # Lines move, so a diagnostic is recognized by its message, and if possible by its line's text.
    remaining = [(item, _line(item, old_lines)) for item in _serious(earlier)]
    known = Counter((_message(item), line) for item, line in remaining)
    surplus = Counter(map(_message, found)) - Counter(_message(item) for item, _ in remaining)
    new = []
    for item in sorted(found, key=lambda item: known[_message(item), _line(item, new_lines)]):
        if surplus[_message(item)] > 0:
            surplus[_message(item)] -= 1
            new.append(item)
    new.sort(key=lambda item: (item.get("severity") or 1, item["range"]["start"]["line"]))
    return [_described(item) for item in new[:_MAX_SHOWN]]


def _serious(diagnostics: list[Json] | None) -> list[Json]:
    return [item for item in diagnostics or () if (item.get("severity") or 1) in _SEVERITIES]


def _message(item: Json) -> str:
    """Return the message without digits, since some servers put the line's number into it."""
    return "".join(letter for letter in str(item["message"]) if not letter.isdigit())


def _line(item: Json, lines: list[str]) -> str:
    number = item["range"]["start"]["line"]
    return lines[number].strip() if number < len(lines) else ""


def _described(item: Json) -> str:
    start, severity = item["range"]["start"], _SEVERITIES[item.get("severity") or 1]
    message = " ".join(str(item["message"]).split())[:_MAX_MESSAGE_CHARS]
    return f"{start['line'] + 1}:{start['character'] + 1}: {severity}: {message}"
