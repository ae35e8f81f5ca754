"""Reads and replaces the files that `--protect` names. It needs only the standard library.

It runs as a program in the agent's sandbox, with a JSON request on standard input. So it works
wherever the tools do, and a link that the agent has planted leads it nowhere that the agent could
not go itself. Given a journal as its argument, it waits outside the sandbox for dsh to die.
"""

import base64
import contextlib
import glob
import hashlib
import json
import os
import stat
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import TypedDict

MAX_BYTES = 256 * 1024 * 1024
_SANDBOX_END_SECONDS = 0.3
"""How long the commands of a killed dsh get to end with it."""


class File(TypedDict):
    digest: str
    """Stands for the content and the mode."""
    mode: int
    content: str
    """In base 64. For a symbolic link, it is the target."""


class Replacement(TypedDict):
    """What to put at a path, if it still has the digest `expected`. None stands for no file."""

    expected: str | None
    file: File | None


def read(root: str, patterns: Sequence[str], known: Mapping[str, str]) -> dict[str, File | None]:
    """Return the files below `root` that the patterns cover. A `known` digest gives None."""
    files: dict[str, File | None] = {}
    size = 0
    for path in _covered(root, patterns):
        if file := _read_file(os.path.join(root, path)):
            is_known = known.get(path) == file["digest"]
            files[path] = None if is_known else file
            size += 0 if is_known else len(file["content"]) * 3 // 4
            _check_size(size)
    return files


def stamps(root: str, stamped: Sequence[str]) -> dict[str, str]:
    """Return a stamp for each covered file. A write changes it, even one that is undone."""
    found = {}
    for path in _covered(root, stamped):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            status = os.lstat(os.path.join(root, path))
            if not stat.S_ISDIR(status.st_mode):
                found[path] = f"{status.st_ino}:{status.st_size}:{status.st_ctime_ns}"
    return found


def replace(
    root: str, replacements: Mapping[str, Replacement], prune: bool = False, links: bool = True
) -> list[str]:
    """Make the replacements, and return the paths that had changed or could not be written.

    With `prune`, a folder goes with its last file. Without `links`, no link is followed.
    """
    left = []
    # Removals come first, since a file may take the place of a folder, or a folder that of a link.
    for path, replacement in sorted(replacements.items(), key=lambda item: bool(item[1]["file"])):
        place, wanted = os.path.join(root, path), replacement["file"]
        folder = os.path.dirname(place)
        if not links and os.path.realpath(folder) != os.path.abspath(folder):
            left.append(path)
            continue
        try:
            now = digest_of(_read_file(place))
            if now == digest_of(wanted):
                continue
            if now != replacement["expected"]:
                left.append(path)
            elif wanted:
                _write_file(place, wanted)
            else:
                os.unlink(place)
                if prune and not os.listdir(folder) and folder != root:
                    os.removedirs(folder)
        except OSError:
            left.append(path)
    return left


def bring_back_after_death(journal: str) -> None:
    """Wait until dsh closes standard input, and carry out the journal if it has left one.

    Whatever cannot be put back stays in the journal, for the next run in this workspace.
    """
    sys.stdin.read()
    if os.path.exists(journal):
        time.sleep(_SANDBOX_END_SECONDS)
        with open(journal, "rb") as file:
            if not replace(".", json.load(file), prune=True, links=False):
                os.unlink(journal)


def digest_of(file: File | None) -> str | None:
    """Return a file's digest, or None for no file."""
    return file["digest"] if file else None


def _covered(root: str, patterns: Sequence[str]) -> Iterator[str]:
    for pattern in patterns:
        wildcards = "*".join(map(glob.escape, pattern.split("*")))
        for path in glob.glob(wildcards, root_dir=root, recursive=True):
            place = os.path.join(root, path)
            yield os.path.normpath(path)
            for folder, folders, names in () if os.path.islink(place) else os.walk(place):
                folders[:] = [name for name in folders if name != ".git"]
                yield from (os.path.relpath(f"{folder}/{name}", root) for name in folders + names)


def _read_file(place: str) -> File | None:
    try:
        status = os.lstat(place)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISLNK(status.st_mode):
        content = os.fsencode(os.readlink(place))
    elif stat.S_ISREG(status.st_mode):
        _check_size(status.st_size)
        with open(place, "rb") as file:
            content = file.read()
    else:
        return None
    digest = f"{status.st_mode:o}:{hashlib.sha256(content).hexdigest()}"
    return File(digest=digest, mode=status.st_mode, content=base64.b64encode(content).decode())


def _write_file(place: str, file: File) -> None:
    content, folder = base64.b64decode(file["content"]), os.path.dirname(place)
    os.makedirs(folder, exist_ok=True)
    # Python takes a cached module for current if its source has the same size and second.
    modified = max(time.time(), os.lstat(place).st_mtime + 1 if os.path.lexists(place) else 0)
    for emptied, _, _ in () if os.path.islink(place) else os.walk(place, topdown=False):
        os.rmdir(emptied)
    temporary = f"{folder}/.dsh-{os.urandom(6).hex()}"
    if stat.S_ISLNK(file["mode"]):
        os.symlink(content, temporary)
    else:
        with open(temporary, "xb") as new:
            new.write(content)
        os.chmod(temporary, stat.S_IMODE(file["mode"]))
        os.utime(temporary, (modified, modified))
    os.replace(temporary, place)


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise OSError(f"they hold more than {MAX_BYTES >> 20} MiB. Protect fewer paths")


if __name__ == "__main__" and sys.argv[1:]:
    bring_back_after_death(sys.argv[1])
elif __name__ == "__main__":
    request = json.load(sys.stdin)
    try:
        if "stamped" in request:
            json.dump(stamps(".", **request), sys.stdout)
        else:
            json.dump((replace if "replacements" in request else read)(".", **request), sys.stdout)
    except OSError as error:
        sys.exit(str(error))
