"""The `scratch` service: a private temporary folder that lasts as long as the run."""

from __future__ import annotations

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dsh_core import Context
    from dsh_plugins.execution.views import Views

provides = ("scratch",)
_PREFIX = "dsh-scratch-"
_LOCKED = "locked"


def apply(ctx: Context) -> None:
    scratch = Scratch(ctx.launch.env)
    ctx.on_unload(scratch.close)
    ctx.provide("scratch", scratch)


class Scratch:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._env, self._cleanup = env, contextlib.ExitStack()
        self._made: set[str] = set()
        self.linked_secret_files: set[str] = set()
        """The files that a link such as `.env` leads to, which `fs` must mask by any name."""
        self.may_mount = True
        """Whether bubblewrap is among the backends that commands may get."""

    def close(self) -> None:
        self._cleanup.close()

    @cached_property
    def views(self) -> Views:
        """What each policy shows. It is kept here so that `fs` and `subprocess` share it."""
        from dsh_plugins.execution.views import Views

        views = Views(self, self._env)
        self._cleanup.callback(views.close)
        return views

    @cached_property
    def root(self) -> str:
        parent = self._env.get("TMPDIR", "")
        parent = os.path.realpath(parent if os.path.isdir(parent) else tempfile.gettempdir())
        _sweep(parent)
        root, lock = _locked_folder(parent)
        for name in ("tmp", "output"):
            os.mkdir(f"{root}/{name}", 0o700)
        self._cleanup.callback(os.close, lock)
        self._cleanup.callback(remove_tree, root)
        return root

    @property
    def temp(self) -> str:
        """Where commands may write."""
        return f"{self.root}/tmp"

    def folder(self, purpose: str, compartment: str = "") -> str:
        """Return the folder for a purpose, such as `home`, and make it at its first use."""
        folder = f"{self.root}/{purpose}-{compartment.replace('/', '-')}".removesuffix("-")
        if folder not in self._made:
            os.makedirs(folder, 0o700, exist_ok=True)
            self._made.add(folder)
        return folder

    @property
    def output(self) -> str:
        """Where only the harness writes, so that no command can plant a link in it."""
        return f"{self.root}/output"

    def remove_in_background(self, folder: os.PathLike[str]) -> None:
        """Take a large folder out of this one, and have it deleted with nobody waiting for that.

        It becomes a scratch folder of its own, so a later run ends a deletion that was cut short.
        """
        import subprocess

        root, lock = _locked_folder(os.path.dirname(self.root))
        try:
            os.rename(folder, f"{root}/output")
            script = '(chmod -R u+rwx "$0"; rm -rf "$0/output" && rm -rf "$0") >/dev/null 2>&1 &'
            command = ["/bin/sh", "-c", script, root]
            subprocess.call(command, cwd="/", env={}, pass_fds=[lock], start_new_session=True)
        finally:
            os.close(lock)


def _locked_folder(parent: str) -> tuple[str, int]:
    """Make a scratch folder, and return it with the lock that keeps other runs from removing it."""
    root = tempfile.mkdtemp(prefix=_PREFIX, dir=parent)
    fcntl.flock(lock := os.open(root, os.O_RDONLY), fcntl.LOCK_EX)
    os.mkdir(f"{root}/{_LOCKED}", 0o700)
    return root, lock


def _sweep(parent: str) -> None:
    """Remove the folders of runs that were killed. A live run holds the lock on its own."""
    for name in os.listdir(parent):
        if name.startswith(_PREFIX):
            with contextlib.suppress(OSError):
                lock = os.open(f"{parent}/{name}", os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
                try:
                    if os.fstat(lock).st_uid == os.getuid() and _LOCKED in os.listdir(lock):
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        remove_tree(f"{parent}/{name}")
                finally:
                    os.close(lock)


def remove_tree(root: str) -> None:
    """Delete a folder that commands have written in."""
    import shutil

    shutil.rmtree(root, ignore_errors=True)
    for folder, names, _ in os.walk(root):  # what is left is read-only, as Go's module cache is
        for path in (f"{folder}/{name}" for name in names):
            if not os.path.islink(path):
                with contextlib.suppress(OSError):
                    os.chmod(path, 0o700)
    shutil.rmtree(root, ignore_errors=True)
