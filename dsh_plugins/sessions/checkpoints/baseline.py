"""What git already holds of a workspace, kept within reach for as long as a turn runs.

The agent may prune or delete the repository. So the turn gets a git folder of its own, with a copy
of the index and with hard links to the objects, which never change and so cost nothing to keep.
"""

import contextlib
import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dsh_plugins.kit.git import PrivateGit, Repository
from dsh_plugins.sessions.checkpoints.states import MAX_COPY_BYTES

if TYPE_CHECKING:
    from subprocess import Popen

_ID_START = len("H 100644 ")
_CHECKED_BY_GIT = "H"
"""The tag of an index entry that is neither in conflict nor marked to be skipped."""


class Tracked(NamedTuple):
    """The tracked files of a workspace, by relative path."""

    blobs: dict[str, str]
    sizes: dict[str, str]
    """The size of each blob in digits. Another size on disk shows converted line ends, say."""
    doubtful: frozenset[str]
    """The files that may differ from their blobs, and whose changes git may not report."""


def blob_id(content: bytes, like: str) -> str:
    """Compute the id that git gives to some content, in the format of another id."""
    total = hashlib.new("sha1" if len(like) == 40 else "sha256", b"blob %d\0" % len(content))
    total.update(content)
    return total.hexdigest()


class Baseline:
    def __init__(self, folder: Path, root: str) -> None:
        self.folder, self._root = folder, root
        self._git, self._top = PrivateGit(folder), Path(root)
        self._held: dict[Path, int] = {}
        """Packs on another file system, where an open file has to do the work of a hard link."""

    def take(self, repository: Repository) -> Tracked:
        """Keep the repository's present state within reach, and say what is in it."""
        self._top = repository.top
        self._git.create(repository)
        for index in (
            repository.git_folder / "index",
            *repository.git_folder.glob("sharedindex.*"),
        ):
            shutil.copy2(index, self.folder)  # git needs its time to judge recent files
        self._keep_packs(repository.common_folder / "objects")
        with self.start_check() as check:
            lines = self._run("ls-files", "-z", "--stage", "-v").split("\0")[:-1]
            path_start = lines[0].index("\t") + 1 if lines else 0
            paths = [line[path_start:] for line in lines]
            ids = [line[_ID_START : path_start - len(" 0\t")] for line in lines]
            self._keep_loose_objects(repository.common_folder / "objects", ids)
            sizes = self._run("cat-file", "--buffer", "--batch-check=%(objectsize)", lines=ids)
            doubtful = {line[path_start:] for line in lines if line[0] != _CHECKED_BY_GIT}
            doubtful.update(self.touched(check))
        blobs = dict(zip(paths, ids, strict=True))
        doubtful.update(self._filtered(repository, paths))
        return Tracked(
            blobs, dict(zip(paths, sizes.split("\n"), strict=False)), frozenset(doubtful)
        )

    def start_check(self) -> "Popen[bytes]":
        """Have git start to look at the tracked files. `touched` gives the answer."""
        arguments = "diff-files", "-z", "--name-only", "--relative", "--ignore-submodules"
        return self._git.start(*arguments, top=self._top, cwd=self._root)

    def touched(self, check: "Popen[bytes]") -> list[str]:
        """List the tracked files whose size, times or mode are not as the index has them."""
        return os.fsdecode(self._git.output(check)).split("\0")[:-1]

    def read(self, ids: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """Yield each blob that can be read, and that is not too large to copy."""
        self._recover_held_packs()
        with contextlib.suppress(OSError), self._git.start("cat-file", "--batch") as git:
            assert git.stdin and git.stdout
            for id in ids:
                git.stdin.write(f"{id}\n".encode())
                git.stdin.flush()
                size = git.stdout.readline().rpartition(b" ")[2].strip()
                if size.isdigit():
                    content = git.stdout.read(int(size))
                    git.stdout.readline()
                    if blob_id(content, id) == id and len(content) <= MAX_COPY_BYTES:
                        yield id, content

    def release(self) -> None:
        while self._held:
            os.close(self._held.popitem()[1])

    def remove(self) -> None:
        self.release()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _run(self, *arguments: str, lines: Iterable[str] = (), end: str = "\n") -> str:
        process = self._git.start(*arguments, top=self._top, cwd=self._root)
        text = end.join([*lines, ""])
        return os.fsdecode(self._git.output(process, os.fsencode(text)))

    def _filtered(self, repository: Repository, paths: list[str]) -> list[str]:
        """List the files that a filter such as LFS handles. Their blobs hold something else."""
        root = Path(self._root)
        files = [root / path for path in paths if path.endswith(".gitattributes")]
        above = (folder for folder in root.parents if folder.is_relative_to(repository.top))
        files += [folder / ".gitattributes" for folder in above]
        if not any(file.is_file() and b"filter=" in file.read_bytes() for file in files):
            return []
        words = self._run("check-attr", "-z", "--stdin", "filter", lines=paths, end="\0").split(
            "\0"
        )
        answers = zip(words[::3], words[2::3], strict=False)
        return [path for path, value in answers if value not in ("unspecified", "unset")]

    def _keep_packs(self, objects: Path) -> None:
        for pack in _files_in(objects / "pack"):
            if pack.endswith((".pack", ".idx")):
                source, target = objects / "pack" / pack, self.folder / "objects/pack" / pack
                try:
                    os.link(source, target)
                except OSError:
                    self._held[target] = os.open(source, os.O_RDONLY)
                    target.symlink_to(source)
        if (borrowed := objects / "info/alternates").is_file():
            places = [objects / os.fsdecode(line) for line in borrowed.read_bytes().splitlines()]
            text = "".join(f"{place.resolve()}\n" for place in places)
            (self.folder / "objects/info/alternates").write_bytes(os.fsencode(text))

    def _keep_loose_objects(self, objects: Path, ids: list[str]) -> None:
        folders = [name for name in os.listdir(objects) if len(name) == 2]
        loose = {start + rest for start in folders for rest in _files_in(objects / start)}
        needed = loose.intersection(ids) if loose else set()
        for start in {id[:2] for id in needed}:
            (self.folder / "objects" / start).mkdir()
        for id in needed:
            source, target = (
                f"{top}/{id[:2]}/{id[2:]}" for top in (objects, self.folder / "objects")
            )
            try:
                os.link(source, target)
            except OSError:
                shutil.copyfile(source, target)

    def _recover_held_packs(self) -> None:
        for target, fd in self._held.items():
            if not target.exists():  # the repository no longer has it
                target.unlink()
                with open(fd, "rb", closefd=False) as source, open(target, "xb") as copy:
                    shutil.copyfileobj(source, copy)


def _files_in(folder: Path) -> list[str]:
    try:
        return [item.name for item in os.scandir(folder) if item.is_file(follow_symlinks=False)]
    except (FileNotFoundError, NotADirectoryError):
        return []
