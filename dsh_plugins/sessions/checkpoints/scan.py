"""Looks over a workspace, and copies each file that is not as it was last time."""

import marshal
import os
import stat
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Final

from dsh_hookspecs.launch import Launch
from dsh_plugins.kit.ignoring import GENERATED, RULES_FILE, VERSION_CONTROL, Rules
from dsh_plugins.sessions.checkpoints import packs
from dsh_plugins.sessions.log_file import private
from dsh_plugins.sessions.store import folder_name

if TYPE_CHECKING:
    from dsh_plugins.sessions.checkpoints.service import CheckpointService as Limits

Entry = tuple[int, int, int, int, str]
"""A path's change time (negative if too recent to rely on), inode, size, mode and content.

The content is the name of a copy, a folder's stamp of rules, or why it is not covered.
"""
# `marshal` stores only plain tuples.
CHANGED: Final = 0
SIZE: Final = 2
MODE: Final = 3
CONTENT: Final = 4
Tree = dict[str, Entry]
"""By path from the workspace, which is itself `""`."""
UNCOVERED = ("ignored", "very large", "unreadable", "secret")
IGNORED, TOO_LARGE, UNREADABLE, SECRET = UNCOVERED


class TooLarge(Exception):
    pass


def clock_slack(change_time: int) -> int:
    """How far a file's time may lag behind the clock. Some file systems count in seconds."""
    return 12_000_000 if change_time % 1_000_000_000 else 2_000_000_000


def load_tree(path: Path) -> Tree:
    try:
        tree: Tree = marshal.loads(path.read_bytes())
    except (OSError, EOFError, ValueError, TypeError):
        return {}
    return tree


def save_tree(tree: Tree, path: Path) -> None:
    """It is not synced, which would hold up the turn: one that is lost is made again."""
    draft = path.with_name(f"{path.name}.{os.urandom(4).hex()}")
    try:
        with open(draft, "wb", opener=private) as file:
            file.write(marshal.dumps(tree))
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise


def secret_places(launch: Launch, secrets: Sequence[str]) -> set[str]:
    """The real paths of `$DSH_HOME` and of a policy's secrets."""
    home = launch.env.get("HOME", "~")
    paths = (home + path[1:] if path.startswith("~") else path for path in secrets)
    return {*map(os.path.realpath, (str(launch.home), *paths))}


class Workspace:
    def __init__(self, cwd: str, launch: Launch, limits: "Limits", secrets: Sequence[str]) -> None:
        self.root, self.limits = os.path.realpath(cwd), limits
        self.packs = packs.Packs(packs.folder_for(launch.home, folder_name(cwd)))
        self.tree: Tree = {}
        self.tree_file = self.packs.folder / "tree"
        self._secrets = secret_places(launch, secrets)

    def scan(self) -> Tree:
        """The workspace as it is now. Raises OSError or TooLarge."""
        known = self._still_stored(self.tree or load_tree(self.tree_file))
        tree: Tree = {}
        unread: list[str] = []
        started = time.time_ns()
        folders = [("", os.stat(self.root), Rules.above(self.root))]
        while folders:
            folders += self._scan_folder(*folders.pop(), known, tree, unread)
            if len(tree) > self.limits.max_files:
                raise TooLarge(f"it holds more than {self.limits.max_files:,} files")
        if sum(tree[path][SIZE] for path in unread) > self.limits.max_bytes:
            raise TooLarge(f"it holds more than {self.limits.max_bytes >> 20:,} MiB")
        with self.packs.writing() as pack:
            for path in unread:
                changed, inode, size, mode, before = tree[path]
                if changed > started - clock_slack(changed):  # it could change again unseen
                    changed = -changed
                tree[path] = changed, inode, size, mode, self._copy(path, mode, before, pack)
        self.tree = tree
        return tree

    def _still_stored(self, tree: Tree) -> Tree:
        needed = {packs.pack_of(entry[CONTENT]) for entry in tree.values()}
        lost = needed - self.packs.names() - {""}
        if not lost:
            return tree
        return {path: e for path, e in tree.items() if packs.pack_of(e[CONTENT]) not in lost}

    def _scan_folder(
        self,
        folder: str,
        status: os.stat_result,
        rules: Rules,
        known: Tree,
        tree: Tree,
        unread: list[str],
    ) -> list[tuple[str, os.stat_result, Rules]]:
        """Enter a folder's files in the tree, and return the folders inside it."""
        place, prefix = os.path.join(self.root, folder), folder and folder + "/"
        try:
            items = list(os.scandir(place))
        except OSError:
            tree[folder] = 0, 0, 0, status.st_mode, UNREADABLE
            return []
        if RULES_FILE in [item.name for item in items]:
            rules = rules.plus(place)
        tree[folder] = status.st_ctime_ns, 0, 0, status.st_mode, rules.stamp
        same_rules = folder in known and known[folder][CONTENT] == rules.stamp
        inner = []
        for item in items:
            path = prefix + item.name
            try:
                status = item.stat(follow_symlinks=False)
            except OSError:
                continue
            mode, size, old = status.st_mode, status.st_size, known.get(path)
            seen = status.st_ctime_ns, status.st_ino, size, mode
            before = old[CONTENT] if old else ""
            is_copied = old is not None and old[:CONTENT] == seen and before not in UNCOVERED
            if old and is_copied and same_rules:
                tree[path] = old  # nearly every file ends here
                continue
            is_folder = stat.S_ISDIR(mode)
            if item.name in GENERATED | VERSION_CONTROL:
                continue
            if item.path in self._secrets or before == SECRET:
                tree[path] = (*seen, SECRET)  # a rewind learns an agent's own secrets from this
                continue
            if not (is_folder or stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
                continue
            if same_rules and old and old[MODE] == mode:
                ignored = before == IGNORED
            else:
                ignored = rules.ignores(item.path + "/" if is_folder else item.path)
            if ignored:
                tree[path] = (*seen, IGNORED)
            elif is_folder:
                inner.append((path, status, rules))
            elif size > self.limits.max_file_bytes:
                tree[path] = (*seen, TOO_LARGE)
            else:
                tree[path] = (*seen, before)
                if not is_copied:
                    unread.append(path)
        return inner

    def _copy(self, path: str, mode: int, before: str, pack: packs.PackWriter) -> str:
        try:
            content = _content(f"{self.root}/{path}", mode, self.limits.max_file_bytes)
        except OSError:
            return UNREADABLE
        if content is None:
            return TOO_LARGE
        digest = packs.digest_of(content)
        return before if before.startswith(digest) else pack.add(content, digest)


def _content(path: str, mode: int, limit: int) -> bytes | None:
    """A file's bytes or a link's target; None if there are too many."""
    if stat.S_ISLNK(mode):
        return os.fsencode(os.readlink(path))
    fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        status = os.fstat(fd)
        if not stat.S_ISREG(status.st_mode) or status.st_size > limit:
            return None
        content = b""
        while len(content) < status.st_size and (part := os.read(fd, status.st_size)):
            content += part
        return content
    finally:
        os.close(fd)
