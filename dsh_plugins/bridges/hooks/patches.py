"""Converts a write or an edit to the text of Codex's `apply_patch`, and back."""

import re

from dsh_hookspecs import Json

_ONE_FILE = re.compile(
    r"\*\*\* Begin Patch\n\*\*\* (Add|Update) File: ([^\n]+)\n(.*)\*\*\* End Patch\s*", re.DOTALL
)


def as_patch(change: Json, cwd: str) -> str:
    path = str(change.get("file_path")).removeprefix(f"{cwd}/")
    if "content" in change:
        lines = [f"*** Add File: {path}", *_marked("+", str(change["content"]).removesuffix("\n"))]
    else:
        old, new = (str(change.get(key, "")) for key in ("old_string", "new_string"))
        lines = [f"*** Update File: {path}", "@@", *_marked("-", old), *_marked("+", new)]
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch", ""])


def from_patch(text: str) -> Json | None:
    """Parse a patch that adds one file or changes one place. Return None for any other."""
    if not (match := _ONE_FILE.fullmatch(text)):
        return None
    lines = match[3].split("\n")[:-1]
    lines = lines[1:] if lines and lines[0].startswith("@@") else lines
    if not all(line.startswith(("+", "-", " ")) for line in lines):
        return None
    old, new = ([line[1:] for line in lines if line[0] != other] for other in "+-")
    if match[1] == "Add":
        return {"file_path": match[2], "content": "".join(f"{line}\n" for line in new)}
    return {"file_path": match[2], "old_string": "\n".join(old), "new_string": "\n".join(new)}


def _marked(mark: str, text: str) -> list[str]:
    return [mark + line for line in text.split("\n")] if text else []
