"""Decides which of a command's changes to a git config may stay."""

import os
from collections.abc import Callable
from urllib.parse import unquote

from dsh_plugins.execution.access import links_on_the_way
from dsh_plugins.execution.protection.git_config import Name, Setting, Values


def refused_names(before: Values, after: Values, may_stay: Callable[[Setting], bool]) -> list[Name]:
    """List the names that have gained a value which may not stay."""
    return [
        name
        for name, values in after.items()
        if not all(v in before.get(name, ()) or may_stay(Setting(name, v)) for v in values)
    ]


def leads_to_agents_hooks(
    setting: Setting, config: Values, top: str, is_writable: Callable[[str], bool]
) -> bool:
    """Say whether a push would go to a folder in which commands can put hooks unchecked."""
    if not setting.names_a_repository or setting.key == "submodule.url":
        return False
    place = setting.value
    if not setting.key.endswith("url") and (place == "." or Name("remote.url", place) in config):
        return False
    if place.startswith("file://"):
        place = "/" + unquote(place.removeprefix("file://")).partition("/")[2]
    elif ":" in place.partition("/")[0]:
        return False
    if "\0" in place:
        return True
    path = os.path.join(top, place)  # a link on the way could later be pointed elsewhere
    return any(map(is_writable, (os.path.realpath(path), *links_on_the_way(path))))


def places_a_submodule(setting: Setting, config: str, is_writable: Callable[[str], bool]) -> bool:
    """Say whether a setting only tells a submodule in which writable folder it is checked out."""
    if setting.key != "core.worktree" or "/modules/" not in config or "\0" in setting.value:
        return False
    return is_writable(os.path.realpath(os.path.join(os.path.dirname(config), setting.value)))


def not_kept(names: list[Name], config: str) -> str:
    listed = ", ".join(map(str, names[:10]))
    return (
        f"{config} is protected: the change to {listed} was not kept, since it could make git"
        " run a program outside the sandbox. It needs danger-full-access."
    )
