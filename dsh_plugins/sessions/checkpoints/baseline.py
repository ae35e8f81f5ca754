"""What git already holds of a workspace, kept within reach for as long as a turn runs.

The agent may prune or delete the repository. So the turn gets a git folder of its own, with a copy
of the index and with hard links to the objects, which never change and so cost nothing to keep.
This process learns only of the tracked files that differ from that index.
"""

import contextlib
import hashlib
import marshal
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from dsh_plugins.kit.git import PrivateGit, Repository
from dsh_plugins.sessions.checkpoints import index_survey
from dsh_plugins.sessions.checkpoints.states import MAX_COPY_BYTES, Entry, Tree
from dsh_plugins.sessions.checkpoints.workspace import Workspace

_GIT_SLACK = 2_000_000_000
"""git may compare times in whole seconds, and so miss a change that follows another closely."""
_MAX_PATHS_TO_NAME = 100
"""For more, it is quicker to list everything than to have git match each entry with each."""


class Index(NamedTuple):
    """All that is kept of the tracked files as a whole."""

    prefix: str = ""
    """The workspace's path within the repository, with a slash before each part."""
    file_count: int = 0
    folders: Sequence[str] = ()
    """The folders that hold tracked files, each after its parent."""
    usual_modes: Sequence[tuple[int, int]] = ()
    """Each mode that git records, with the real mode of the files that are not in doubt."""


class Baseline:
    """A turn's git folder. Its methods raise OSError, and `check` may raise to stop git."""

    def __init__(
        self, workspace: Workspace, name: str, index: Index, check: Callable[[], None]
    ) -> None:
        self.folder, self.index = workspace.packs.folder / name, index
        self._workspace, self._root, self._check = workspace, workspace.root, check
        self._git = PrivateGit(self.folder)
        self._held: dict[Path, int] = {}
        """Packs on another file system, where an open file has to do the work of a hard link."""

    def is_usable(self) -> bool:
        """Say whether an earlier run's git folder is still whole, and still fits the workspace."""
        with contextlib.suppress(OSError):
            self.entries([".git"])  # this has git read the index, which a power cut may have torn
            return (self.folder / "index").is_file() and self._root.endswith(self.index.prefix)
        return False

    def take(self, repository: Repository, now: int) -> tuple[dict[str, str], list[str]]:
        """Keep the repository's present state within reach, and compare the workspace with it.

        Returns the tracked files that are in doubt, and what `untracked` would. With each file
        comes the id of its blob, unless the two are known to differ.
        """
        self.index = Index(self._root.removeprefix(str(repository.top)))
        self._git.create(repository)
        git_folder, common = repository.git_folder, repository.common_folder
        for index in (git_folder / "index", *git_folder.glob("sharedindex.*")):
            shutil.copy2(index, self.folder)  # its time is needed to judge recent files
        if (attributes := common / "info/attributes").is_file():
            shutil.copyfile(attributes, self.folder / "info/attributes")
        self._keep_packs(common / "objects")
        homes = self._workspace.user_home, self._workspace.config_home
        arguments = now - _GIT_SLACK, MAX_COPY_BYTES, git_folder, common, *homes
        script = sys.executable, "-I", "-S", index_survey.__file__, *map(str, arguments)
        with self._running(wrapper=script) as survey:
            untracked = self.untracked([""])
            in_doubt, *summary = marshal.loads(self._output(survey))
        self.index = Index(self.index.prefix, *summary)
        return in_doubt, untracked

    @contextlib.contextmanager
    def comparing(self) -> Iterator[Callable[[], list[str]]]:
        """Have git look for touched files, and yield a function that waits for its answer."""
        options = "-z", "--name-only", "--relative", "--ignore-submodules"
        with self._running("diff-files", *options, ".") as git:
            yield lambda: self._words(git)

    def untracked(self, folders: Collection[str]) -> list[str]:
        """List the untracked files below some folders, and the topmost untracked folders there."""
        if not folders:
            return []
        with self._running(*_ls_files(folders, "--others", "--directory")) as git:
            return self._words(git)

    def entries(self, paths: Collection[str]) -> Tree:
        """Return what the index says of some paths, with their times marked as unreliable."""
        if not paths:
            return {}
        entries: Tree = {}
        modes = dict(self.index.usual_modes)
        with self._running(*_ls_files(paths, *index_survey.LIST_ENTRIES)) as git:
            for _, git_mode, blob, name, *numbers in index_survey.index_entries(git):
                if (path := os.fsdecode(name)) in paths:
                    seconds, nanoseconds, inode, size = map(int, numbers)
                    changed, mode = seconds * 10**9 + nanoseconds, int(git_mode, 8)
                    mode = modes.get(mode, mode)
                    entries[path] = Entry(-changed, inode, size, mode, blob.decode())
        return entries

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

    @contextlib.contextmanager
    def _running(
        self, *arguments: str, wrapper: Collection[str] = ()
    ) -> Iterator["subprocess.Popen[bytes]"]:
        top = Path(self._root.removesuffix(self.index.prefix))
        with self._git.start(*arguments, top=top, cwd=self._root, wrapper=wrapper) as process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)

    def _words(self, git: "subprocess.Popen[bytes]") -> list[str]:
        return [word.rstrip("/") for word in os.fsdecode(self._output(git)).split("\0")[:-1]]

    def _output(self, process: "subprocess.Popen[bytes]") -> bytes:
        while True:
            self._check()
            with contextlib.suppress(subprocess.TimeoutExpired):
                return self._git.output(process, timeout=0.01)

    def _keep_packs(self, objects: Path) -> None:
        for source in (*objects.glob("pack/*.pack"), *objects.glob("pack/*.idx")):
            if source.is_file():
                target = self.folder / "objects/pack" / source.name
                try:
                    os.link(source, target)
                except OSError:
                    self._held[target] = os.open(source, os.O_RDONLY)
                    target.symlink_to(source)
        if (borrowed := objects / "info/alternates").is_file():
            places = [objects / os.fsdecode(line) for line in borrowed.read_bytes().splitlines()]
            text = "".join(f"{place.resolve()}\n" for place in places)
            (self.folder / "objects/info/alternates").write_bytes(os.fsencode(text))

    def _recover_held_packs(self) -> None:
        for target, fd in self._held.items():
            if not target.exists():  # the repository no longer has it
                target.unlink()
                with open(fd, "rb", closefd=False) as source, open(target, "xb") as copy:
                    shutil.copyfileobj(source, copy)


def _ls_files(paths: Collection[str], *options: str) -> list[str]:
    """Make the command that lists at least the given paths, and all below them."""
    named = () if len(paths) > _MAX_PATHS_TO_NAME or "" in paths else paths
    return ["--literal-pathspecs", "ls-files", "-z", *options, "--", *named]


def blob_id(content: bytes, like: str) -> str:
    """Compute the id that git gives to some content, in the format of another id."""
    total = hashlib.new("sha1" if len(like) == 40 else "sha256", b"blob %d\0" % len(content))
    total.update(content)
    return total.hexdigest()
