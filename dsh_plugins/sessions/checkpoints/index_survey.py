"""Goes through all tracked files once, in a process of its own, so that dsh's process need not.

Run as `python -I -S index_survey.py SETTLED MAX_BYTES OBJECTS GIT` in the workspace, with the
environment of a private git folder. It prints its findings with `marshal`. To start quickly, it
imports only the standard library.
"""

import marshal
import os
import subprocess
import sys
from collections import defaultdict

_ID_START = len("H 100644 ")
_ORDINARY = b"H"
"""The tag of an index entry that is neither in conflict nor marked to be skipped."""


def survey(
    settled: int, max_bytes: int, objects: str
) -> tuple[dict[str, str], int, list[str], list[tuple[int, int]]]:
    """Find the tracked files that git's index and objects may not fully describe.

    Returns them with their blobs, then the number of files, their folders, and the usual modes.
    """
    lines = _git("ls-files", "-z", "--stage", "-v").split(b"\0")[:-1]
    path_start = lines[0].index(b"\t") + 1 if lines else 0
    id_end = path_start - len(" 0\t")
    paths, ids = [line[path_start:] for line in lines], [line[_ID_START:id_end] for line in lines]
    _keep_loose_objects(objects, ids)
    question = b"\n".join([*ids, b""])
    sizes = _git("cat-file", "--buffer", "--batch-check=%(objectsize)", input=question).splitlines()
    in_doubt: dict[bytes, bytes] = {}
    alike: dict[tuple[bytes, int], list[bytes]] = defaultdict(list)
    for line, path, size in zip(lines, paths, sizes, strict=True):
        try:
            status = os.lstat(path)
        except OSError:
            in_doubt[path] = b""
            continue
        if b"%d" % status.st_size != size or status.st_size > max_bytes:
            in_doubt[path] = b""  # as after a conversion of line ends, or for a submodule
        elif status.st_ctime_ns < settled:
            alike[line[:_ID_START], status.st_mode].append(line)
        else:
            in_doubt[path] = line[_ID_START:id_end]
    # git records only whether a file is executable, so each file with a rare mode is in doubt.
    usual_modes: dict[int, int] = {}
    for (start, mode), group in sorted(alike.items(), key=lambda item: -len(item[1])):
        tag, git_mode = start.split()
        if tag != _ORDINARY or usual_modes.setdefault(int(git_mode, 8), mode) != mode:
            in_doubt |= {line[path_start:]: line[_ID_START:id_end] for line in group}
    folders = _folders_of(paths)
    repositories = [place for f in folders if os.access(place := f + b"/.git", os.F_OK)]
    in_doubt |= dict.fromkeys(_filtered(paths) + repositories, b"")
    decoded = {os.fsdecode(path): id.decode() for path, id in in_doubt.items()}
    return decoded, len(paths), [*map(os.fsdecode, folders)], [*usual_modes.items()]


def _git(*arguments: str, input: bytes = b"") -> bytes:
    # A file takes the input at once, where `subprocess` would feed a pipe in small pieces.
    with open(f"{os.environ['GIT_DIR']}/input", "w+b") as file:
        file.write(input)
        file.seek(0)
        return subprocess.check_output([sys.argv[-1], *arguments], stdin=file)


def _folders_of(paths: list[bytes]) -> list[bytes]:
    """List the folders above some paths, each after its parent."""
    folders, level = set[bytes](), paths
    while level := [*{path.rpartition(b"/")[0] for path in level} - folders - {b""}]:
        folders.update(level)
    return sorted(folders)


def _filtered(paths: list[bytes]) -> list[bytes]:
    """List the files that a filter such as LFS handles. Their blobs hold something else."""
    files = [os.fsdecode(path) for path in paths if path.endswith(b".gitattributes")]
    depth = os.getcwd().count("/") - os.environ["GIT_WORK_TREE"].count("/")
    files += [f"{'../' * level}.gitattributes" for level in range(1, depth + 1)]
    if not any(map(_names_a_filter, filter(os.path.isfile, files))):
        return []
    words = _git("check-attr", "-z", "--stdin", "filter", input=b"\0".join(paths)).split(b"\0")
    answers = zip(words[::3], words[2::3], strict=False)
    return [path for path, value in answers if value not in (b"unspecified", b"unset")]


def _names_a_filter(attributes: str) -> bool:
    with open(attributes, "rb") as file:
        return b"filter=" in file.read()


def _keep_loose_objects(objects: str, ids: list[bytes]) -> None:
    """Link the needed objects that are in no pack into the private git folder, or copy them."""
    loose = {
        os.fsencode(folder.name + item.name)
        for folder in os.scandir(objects)
        if len(folder.name) == 2 and folder.is_dir()
        for item in os.scandir(folder)
        if item.is_file(follow_symlinks=False)
    }
    for id in map(os.fsdecode, loose.intersection(ids) if loose else ()):
        source, folder = f"{objects}/{id[:2]}/{id[2:]}", f"{os.environ['GIT_DIR']}/objects/{id[:2]}"
        if not os.path.isdir(folder):
            os.mkdir(folder)
        try:
            os.link(source, f"{folder}/{id[2:]}")
        except OSError:
            import shutil

            shutil.copyfile(source, f"{folder}/{id[2:]}")


if __name__ == "__main__":
    marshal.dump(survey(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]), sys.stdout.buffer)
    sys.stdout.flush()
    os._exit(0)  # without taking the time to free each path
