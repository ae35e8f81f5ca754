"""Shows how two versions of a plugin differ, since its hooks and servers may run any file."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from dsh_plugins.kit.diffs import hunks

_MAX_COMPARED_BYTES = 1_000_000
_MAX_LINES_OF_A_FILE = 200
_MAX_LINE_CHARS = 500


def changes_between(old: Path, new: Path) -> Iterator[str]:
    """Name each file that differs between two version folders, with a diff unless it is prose."""
    files = (path.relative_to(top) for top in (old, new) for path in top.glob("files/**/*"))
    for name in (Path("entry.json"), *sorted(set(files))):
        before, after = _content(old / name), _content(new / name)
        if before == after:
            continue
        verb = "added" if before is None else "removed" if after is None else "changed"
        shown = name.relative_to("files") if name.parts[1:] else "its entry in the marketplace"
        yield f"{verb}: {shown}"
        if after is not None and name.suffix.lower() != ".md":
            yield from _diff(before or b"", after, new / name)


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _diff(before: bytes, after: bytes, path: Path) -> Iterator[str]:
    if max(len(before), len(after)) > _MAX_COMPARED_BYTES or b"\0" in before + after:
        yield f"  (It is large or binary. The new one is {path})"
        return
    old, new = (data.decode(errors="replace").splitlines() for data in (before, after))
    lines = [*islice(hunks(old, new), _MAX_LINES_OF_A_FILE + 1)]
    yield from (f"  {line[:_MAX_LINE_CHARS]}" for line in lines[:_MAX_LINES_OF_A_FILE])
    if len(lines) > _MAX_LINES_OF_A_FILE or any(len(line) > _MAX_LINE_CHARS for line in lines):
        yield f"  (This is not all. The new one is {path})"
