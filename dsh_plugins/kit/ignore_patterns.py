"""Matches paths against the lines of one .gitignore, byte for byte as git does.

Each line becomes a regular expression. A wildcard that is followed by another of its kind takes
the earliest match and never gives it back, so no line takes exponential time.
"""

import contextlib
import os
import re

_TOKEN = re.compile(rb"\*+|\\.|\[[!^]?+\]?+(?:\[:\w+:\]|\\.|[^\]\\])*+\]|[^\[\\]", re.DOTALL)
_BRACKET_ITEM = re.compile(rb"\[:(\w+):\]|(\\.|.)(?:-(\\.|.))?", re.DOTALL)
_CLASSES = {
    b"alnum": rb"a-zA-Z0-9",
    b"alpha": rb"a-zA-Z",
    b"blank": rb" \t",
    b"cntrl": rb"\x00-\x1f\x7f",
    b"digit": rb"0-9",
    b"graph": rb"!-~",
    b"lower": rb"a-z",
    b"print": rb" -~",
    b"punct": rb"!-/:-@\[-`{-~",
    b"space": rb" \t\n\r",
    b"upper": rb"A-Z",
    b"xdigit": rb"0-9a-fA-F",
}
_NOTHING = rb"(?!)"


class Patterns:
    """Judges a path by itself and not by its parent folders, which a walk has judged already."""

    def __init__(self, text: bytes) -> None:
        self._ignores: list[bool] = []
        by_name, by_path = list[bytes](), list[bytes]()
        for line in reversed(text.replace(b"\r\n", b"\n").split(b"\n")):
            with contextlib.suppress(ValueError, KeyError):  # git skips a faulty line too
                if not line.startswith(b"#") and (tokens := _tokens(line.removeprefix(b"!"))):
                    expression = _expression(tokens) + b"(?P<_%d>)" % len(self._ignores)
                    has_slash = b"/" in b"".join(tokens)[:-1]
                    (by_path if has_slash else by_name).append(expression)
                    self._ignores.append(not line.startswith(b"!"))
        self._by_name = re.compile(b"|".join(by_name) or _NOTHING)
        self._by_path = re.compile(b"|".join(by_path) or _NOTHING)

    def verdict(self, path: str) -> bool | None:
        """Say whether a path is ignored, or None if no line matches. A folder's ends in a slash."""
        whole = os.fsencode(path)
        name = whole[whole.rfind(b"/", 0, -1) + 1 :]
        matches = self._by_name.match(name), self._by_path.match(whole)
        places = [int(match.lastgroup[1:]) for match in matches if match and match.lastgroup]
        return self._ignores[min(places)] if places else None  # the last line decides


def _tokens(line: bytes) -> list[bytes]:
    """Split a line into wildcards, brackets and single bytes, without its trailing spaces."""
    tokens, end = [], 0
    while end < len(line):
        if not (token := _TOKEN.match(line, end)):
            raise ValueError("a bracket or an escape is incomplete")
        tokens.append(token[0])
        end = token.end()
    while tokens and tokens[-1] == b" ":
        tokens.pop()
    return tokens


def _expression(tokens: list[bytes]) -> bytes:
    is_for_folders = tokens[-1] == b"/"
    names: list[list[bytes]] = [[]]
    for token in tokens[tokens[0] == b"/" : len(tokens) - is_for_folders]:
        if token == b"/":
            names.append([])
        else:
            names[-1].append(token)
    runs = [b""]  # of the names between the `**`
    for place, name in enumerate(names, 1):
        if len(name) == 1 and name[0].startswith(b"**"):
            runs.append(b"")
            if place < len(names):
                continue
        runs[-1] += _name_expression(name) + b"/"
    return _joined(runs, rb"(?:[^/]+/)") + (rb"\Z" if is_for_folders else rb"?\Z")


def _name_expression(tokens: list[bytes]) -> bytes:
    runs = [b"(?=[^/])"]  # of the bytes between the `*`
    for token in tokens:
        if token.startswith(b"*"):
            runs.append(b"")
        elif token.startswith(b"["):
            runs[-1] += _bracket_expression(token[1:-1])
        else:
            runs[-1] += b"[^/]" if token == b"?" else re.escape(token[-1:])
    return _joined(runs, rb"[^/]")


def _joined(runs: list[bytes], gap: bytes) -> bytes:
    """Match some expressions in order, with any number of `gap` between each two."""
    middle = b"".join(b"(?>%s*?%s)" % (gap, run) for run in runs[1:-1])
    return runs[0] + middle + (b"%s*%s" % (gap, runs[-1]) if len(runs) > 1 else b"")


def _bracket_expression(inside: bytes) -> bytes:
    is_negated, items = inside[:1] in b"!^", b""
    for name, first, last in _BRACKET_ITEM.findall(inside[is_negated:]):
        ends = first[-1:], max(first[-1:], last[-1:])
        items += _CLASSES[name] if name else b"-".join(map(re.escape, ends))
    return b"(?!/)[%s%s]" % (b"^" * is_negated, items)
