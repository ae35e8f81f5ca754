"""Remembers what the YAML of packages parses to, which spares most starts the import of PyYAML."""

from __future__ import annotations

import contextlib
import marshal
import zlib
from pathlib import Path
from typing import Any

from dsh_core.files import Document, parse_yaml, read_bytes, replace_file
from dsh_hookspecs.errors import ConfigError

_MAX_UNUSED = 500
"""Entries that are kept beside those of this start, for other profiles."""


class ParsedFiles:
    """Keyed by a file's whole content, so never stale. Not for files that may hold secrets."""

    def __init__(self, home: Path) -> None:
        self._path = home / "cache" / "bundles-2.marshal"
        self._parsed: dict[bytes, bytes] = {}
        self._used: dict[bytes, bytes] = {}
        with contextlib.suppress(OSError, EOFError, ValueError, TypeError):
            data = self._path.read_bytes()
            if data[:4] == _checksum(data[4:]):
                self._parsed = dict(marshal.loads(data[4:]))

    def read(self, path: Path) -> Document:
        text = read_bytes(path)
        if text in self._parsed:
            self._used[text] = self._parsed[text]
        else:
            self._used[text] = marshal.dumps(tuple[Any, ...](parse_yaml(text, str(path))))
        return Document(*marshal.loads(self._used[text]))

    def __enter__(self) -> ParsedFiles:
        return self

    def __exit__(self, *_: object) -> None:
        if self._used.keys() <= self._parsed.keys():
            return
        unused = [item for item in self._parsed.items() if item[0] not in self._used]
        data = marshal.dumps([*unused[-_MAX_UNUSED:], *self._used.items()])
        with contextlib.suppress(ConfigError):  # a home that cannot be written only makes it slower
            replace_file(self._path, _checksum(data) + data)


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)
