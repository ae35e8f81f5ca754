"""A folder that checkpoints are taken of, with the places and the limits that go with it."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from dsh_hookspecs.launch import Launch
from dsh_plugins.sessions.checkpoints import packs
from dsh_plugins.sessions.checkpoints.states import parents
from dsh_plugins.sessions.store import folder_name

if TYPE_CHECKING:
    from dsh_plugins.sessions.checkpoints.service import CheckpointService as Limits


def secret_places(launch: Launch, secrets: Sequence[str]) -> set[str]:
    """Return the real paths of `$DSH_HOME` and of a policy's secrets."""
    home = launch.env.get("HOME", "~")
    paths = (home + path[1:] if path.startswith("~") else path for path in secrets)
    return {*map(os.path.realpath, (str(launch.home), *paths))}


class Workspace:
    def __init__(self, cwd: str, launch: Launch, limits: "Limits", secrets: Sequence[str]) -> None:
        self.root, self.limits = os.path.realpath(cwd), limits
        self.user_home = launch.env.get("HOME", "~")
        self.config_home = launch.env.get("XDG_CONFIG_HOME") or f"{self.user_home}/.config"
        self.packs = packs.Packs(packs.folder_for(launch.home, folder_name(cwd)))
        self.calls_folder = packs.folder_for(launch.home, "calls")
        self.cache_file = self.packs.folder / "tree"
        """Says which files have a copy already."""
        inside = f"{self.root.rstrip('/')}/"
        places = secret_places(launch, secrets)
        self.secrets = {place.removeprefix(inside) for place in places if place.startswith(inside)}

    def place(self, path: str) -> str:
        return os.path.join(self.root, path)

    def is_secret(self, path: str) -> bool:
        return bool(self.secrets) and not self.secrets.isdisjoint([path, *parents(path)])
