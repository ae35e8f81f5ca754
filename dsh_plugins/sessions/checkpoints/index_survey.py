"""Finds the tracked files that cannot be restored exactly from git's index and objects.

git's own comparison is not enough for that. It ignores most of a mode and fractions of a second,
and it calls a file unchanged whose blob a filter or a rule for line ends has converted.

This runs as a script, so that dsh's process never holds the list of all files:
`python -I -S index_survey.py ARGUMENTS... GIT`, in the workspace and with the environment of a
private git folder. To start quickly, it imports only the standard library.
"""

import gc
import marshal
import os
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator

LIST_ENTRIES = "--stage", "-v", "--debug"
"""The options of `git ls-files -z` whose output `index_entries` reads."""
_ENTRY = re.compile(
    rb"(.) (\d+) (\w+) \d\t([^\0]+)\0"
    rb"  ctime: (\d+):(\d+)\n.+\n  dev: \d+\tino: (\d+)\n.+\n  size: (\d+).+\n"
)
_ORDINARY = b"H"
"""The tag of an entry that is neither in conflict nor marked to be skipped."""
_CONVERSIONS = "filter", "working-tree-encoding"
"""The attributes that can make a blob differ from its file while their sizes are the same."""


def index_entries(git: "subprocess.Popen[bytes]") -> Iterator[tuple[bytes, ...]]:
    """Yield each entry's tag, mode, blob, path, change time in two parts, inode and size."""
    assert git.stdout
    text = b""
    while more := git.stdout.read(1 << 16):
        text, end = text + more, 0
        while match := _ENTRY.match(text, end):
            end = match.end()
            yield match.groups()
        text = text[end:]
    if git.wait() or text:
        raise OSError(0, "git's list of the tracked files cannot be read")


def survey(
    settled: int, max_bytes: int, git_folder: str, common_folder: str, home: str, config_home: str
) -> tuple[dict[str, str], int, list[str], list[tuple[int, int]]]:
    """Return the files in doubt, the number of all files, their folders, and the usual modes.

    With each file in doubt comes the id of its blob, unless the two are known to differ.
    """
    # A file that changed as the index was written may have changed again with the same time.
    settled = min(settled, os.stat(os.environ["GIT_INDEX_FILE"]).st_mtime_ns)
    blobs: dict[bytes, bytes] = {}
    sizes, doubtful = list[int](), list[bytes]()
    by_mode: dict[tuple[bytes, int], list[bytes]] = defaultdict(list)
    git = subprocess.Popen([sys.argv[-1], "ls-files", "-z", *LIST_ENTRIES], stdout=subprocess.PIPE)
    for tag, mode, blob, path, seconds, nanoseconds, inode, size in index_entries(git):
        if path in blobs:  # a further side of a conflict
            continue
        blobs[path] = blob
        try:
            status = os.lstat(path)
        except OSError:
            sizes.append(-1)
            continue
        sizes.append(status.st_size)
        if (
            tag == _ORDINARY
            and int(seconds) * 10**9 + int(nanoseconds) == status.st_ctime_ns < settled
            and int(inode) == status.st_ino & 0xFFFFFFFF
            and int(size) == status.st_size
        ):
            by_mode[mode, status.st_mode].append(path)
        else:
            doubtful.append(path)
    # git records only whether a file is executable, so each file with a rare mode is in doubt.
    usual_modes: dict[int, int] = {}
    for (mode, real_mode), paths in sorted(by_mode.items(), key=lambda item: -len(item[1])):
        if usual_modes.setdefault(int(mode, 8), real_mode) != real_mode:
            doubtful += paths

    _keep_loose_objects(f"{common_folder}/objects", blobs.values())
    question = b"\n".join([*blobs.values(), b""])
    answers = _git("cat-file", "--buffer", "--batch-check=%(objectsize)", input=question)
    differing = [  # as after a conversion of line ends, or for a submodule
        path
        for path, size, blob_size in zip(blobs, sizes, answers.splitlines(), strict=True)
        if b"%d" % size != blob_size or size > max_bytes
    ]
    folders = _folders_of(blobs)
    if links := tuple(folder + b"/" for folder in folders if os.path.islink(folder)):
        differing += [path for path in blobs if path.startswith(links)]
    differing += _converted(blobs, folders, _users_attributes(git_folder, home, config_home))
    differing += _existing(folder + b"/.git" for folder in folders)
    in_doubt = {path: blobs[path] for path in doubtful} | dict.fromkeys(differing, b"")
    decoded = {os.fsdecode(path): blob.decode() for path, blob in in_doubt.items()}
    return decoded, len(blobs), [*map(os.fsdecode, folders)], [*usual_modes.items()]


def _git(*arguments: str, input: bytes = b"") -> bytes:
    # A file takes the input at once, where `subprocess` would feed a pipe in small pieces.
    with open(f"{os.environ['GIT_DIR']}/input", "w+b") as file:
        file.write(input)
        file.seek(0)
        return subprocess.check_output([sys.argv[-1], *arguments], stdin=file)


def _existing(places: Iterable[bytes]) -> list[bytes]:
    return [place for place in places if os.access(place, os.F_OK)]


def _folders_of(paths: Iterable[bytes]) -> list[bytes]:
    """List the folders above some paths, each after its parent."""
    folders = set[bytes]()
    while paths := {path.rpartition(b"/")[0] for path in paths} - folders - {b""}:
        folders.update(paths)
    return sorted(folders)


def _converted(paths: Iterable[bytes], folders: list[bytes], users_file: str) -> list[bytes]:
    """List the files that have one of the converting attributes, wherever that is set."""
    depth = len(os.path.relpath(os.environ["GIT_WORK_TREE"]).split("/"))
    above = (b"../" * level + b"." for level in range(depth + 1))
    files = _existing(folder + b"/.gitattributes" for folder in (*above, *folders))
    of_the_clone = f"{os.environ['GIT_DIR']}/info/attributes"
    files += map(os.fsencode, ("/etc/gitattributes", users_file, of_the_clone))
    if not any(map(_names_a_conversion, filter(os.path.isfile, files))):
        return []  # asking git about each file takes long
    command = "-c", f"core.attributesFile={users_file}", "check-attr", "-z", "--stdin"
    words = _git(*command, *_CONVERSIONS, input=b"\0".join(paths)).split(b"\0")
    answers = zip(words[::3], words[2::3], strict=False)
    return [path for path, value in answers if value not in (b"unspecified", b"unset")]


def _users_attributes(git_folder: str, home: str, config_home: str) -> str:
    """Look up `core.attributesFile`. Only this git reads the real configs, and it runs nothing.

    It is given the real git folder, since the conditions of `includeIf` are about that.
    """
    query = "--path", f"--default={config_home}/git/attributes", "--get", "core.attributesFile"
    env = {"GIT_DIR": git_folder, "HOME": home, "XDG_CONFIG_HOME": config_home}
    answer = subprocess.check_output([sys.argv[-1], "config", *query], env=env)
    return os.path.join(os.environ["GIT_WORK_TREE"], os.fsdecode(answer).removesuffix("\n"))


def _names_a_conversion(attributes_file: bytes) -> bool:
    with open(attributes_file, "rb") as file:
        text = file.read()
    return any(f"{name}=".encode() in text for name in _CONVERSIONS)


def _keep_loose_objects(objects: str, ids: Iterable[bytes]) -> None:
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
    gc.disable()  # nothing here makes a cycle
    findings = survey(int(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:-1])
    marshal.dump(findings, sys.stdout.buffer)
    sys.stdout.flush()
    os._exit(0)  # without taking the time to free each path
