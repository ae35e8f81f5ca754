"""Finds the commit on which the work in a copy of a repository is based."""

import shutil
import tempfile
from pathlib import Path

from dsh_plugins.kit.git import PrivateGit, Repository

_MAX_OWN_COMMITS = 1000


def base_commit(copy: Repository, origin: Repository) -> str:
    """Return the newest commit of the copy's HEAD that its origin has too, or else that HEAD."""
    head = copy.commit()
    options = ("--first-parent", f"--max-count={_MAX_OWN_COMMITS}", "--end-of-options")
    try:
        commits = _git(copy, "rev-list", *options, head, "--")
        found = _git(origin, "cat-file", "--batch-check", input=commits).decode().splitlines()
    except OSError:
        return head
    return next((line.split()[0] for line in found if " commit " in line), head)


def _git(repository: Repository, *arguments: str, input: bytes = b"") -> bytes:
    """Run git on a repository's objects, without the config that an agent may have written."""
    with tempfile.TemporaryDirectory(prefix="dsh-git-") as folder:
        git, common = PrivateGit(Path(folder)), repository.common_folder
        git.create(repository)
        Path(folder, "objects/info/alternates").write_bytes(bytes(common / "objects"))
        if (common / "shallow").is_file():
            shutil.copy(common / "shallow", folder)
        return git.output(git.start(*arguments), input)
