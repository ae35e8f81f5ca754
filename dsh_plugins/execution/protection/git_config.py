"""Reads and edits a git config, and knows which settings cannot make git run a program."""

import codecs
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from dsh_core.secrets import MASK, masked_text, names_a_secret

_TOKEN = (
    r"[ \t\r\n]+|[#;].*"
    r'|(?P<heading>\[(?P<section>[A-Za-z0-9.-]+)(?:[ \t\r]+"(?P<sub>(?:[^"\\\n]|\\.)*+)")?\])'
    r"|(?P<name>[A-Za-z][A-Za-z0-9-]*+)[ \t]*+"
    r'(?:=(?P<value>(?:[^"\\#;\n]|\\[\s\S]|"(?:[^"\\\n]|\\[\s\S])*+")*+)|(?=\n))'
)
_ESCAPES = {"\\\n": "", "\\n": "\n", "\\t": "\t", "\\b": "\b", '\\"': '"', "\\\\": "\\", '"': ""}
_HARMLESS = (
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|eol"
    r"|precomposeunicode|autocrlf|safecrlf|quotepath|sparsecheckout(cone)?|untrackedcache|abbrev"
    r"|longpaths|whitespace)|(user|author|committer)\.(name|email)|(advice|color|index|pack)\..*"
    r"|extensions\.(objectformat|refstorage|worktreeconfig|partialclone|relativeworktrees)"
    r"|lfs\.(repositoryformatversion|access)|init\.defaultbranch|pull\.(rebase|ff)|gc\.auto"
    r"|push\.(default|autosetupremote|followtags)|fetch\.prune(tags)?|merge\.(ff|conflictstyle)"
    r"|rebase\.(autostash|autosquash|updaterefs)|rerere\.(enabled|autoupdate)|maintenance\.auto"
    r"|blame\.ignorerevsfile|commit\.verbose|http\.postbuffer|log\.date|(branch|tag)\.sort"
    r"|diff\.(algorithm|renames)|submodule\.(active|branch|ignore|shallow)"
    r"|branch\.(merge|rebase|description|autosetupmerge|autosetuprebase|(vscode|gh)-merge-base)"
    r"|remote\.(fetch|tagopt|prune|promisor|partialclonefilter|gh-resolved)"
)
_PLACES = r"remote\.(url|pushurl|pushdefault)|branch\.(remote|pushremote)|submodule\.url"
_HARMLESS_VALUES = {
    "commit.gpgsign": ("false",),
    "tag.gpgsign": ("false",),
    "core.fsmonitor": ("false",),
    "submodule.update": ("checkout", "rebase", "merge", "none"),
}


class Name(NamedTuple):
    key: str
    """Without the subsection, such as `remote.url`. Empty for what git cannot read."""
    subsection: str | None = None

    def __str__(self) -> str:
        section, _, last = self.key.rpartition(".")
        return ".".join(filter(None, (section, self.subsection, last))) or "an unreadable line"


class Setting(NamedTuple):
    name: Name
    value: str

    @property
    def key(self) -> str:
        return self.name.key

    @property
    def names_a_repository(self) -> bool:
        return bool(re.fullmatch(_PLACES, self.key))

    @property
    def is_harmless(self) -> bool:
        """Say whether it cannot name a program, as an address such as `ext::sh` would."""
        if self.names_a_repository:
            return not re.match(r"[\w+.-]*::|-", self.value)
        is_allowed_value = self.value in _HARMLESS_VALUES.get(self.key, ())
        return is_allowed_value or bool(re.fullmatch(_HARMLESS, self.key))


Values = Mapping[Name, Sequence[str]]


def settings_in(config: bytes) -> list[Setting]:
    return [setting for _, _, setting in _pieces(config) if setting]


def values_in(config: bytes) -> dict[Name, list[str]]:
    values: dict[Name, list[str]] = {}
    for name, value in settings_in(config):
        values.setdefault(name, []).append(value)
    return values


def rewritten(config: bytes, changes: Values) -> bytes:
    """Give these names new values, or none to remove them. Comments and all else stay."""
    if not changes:
        return config
    sections: list[tuple[Name, list[str]]] = [(Name(""), [])]
    for section, text, setting in _pieces(config):
        if text.startswith("[") and not setting:
            sections.append((section, []))
        if setting and text.rstrip(" \t\r").endswith("\\\n"):
            text += "#\n"  # or the value would go on into a line that is added after it
        if not (setting and setting.name in changes):
            sections[-1][1].append(text)
    texts = ["".join(parts) for _, parts in sections]
    places = {section: number for number, (section, _) in enumerate(sections)}
    for name, values in changes.items():
        section = Name(name.key.rpartition(".")[0], name.subsection)
        if section not in places and values:
            places[section] = len(texts)
            texts.append(_heading(section))
        if section in places:
            last = name.key.rpartition(".")[2]
            lines = [texts[places[section]].rstrip(), *(f"\t{last} = {_quoted(v)}" for v in values)]
            text = re.sub(r"\n[ \t]+(?=\n)", "", "\n".join(lines))
            texts[places[section]] = f"{text}\n"
    kept = (
        text for text in texts if not re.fullmatch(r'\[[\w.-]+(?: "(?:[^"\\]|\\.)*")?\]\n', text)
    )
    return os.fsencode("".join(kept).rstrip() + "\n")


def masked(config: bytes) -> bytes:
    """Mask the credentials in a config, such as a token in the address of a remote."""
    lowered = config.lower()
    if not any(word in lowered for word in (b"@", b"header", b"token", b"pass", b"secret", b"key")):
        return config
    changes = {}
    for name, values in values_in(config).items():
        is_secret = names_a_secret(name.key.rpartition(".")[2])
        if (shown := [MASK if is_secret else masked_text(value) for value in values]) != values:
            changes[name] = shown if name.key else []
    return rewritten(config, changes)


def _pieces(config: bytes) -> Iterator[tuple[Name, str, Setting | None]]:
    """Split a config into pieces, each with its section and the setting that it makes, if any."""
    text = os.fsdecode(config.removeprefix(codecs.BOM_UTF8)).replace("\r\n", "\n") + "\n"
    section, position, pattern = Name(""), 0, re.compile(_TOKEN)
    while token := pattern.match(text, position):
        position, setting = token.end(), None
        if token["heading"]:
            subsection = token["sub"] and re.sub(r"\\(.)", r"\1", token["sub"])
            section = Name(token["section"].lower(), subsection)
        elif token["name"]:
            name = Name(f"{section.key}.{token['name'].lower()}", section.subsection)
            setting = Setting(name, "true" if token["value"] is None else _unquoted(token["value"]))
        yield section, token[0], setting
    if position < len(text):
        yield section, text[position:], Setting(Name(""), text[position:])


def _heading(section: Name) -> str:
    if section.subsection is None:
        return f"[{section.key}]"
    return '[{} "{}"]'.format(section.key, re.sub(r'["\\]', r"\\\g<0>", section.subsection))


def _quoted(value: str) -> str:
    if re.fullmatch(r"[\w./:@+*~=-]+", value):
        return value
    return '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", value).replace("\n", "\\n"))


def _unquoted(value: str) -> str:
    return re.sub(r'\\[\s\S]|"', lambda mark: _ESCAPES.get(mark[0], ""), value.strip(" \t\r"))
