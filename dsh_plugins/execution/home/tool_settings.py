"""Copies of the user's settings for git and the package managers, without the credentials."""

import os
import re
from collections.abc import Callable, Mapping

from dsh_core.secrets import MASK, masked_file, masked_text
from dsh_plugins.execution.access import absolute
from dsh_plugins.execution.files import Stamp, holds, read, stamp_of, status_of
from dsh_plugins.execution.home.toolchains import real_place
from dsh_plugins.execution.protection import git_config, git_layout

_ATTRIBUTES = ".config/git/attributes"
_FILES = (
    *(".gitconfig", ".config/git/config", ".config/git/ignore", _ATTRIBUTES),
    *(".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml", ".condarc"),
    *(".npmrc", ".yarnrc.yml", ".config/pnpm/rc", ".cargo/config.toml", ".rustup/settings.toml"),
    *(".config/go/env", ".gemrc", ".m2/settings.xml", ".gradle/gradle.properties"),
    *(".tool-versions", ".config/mise/config.toml", ".editorconfig"),
)
MOVED_BY = {
    ".gitconfig": "GIT_CONFIG_GLOBAL",
    ".npmrc": "NPM_CONFIG_USERCONFIG",
    ".config/pip/pip.conf": "PIP_CONFIG_FILE",
    ".config/uv/uv.toml": "UV_CONFIG_FILE",
}
"""The variables that name another place for a file."""
_GIT_PATHS = (
    *("core.excludesfile", "core.attributesfile", "core.hookspath", "commit.template"),
    *("init.templatedir", "http.sslcainfo"),
)
_MAX_FILES = 100


class ToolSettings:
    def __init__(
        self, home: str, env: Mapping[str, str], may_copy: Callable[[str], bool], attributes: bytes
    ) -> None:
        """The `attributes` are added to each of the user's global files of git attributes."""
        self._home, self._may_copy, self._attributes = home, may_copy, attributes
        self._stamps: dict[str, Stamp] = {}
        self.copies: dict[str, bytes] = {}
        """The content of each file, by its name below the stand-in home."""
        self.named_paths: list[str] = []
        """What the settings refer to, such as a list of files to ignore."""
        self.harmless: list[str] = []
        """The originals that hold no credentials."""
        for name in _FILES:
            self._copy(name, env.get(MOVED_BY.get(name, "")) or real_place(name, home, env))
        if attributes:
            self.copies[_ATTRIBUTES] = self.copies.get(_ATTRIBUTES, b"") + attributes

    def is_current(self) -> bool:
        """Of the files that were missing, only the two commonest are looked for within a turn."""
        return all(
            holds(stamp, path)
            for path, stamp in self._stamps.items()
            if stamp or path.endswith(("/.gitconfig", "/.npmrc"))
        )

    def _copy(self, name: str, source: str) -> None:
        self._stamps[source] = None
        if not os.access(source, os.F_OK, follow_symlinks=False):
            return
        for path in (source, os.path.realpath(source)):
            self._stamps[path] = stamp_of(status_of(path))
        if self._may_copy(source) and (content := read(source)):
            is_gits = name == ".gitconfig" or name.startswith(".config/git/config")
            copy = self._for_git(content, source) if is_gits else self._for_others(content)
            self.copies[name] = copy
            if copy == content:
                self.harmless.append(os.path.realpath(source))

    def _for_git(self, config: bytes, source: str) -> bytes:
        changes: dict[git_config.Name, list[str]] = {}
        for name, values in git_config.values_in(git_config.masked(config)).items():
            has_token = masked_text(name.subsection or "") != (name.subsection or "")
            has_token = has_token or any(MASK in value for value in values)
            # The editor for rebases outranks GIT_EDITOR, and nobody would close it.
            if has_token or name.key.startswith("credential.") or name.key == "sequence.editor":
                changes[name] = []
            elif name.key == "core.attributesfile" and self._attributes:
                changes[name] = [self._with_attributes(values[-1])]
            elif name.key in _GIT_PATHS:
                paths = [absolute(value, "", self._home) for value in values]
                self.named_paths += filter(os.path.isabs, paths)
            elif name.key in git_layout.INCLUDES:
                changes[name] = []
                # git would take `~` in a condition for the stand-in home.
                condition = name.subsection and name.subsection.replace(":~/", f":{self._home}/")
                copies = [self._include(value, source) for value in values]
                changes[name._replace(subsection=condition)] = copies
        # A comment can hold an old token.
        lines = git_config.rewritten(config, changes).splitlines(keepends=True)
        return b"".join(line for line in lines if not line.lstrip().startswith((b"#", b";")))

    def _include(self, value: str, including: str) -> str:
        name = f".config/git/config-{len(self._stamps)}"
        source = absolute(value, os.path.dirname(including), self._home)
        if len(self._stamps) < _MAX_FILES and source not in self._stamps:
            self._copy(name, source)
            return f"~/{name}"
        return os.devnull

    def _with_attributes(self, value: str) -> str:
        name = f"{_ATTRIBUTES}-{len(self._stamps)}"
        self._copy(name, absolute(value, self._home, self._home))
        self.copies[name] = self.copies.get(name, b"") + self._attributes
        return f"~/{name}"

    def _for_others(self, content: bytes) -> bytes:
        text = os.fsdecode(content)
        text = re.sub(r"(?s)<(servers|[\w.-]*(?i:password|passphrase|token))>.*?</\1>", "", text)
        text = re.sub(rf"://[^/\s@]*{MASK}@", "://", masked_file(text))
        # A cache in its usual place is in the stand-in home, where it can be written.
        moves_a_cache = r"""(?i)\s*[\w-]*(cache|store|prefix|target|gopath)[\w-]*\s*[=:]\s*["']?/"""
        lines = [
            line
            for line in text.splitlines(keepends=True)
            if MASK not in line and not re.match(moves_a_cache, line)
        ]
        certificates = r"""(?m)^\s*(?:cafile|cainfo|cert|ssl_verify)\s*[=:]\s*["']?(/[^"'\r\n]+)"""
        self.named_paths += re.findall(certificates, text)
        return os.fsencode("".join(lines))
