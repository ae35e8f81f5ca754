"""Files that hold a series of plain values, to which one more can be added at little cost."""

import contextlib
import marshal
import os
from pathlib import Path
from typing import Any

from dsh_plugins.sessions.log_file import private

_LENGTH_BYTES = 8


def frame(value: Any) -> bytes:
    data = marshal.dumps(value, 2)  # later formats take longer, as they look for shared parts
    return len(data).to_bytes(_LENGTH_BYTES) + data


def read(path: Path) -> list[Any]:
    """Return the values up to the first that is damaged. A missing file has none."""
    values, start = [], 0
    with contextlib.suppress(OSError, EOFError, ValueError, TypeError):
        data = memoryview(path.read_bytes())
        while start < len(data):
            end = start + _LENGTH_BYTES + int.from_bytes(data[start : start + _LENGTH_BYTES])
            values.append(marshal.loads(data[start + _LENGTH_BYTES : end]))
            start = end
    return values


def write(path: Path, *values: Any, durable: bool = False) -> None:
    """Replace a file with one that holds the given values."""
    draft = path.with_name(f"{path.name}.{os.urandom(4).hex()}")
    try:
        with open(draft, "wb", opener=private) as file:
            file.writelines(map(frame, values))
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise


def append(path: Path, value: Any) -> None:
    with open(path, "ab", opener=private) as file:
        file.write(frame(value))
