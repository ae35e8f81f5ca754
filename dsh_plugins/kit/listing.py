"""Names a few of many things in a message."""

from collections.abc import Sequence


def listed(names: Sequence[str], most: int = 10) -> str:
    """Join the first names with commas, and count the rest."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
