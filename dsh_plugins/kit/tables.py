"""Lays out columns of plain text for a terminal."""

from collections.abc import Sequence

from dsh_core.wording import printable


def table(*rows: Sequence[str]) -> str:
    """Align the rows in columns, one printable line for each. The first is usually a heading."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n".join(printable(line).replace("\n", " ") for line in lines)
