"""Masks the secrets in what a `!` command prints. Outside the sandbox, it reads the real files."""

import contextlib
import os
import re
from collections.abc import Iterator

from dsh_core.secrets import MASK, is_secret_file, masked_text, secrets_in_file

_MIN_LENGTH = 8
"""A shorter value is masked only after its name, since it would also be found in ordinary text."""
_MAX_DEPTH, _MAX_BYTES = 4, 1 << 20
_WORD = re.compile(r"""[^\s="']{12,}""")


class OutputMask:
    """Knows the values in a folder's secret files, and the forms of tokens and of passwords."""

    def __init__(self, folder: str) -> None:
        masks: dict[str, str] = {}
        for text in _secret_files(folder):
            for name, value, start in secrets_in_file(text):
                if len(value) >= _MIN_LENGTH:  # output is masked by whole lines
                    masks |= {v: MASK for v in value.splitlines() if len(v) >= _MIN_LENGTH}
                elif name:
                    before = text[text.rfind(name, 0, start) : start]
                    masks[before + value] = before + MASK
        self._masks = sorted(masks.items(), key=lambda pair: -len(pair[0]))

    def apply(self, text: str) -> str:
        for secret, mask in self._masks:
            text = text.replace(secret, mask)
        # Word by word, or the rule about names would mask `KeyError: 'id'` and `key=len`.
        return _WORD.sub(lambda word: masked_text(word[0]), text)


def _secret_files(root: str) -> Iterator[str]:
    for folder, inner, names in os.walk(root):
        is_deepest = folder.removeprefix(root).count("/") >= _MAX_DEPTH
        inner[:] = [n for n in inner if not (is_deepest or n[0] == "." or n == "node_modules")]
        for path in filter(os.path.isfile, (f"{folder}/{n}" for n in names if is_secret_file(n))):
            with contextlib.suppress(OSError), open(path, errors="replace") as file:
                yield file.read(_MAX_BYTES)
