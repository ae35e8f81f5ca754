"""Reads Markdown files that begin with YAML front matter, such as skills and agent definitions."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from dsh_core.files import parse_yaml, read_bytes
from dsh_core.wording import printable
from dsh_hookspecs.errors import ConfigError

MAX_BYTES = 1024 * 1024
MAX_HEAD_CHARS = 64 * 1024

Value = str | tuple[str, ...]
_ANSWERS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class MarkdownFile(NamedTuple):
    """A parsed file. Its methods find a field however its key is spelled."""

    path: str
    head: str
    """The front matter as it was typed."""
    fields: Mapping[str, Value]
    """The values, each under the `plain_key` of its name."""
    body: str

    def value(self, key: str) -> Value:
        """Return a field's text or list, or an empty text if it is missing."""
        return self.fields.get(plain_key(key), "")

    def text(self, key: str) -> str:
        """Return a field as one printable line."""
        value = self.value(key)
        text = value if isinstance(value, str) else f"[{', '.join(value)}]"
        return printable(" ".join(text.split()))

    def choice(self, key: str, choices: Sequence[str]) -> str:
        """Return a field in lower case, or an empty text. Raises ConfigError for other values."""
        value = self.text(key).lower()
        if value and value not in map(str.lower, choices):
            raise ConfigError(f"{self.path}: {key} must be one of {', '.join(choices)}.")
        return value

    def flag(self, key: str, default: bool) -> bool:
        """Return a field that says true, false, yes, no, on or off."""
        return _ANSWERS.get(self.choice(key, list(_ANSWERS)), default)

    def check_limits(self, limits: Sequence[str], mistaken: str = "") -> None:
        """Raise if a line seems meant as one of these keys, but was not read as one.

        Other keys are ignored, so the limit would be lost. `mistaken` is a pattern of wrong names.
        """
        if printable(self.head) != self.head:
            raise ConfigError(
                f"{self.path}: remove colour codes and the like from its front matter."
            )
        names = {plain_key(limit): limit for limit in limits}
        outermost, indented = _typed_keys(self.head)
        for key, limit in names.items():
            if (key in outermost or key in indented) and not self.text(key):
                advice = f"Start a line with `{limit}:`, in plain text, and give it a value."
                raise ConfigError(f"{self.path}: its {limit} cannot be read. {advice}")
            if outermost.count(key) > 1:
                raise ConfigError(f"{self.path}: {limit} is given twice. Keep one.")
        for key in sorted({*outermost, *self.fields} - names.keys() - {""}):
            if re.fullmatch(mistaken, key) or misspelling_of(key, tuple(names), 0.8):
                raise ConfigError(
                    f"{self.path}: unknown key {key!r}. Use one of {', '.join(limits)}."
                )


@lru_cache(maxsize=1024)
def plain_key(key: str) -> str:
    """Normalize a key, so that `maxTurns`, `max-turns` and `MAX_TURNS` are the same."""
    return re.sub(r"[\W_]", "", key.lower())


@lru_cache(maxsize=1024)
def misspelling_of(name: str, known: tuple[str, ...], likeness: float = 0.75) -> str | None:
    """Return the known name that `name` most resembles, or None if none is close."""
    from difflib import get_close_matches

    return next(iter(get_close_matches(name, known, 1, likeness)), None)


def read_markdown(path: str) -> MarkdownFile:
    """Read and parse a file. Raises ConfigError if it is unreadable, too large or not UTF-8."""
    try:
        text = read_bytes(Path(path), MAX_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    text = text.replace("\r\n", "\n").replace("\r", "\n").strip()
    match = re.match(r"(?ms)---[^\S\n]*\n(.*?)^[^\S\n]{0,3}---[^\S\n]*$", text)
    if match is None:
        return MarkdownFile(path, "", {}, text)
    if len(head := match[1]) > MAX_HEAD_CHARS:
        raise ConfigError(f"{path}: keep its front matter to {MAX_HEAD_CHARS:,} characters.")
    return MarkdownFile(path, head, _fields(head), text[match.end() :].strip())


@lru_cache(maxsize=4096)  # each turn reads the files again
def _fields(head: str) -> dict[str, Value]:
    """Parse the front matter, and read an entry that is not valid YAML as plain text.

    Published files say `description: Use when: ...`, which other agents accept and YAML does not.
    """
    whole, fields = _simple_values(head), dict[str, Value]()
    _, *parts = re.split(r"^([\w-]+)[ \t]*:", head, flags=re.MULTILINE)
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        key = plain_key(name)
        fields[key] = (whole or _simple_values(f"{name}:{text}")).get(key, text.strip())
    return fields | whole


def _simple_values(text: str) -> dict[str, Value]:
    """Parse texts and lists. Repeats are dropped, since YAML aliases could multiply them."""
    try:
        document = parse_yaml(text, "front matter").value
    except ConfigError:
        return {}
    values: dict[str, Value] = {}
    for key, value in document.items() if isinstance(document, dict) else ():
        if value is None or _is_scalar(value):
            values[plain_key(str(key))] = "" if value is None else str(value)
        elif isinstance(value, list) and all(map(_is_scalar, value)):
            values[plain_key(str(key))] = tuple(map(str, dict.fromkeys(value)))
    return values


def _is_scalar(value: object) -> bool:
    return isinstance(value, str | float) or (isinstance(value, int) and value.bit_length() < 64)


def _typed_keys(head: str) -> tuple[list[str], list[str]]:
    """Return all that a person might take for a key: the outermost ones, and the indented."""
    outermost, indented = list[str](), list[str]()
    for line in head.split("\n"):
        if line.lstrip().startswith("#"):
            continue
        keys = {line.partition(colon)[0] for colon in (":", ": ") if colon in line}
        if line[:1].isspace():
            indented += map(plain_key, keys)
        else:
            first_word = re.findall(r"\w[\w-]*", line)[:1]
            outermost += set(map(plain_key, [*keys, *first_word]))
    return outermost, indented
