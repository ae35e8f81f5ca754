"""Bubblewrap: a view as mounts."""

import contextlib
import os
import shutil
import stat
import tempfile
from collections.abc import Mapping

from dsh_plugins.execution import files
from dsh_plugins.execution.access import Access, Level, is_coverable, is_within
from dsh_plugins.execution.backends import landlock
from dsh_plugins.execution.backends.sockets import ways_out
from dsh_plugins.execution.helper_client import Confinement, HelperFailed
from dsh_plugins.execution.views import View


def confinement(view: View, env: Mapping[str, str], *, keep_dac: bool) -> Confinement:
    # It runs unconfined, so it must not come from the workspace or a folder that can be written.
    folders = [os.path.realpath(folder) for folder in os.get_exec_path(env)]
    path = os.pathsep.join(f for f in folders if not view.is_projects(f))
    if not (program := shutil.which("bwrap", path=path)):
        raise HelperFailed("it is not installed")
    view = view.with_denied_paths_closed()
    mounts, pins = _mounts(view, env)
    carved = [path for path in view.access.carved_out() if mounts.get(path) is Level.READ]
    masks = dict(view.masks)
    for config in view.git_configs:  # these come last, so they are mounted only if all else was
        masks.pop(config.real, None)
        masks[config.real] = config.link
    covers = [(path, path) for path in carved if path not in masks]
    covers += [(source, path) for path, source in masks.items()]
    if view.masks_folder and not covers:  # with one cover, the helper can take on more later
        covers = [(view.masks_folder, view.masks_folder)]
    # As process 1 the helper cannot be signalled by its commands, and its end is theirs.
    line = [program, "--unshare-pid", "--as-pid-1", "--unshare-ipc", "--cap-drop", "ALL"]
    if keep_dac:
        line += ["--cap-add", "CAP_DAC_OVERRIDE"]
    if covers and not os.stat(program).st_mode & stat.S_ISUID:
        line += ["--cap-add", "CAP_SYS_ADMIN"]  # for `Covers`; commands do not get it
    is_offline = view.network and view.has_exposed_secrets
    if is_offline or not view.network:
        line.append("--unshare-net")
    return Confinement(
        [*line, *_arguments(mounts, pins, view)],
        landlock.socket_ruleset(),
        keep_dac,
        carves_out=True,
        binds=[*mounts.with_level(Level.WRITE), *(p for p in carved if p not in masks)],
        covers=covers,
        has_private_tmp=True,
        is_offline_for_secrets=is_offline,
    )


def gaps() -> list[str]:
    found = [
        "a command can create a protected file that does not exist yet; dsh then moves it aside",
        "a command can change git hooks in a repository made in this turn; dsh then undoes that",
        "a background job can read a new secret file before it is masked; dsh then stops the job",
    ]
    if landlock.abi() < 6:
        found.append("abstract sockets can be reached")
    if landlock.abi() < 9:
        found.append("only the well-known Unix sockets are closed")
    return found


def _mounts(view: View, env: Mapping[str, str]) -> tuple[Access, list[str]]:
    """List the mounts, and the folders that must not be moved."""
    # A secret file must not be moved, with its folder, to where the next sandbox misses it.
    rules = Access(view.access | dict.fromkeys(view.masks, Level.READ))
    if view.masks_folder:
        rules.protect([view.masks_folder])
    pins = [path for path in rules.pinned() if path not in rules and is_coverable(path)]
    rules |= {path: Level.HIDDEN for path in ways_out(env) if rules.level(path) is Level.READ}
    if view.private_tmp:
        # Commands can write in /tmp, so of each way to a mount only the first step lies there.
        places = (path.split("/") for path in (*rules, *view.links) if path.startswith("/tmp/"))
        for name in {names[2] for names in places}:
            if f"/tmp/{name}" not in view.links:
                rules.setdefault(f"/tmp/{name}", Level.HIDDEN)
            with contextlib.suppress(OSError):
                if os.path.islink(planted := f"{view.private_tmp}/{name}"):
                    os.unlink(planted)
    return Access({path: level for path, level in rules.items() if is_coverable(path)}), pins


def _arguments(mounts: Access, pins: list[str], view: View) -> list[str]:
    line, emptied = [], []
    for path, level in sorted(mounts.items()):  # a folder sorts before what it holds
        if level is not Level.HIDDEN:
            line += ["--bind" if level is Level.WRITE else "--ro-bind", view.masks.get(path, path)]
            line.append(path)
        elif path == "/tmp" and view.private_tmp:
            line += ["--bind", view.private_tmp, path]
        elif os.path.isdir(path):
            # git would take an empty folder to mean that its files were deleted, and commit that.
            is_bare = not any(inner.startswith(f"{path}/") for inner in (*mounts, *view.links))
            line += ["--perms", "0000"] if is_bare and view.is_projects(path) else []
            line += ["--tmpfs", path]
            emptied += ["--remount-ro", path]
        else:
            line += ["--ro-bind", view.outside_masks.get(path, os.devnull), path]
        if path == "/":
            line += ["--dev", "/dev", "--proc", "/proc"]
            # A mount point cannot be renamed, even if later mounts hide it. Hidden, it does not
            # get in the way of `git mv`, which cannot move a file from one mount to another.
            line += [word for pin in pins for word in ("--ro-bind", pin, pin)]
    for stubs in (f"{path}/_" for path in view.access.carved_out()):
        # husky writes its stubs anew at each `npm install`, which would fail if it could not.
        is_readable = files.exists(stubs) and mounts.level(stubs) is Level.READ
        if is_readable and not any(is_within(path, [stubs]) for path in mounts):
            with contextlib.suppress(OSError):
                line += ["--bind", _throwaway_copy(stubs, view.masks_folder), stubs]
    for link, target in view.links.items():
        if mounts.level(os.path.dirname(link)) is Level.HIDDEN:
            line += ["--symlink", target, link]
    return [*line, *emptied, "--chdir", "/", "--"]


def _throwaway_copy(folder: str, parent: str) -> str:
    """Copy a folder of plain files. No link is followed, since it could lead to a secret."""
    copy = tempfile.mkdtemp(dir=parent)
    for path in files.listing(folder):
        with files.opened_parent(path) as (source, name):
            fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=source)
        with open(fd, "rb") as file:
            files.replace(f"{copy}/{name}", file.read(files.MAX_READ_BYTES), os.fstat(fd).st_mode)
    return copy
