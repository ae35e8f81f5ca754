"""Fuzzy search, for pickers and completions."""

import heapq
import re
from collections.abc import Sequence

_MAX_QUERY_CHARS = 200


def best_matches(texts: Sequence[str], query: str, limit: int, *, paths: bool = False) -> list[int]:
    """Return the indexes of the texts that hold the letters of each word in order, best first.

    Whole words rank above scattered letters. With `paths`, a match in the file's own name and a
    short path rank higher too; otherwise equal matches keep their order.
    """
    words = [(word, _letters_in_order(word)) for word in query[:_MAX_QUERY_CHARS].lower().split()]
    ranked = []
    for index, text in enumerate(texts):
        text, distance = text.lower(), 0
        for word, pattern in words:
            if not pattern.match(text):
                break
            name = text.rstrip("/").rpartition("/")[2] if paths else text
            if word in name:
                distance += not name.startswith(word)
            else:
                distance += 2 if word in text else 3 if pattern.match(name) else 4
        else:
            ranked.append((distance, len(text) if paths else 0, index))
    return [index for _, _, index in heapq.nsmallest(limit, ranked)]


def _letters_in_order(word: str) -> re.Pattern[str]:
    return re.compile("".join(f"[^{letter}]*+{letter}" for letter in map(re.escape, word)))
