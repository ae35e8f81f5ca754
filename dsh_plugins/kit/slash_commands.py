"""Tells a slash command from a message, in the same way for every app."""

import re


def split_command(line: str) -> tuple[str, str] | None:
    """Return the name and the arguments, or None for other text, such as `/usr/bin/x fails`."""
    match = re.fullmatch(r"/([\w:-]+)(?:\s+(.*))?", line.strip(), re.DOTALL)
    return (match[1], match[2] or "") if match else None
