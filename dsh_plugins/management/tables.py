"""Columns of plain text."""

from collections.abc import Sequence

from dsh_core.wording import printable


def table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Align rows in columns below a heading. Without rows, the result is empty."""
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (head, *rows)]
    return printable("\n".join(lines)) if rows else ""
