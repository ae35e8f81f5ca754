"""Masks the secrets in files such as `.env`, for commands and for the file tools."""

import codecs
import os
import re
import stat
from collections.abc import Callable, Iterator, Mapping

from dsh_core import secrets
from dsh_plugins.execution import files
from dsh_plugins.execution.protection import git_config, git_layout

_SAMPLES = (".env.example", ".env.sample", ".env.template")
_MAX_INDEX_BYTES = 256 << 20


class SecretFiles:
    def __init__(self, folder: Callable[[], str]) -> None:
        """`folder` gives a place for masked copies, which commands can read but not write."""
        self._folder = folder
        self._public: set[str] = set()
        """The values that the model can know anyway: committed ones, samples, and its own."""
        self._copies: dict[str, tuple[files.Stamp, str | None]] = {}
        self._names: dict[str, str] = {}
        self._indexes: dict[str, files.Stamp] = {}
        self._staged: set[str] = set()
        self.values: set[bytes] = set()
        """The secrets seen so far, to keep out of output where their files cannot be masked."""

    def masked_copy(self, path: str) -> str | None:
        """Return the path of an up-to-date masked copy, or None if there is nothing to mask."""
        if path in self._copies and files.holds(self._copies[path][0], path):
            return self._copies[path][1]
        status, copy = files.status_of(path), None
        content = files.read(path) if status and stat.S_ISREG(status.st_mode) else b""
        shown = self.masked(path, content)
        is_cut = bool(status and content and status.st_size > files.MAX_READ_BYTES)
        if shown != content or is_cut:
            copy = self._names.setdefault(path, f"{self._folder()}/{len(self._names)}")
        if path in self._names:  # a job that is running has this very file mounted
            files.overwrite(self._names[path], shown)
        self._copies[path] = files.stamp_of(status), copy
        return copy

    def newly_staged(self, masks: Mapping[str, str]) -> Iterator[str]:
        """Yield, once, each file whose masked copy git has taken into its index."""
        for path, copy in masks.items():
            if path in self._staged or git_layout.is_config(path) or not (index := _index_of(path)):
                continue
            if path not in self._indexes or not files.holds(self._indexes[path], index):
                self._indexes[path] = files.stamp_of(files.status_of(index))
                if _is_in_the_index(path, files.read(copy), os.path.basename(path)):
                    self._staged.add(path)
                    yield path

    def masked(self, path: str, content: bytes) -> bytes:
        if git_layout.is_config(path):
            if (shown := git_config.masked(content)) != content:
                self._remember(secrets.secrets_in_file(_decoded(content)), unless_in=shown)
            return shown
        text = _decoded(content)
        if found := secrets.secrets_in_file(text, self._public):
            self._learn_public_values(path, content)
            self._remember([secret for secret in found if secret.value not in self._public])
        shown_text = secrets.masked_file(text, self._public)
        return content if shown_text == text else _encoded(shown_text, like=content)

    def restored(self, edited: bytes, original: bytes) -> bytes:
        """Give an edited, masked file its secrets back. Raises ValueError if that loses one."""
        text = _decoded(edited)
        whole = secrets.with_secrets_restored(text, _decoded(original), self._public)
        self._public.update(secret.value for secret in secrets.secrets_in_file(text))
        return edited if whole == text else _encoded(whole, like=edited)

    def _remember(self, found: list[secrets.Secret], unless_in: bytes = b"") -> None:
        values = (
            _encoded(s.value, b"") for s in found if len(s.value) >= secrets.MIN_DISTINCT_LENGTH
        )
        self.values.update(value for value in values if value not in unless_in)

    def _learn_public_values(self, path: str, content: bytes) -> None:
        samples = [f"{os.path.dirname(path)}/{name}" for name in _SAMPLES] + [f"{path}.example"]
        texts = [files.read(sample) for sample in samples if not os.path.islink(sample)]
        for text in [*texts, content] if _is_in_the_index(path, content) else texts:
            self._public.update(s.value for s in secrets.secrets_in_file(_decoded(text)))


def _index_of(path: str) -> str:
    top = git_layout.top_above(os.path.dirname(path))
    return f"{git_layout.git_folder(top)}/index" if top else ""


def _is_in_the_index(path: str, content: bytes, name: str = "") -> bool:
    """Say whether git tracks this very content, and under that `name` if one is given.

    A name alone proves nothing, since a command can add that.
    """
    import hashlib

    if not os.path.isfile(index := _index_of(path)):
        return False
    try:
        with open(index, "rb") as file:
            entries = file.read(_MAX_INDEX_BYTES)
    except OSError:
        return False
    blobs = [b"blob %d\0%b" % (len(c), c) for c in {content, content.replace(b"\r\n", b"\n")}]
    ids = (hashlib.new(h, blob).digest() for blob in blobs for h in ("sha1", "sha256"))
    # In an entry, the id is followed by flags and then by the path.
    rest = rb"(?s:.{2,4})[^\0]*%b\0" % re.escape(os.fsencode(name)) if name else b""
    return any(id in entries and re.search(re.escape(id) + rest, entries) for id in ids)


def _encoding_of(content: bytes) -> tuple[str, str]:
    """PowerShell saves files as UTF-16."""
    if content.startswith(codecs.BOM_UTF16_LE):
        return "utf-16-le", "replace"
    return "utf-8", "surrogateescape"


def _decoded(content: bytes) -> str:
    return content.decode(*_encoding_of(content))


def _encoded(text: str, like: bytes) -> bytes:
    return text.encode(*_encoding_of(like))
