"""Opens folders that commands can write in, without following a link that they have planted."""

import contextlib
import os
from collections.abc import Iterator

O_PATH: int = getattr(os, "O_PATH", os.O_RDONLY)
"""Opens a file only to refer to it. macOS has no such flag."""
_FLAGS = O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW


@contextlib.contextmanager
def opened_parent(path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
    """Open the folder of a resolved path, and yield its descriptor with the path's last name."""
    *names, last = path.split("/")[1:]
    folder = os.open("/", _FLAGS)
    try:
        for name in names:
            try:
                inner = os.open(name, _FLAGS, dir_fd=folder)
            except FileNotFoundError:
                if not create:
                    raise
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
                inner = os.open(name, _FLAGS, dir_fd=folder)
            os.close(folder)
            folder = inner
        yield folder, last or "."
    finally:
        os.close(folder)
