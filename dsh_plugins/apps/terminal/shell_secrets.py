"""Masks the secrets in what a `!` command prints. Outside the sandbox, it reads the real files."""

import re

from dsh_core.secrets import MASK, MIN_DISTINCT_LENGTH, masked_text, secrets_in_file
from dsh_plugins.kit.project_secrets import secret_file_texts

_WORD = re.compile(r"""[^\s="']{12,}""")


class OutputMask:
    """Knows the values in a folder's secret files, and the forms of tokens and of passwords."""

    def __init__(self, folder: str) -> None:
        masks: dict[str, str] = {}
        for text in secret_file_texts(folder):
            for name, value, start in secrets_in_file(text):
                if len(value) >= MIN_DISTINCT_LENGTH:  # output is masked by whole lines
                    masks |= {v: MASK for v in value.splitlines() if len(v) >= MIN_DISTINCT_LENGTH}
                elif name:  # a short value is masked only after its name
                    before = text[text.rfind(name, 0, start) : start]
                    masks[before + value] = before + MASK
        self._masks = sorted(masks.items(), key=lambda pair: -len(pair[0]))

    def apply(self, text: str) -> str:
        for secret, mask in self._masks:
            text = text.replace(secret, mask)
        # Word by word, or the rule about names would mask `KeyError: 'id'` and `key=len`.
        return _WORD.sub(lambda word: masked_text(word[0]), text)
