"""Keeps standard input and output for a protocol, out of reach of plugins and their children."""

import functools
import io
import os
import sys

__all__ = ["reserve_stdio"]


@functools.cache
def reserve_stdio() -> tuple[int, int]:
    """Return private copies of stdin and stdout. Afterwards, printing goes to stderr."""
    private = os.dup(0), os.dup(1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    return private
