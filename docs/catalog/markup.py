"""The pieces of Markdown that the catalogs share."""

from collections.abc import Iterable, Iterator, Sequence

Page = Iterator[str]
"""The paragraphs of a page. The first is its title."""


def python(source: str) -> str:
    return f"```python\n{source}\n```"


def codes(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names))


def table(head: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(c.split()).replace("|", "\\|") for c in cells) + " |"

    return "\n".join([line(head), "|" + "---|" * len(head), *map(line, lines)])
