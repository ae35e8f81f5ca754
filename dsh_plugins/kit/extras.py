"""Tells the user how to install one of dsh's optional dependencies, which are called extras."""

import shlex
import sys
import tomllib
from pathlib import Path

__all__ = ["install_advice"]


def install_advice(extra: str) -> str:
    """Return a sentence with the command that adds this extra to the dsh that is running."""
    try:
        receipt = tomllib.loads(Path(sys.prefix, "uv-receipt.toml").read_text())
    except (OSError, ValueError):
        command = [sys.executable, "-m", "pip", "install", f".[{extra}]"]
    else:  # `uv tool install` removes the extras that it is not given again
        present = receipt["tool"]["requirements"][0].get("extras", [])
        command = ["uv", "tool", "install", f".[{','.join(sorted({*present, extra}))}]"]
    return f"To install dsh's extra `{extra}`, run this in a clone of dsh: {shlex.join(command)}"
