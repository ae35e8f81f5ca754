"""Keeps text as it is where it will be read as Markdown."""

import re


def fenced(text: str, language: str = "") -> str:
    """Wrap text in a code fence, so that none of it becomes a link, an image or a heading."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
