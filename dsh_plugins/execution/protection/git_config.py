"""Reads a git config, and knows which settings cannot make git run a program."""

import codecs
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

_TOKEN = re.compile(
    r"[ \t\r\n]+|[#;].*"
    r'|(?P<heading>\[(?P<section>[A-Za-z0-9.-]+)(?:[ \t\r]+"(?:[^"\\\n]|\\.)*+")?\])'
    r"|(?P<name>[A-Za-z][A-Za-z0-9-]*+)[ \t]*+"
    r'(?:=(?P<value>(?:[^"\\#;\n]|\\[\s\S]|"(?:[^"\\\n]|\\[\s\S])*+")*+)|(?=\n))'
)
_ESCAPES = {"\\\n": "", "\\n": "\n", "\\t": "\t", "\\b": "\b", '\\"': '"', "\\\\": "\\", '"': ""}
_INERT = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks"
    r"|precomposeunicode|autocrlf|eol|quotepath|sparsecheckout(cone)?)|user\.(name|email)"
    r"|extensions\.(objectformat|refstorage|worktreeconfig)|lfs\.repositoryformatversion"
    r"|init\.defaultbranch|pull\.(rebase|ff)|gc\.auto|(advice|color)\..*"
    r"|branch\.(rebase|vscode-merge-base)"
)
_OF_A_CLONE = re.compile(
    r"remote\.(url|fetch|tagopt|promisor|partialclonefilter)|branch\.(remote|merge)"
    r"|submodule\.(active|url)"
)


class Setting(NamedTuple):
    heading: str
    """As it is written, such as `[remote "origin"]`."""
    key: str
    """Without the subsection, such as `remote.url`. Empty for what git cannot read."""
    value: str

    @property
    def is_inert(self) -> bool:
        turns_signing_off = self.key.endswith(".gpgsign") and self.value == "false"
        return turns_signing_off or bool(_INERT.fullmatch(self.key))

    @property
    def is_of_a_clone(self) -> bool:
        """It says where to fetch and push. A URL such as `ext::sh` would name a program."""
        return bool(_OF_A_CLONE.fullmatch(self.key)) and "::" not in self.value

    def written(self) -> bytes:
        value = self.value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        line = f'{self.heading}\n\t{self.key.rpartition(".")[2]} = "{value}"\n'
        return os.fsencode(line)


def settings_in(config: bytes) -> Iterator[Setting]:
    text = os.fsdecode(config.removeprefix(codecs.BOM_UTF8)).replace("\r\n", "\n") + "\n"
    heading, section, position = "", "", 0
    while token := _TOKEN.match(text, position):
        position = token.end()
        if token["heading"]:
            heading, section = token["heading"], token["section"].lower()
        elif token["name"]:
            value = "true" if token["value"] is None else _unquoted(token["value"])
            yield Setting(heading, f"{section}.{token['name'].lower()}", value)
    if position < len(text):
        yield Setting(heading, "", text[position:])


def weighty(config: bytes) -> list[Setting]:
    return [setting for setting in settings_in(config) if not setting.is_inert]


def _unquoted(value: str) -> str:
    return re.sub(r'\\[\s\S]|"', lambda mark: _ESCAPES.get(mark[0], ""), value.strip(" \t\r"))
