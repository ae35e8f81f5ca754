"""Decides which of a command's changes to a git config may stay."""

import os
from collections.abc import Callable
from urllib.parse import unquote

from dsh_plugins.execution.access import links_on_the_way
from dsh_plugins.execution.protection.git_config import Name, Setting, Values

IsOpen = Callable[[str], bool]
"""Says whether commands can write a path."""


def refused_names(before: Values, after: Values, may_stay: Callable[[Setting], bool]) -> list[Name]:
    """List the names that have gained a value which may not stay."""
    return [
        name
        for name, values in after.items()
        if not all(v in before.get(name, ()) or may_stay(Setting(name, v)) for v in values)
    ]


def is_harmless(setting: Setting, path: str, config: Values, top: str, is_open: IsOpen) -> bool:
    """Judge a setting in a config. With a `top`, a push must not reach the agent's hooks."""
    place = setting.value
    if setting.key == "core.worktree" and "/modules/" in path and "\0" not in place:
        return is_open(os.path.realpath(os.path.join(os.path.dirname(path), place)))
    if not (top and setting.names_a_repository) or setting.key == "submodule.url":
        return setting.is_harmless
    if not setting.key.endswith("url") and (place == "." or Name("remote.url", place) in config):
        return setting.is_harmless
    if place.startswith("file://"):
        place = "/" + unquote(place.removeprefix("file://")).partition("/")[2]
    elif ":" in place.partition("/")[0]:
        return setting.is_harmless
    folder = os.path.join(top, place)  # a link on the way could later be pointed elsewhere
    is_plain = setting.is_harmless and "\0" not in folder
    return is_plain and not any(map(is_open, (os.path.realpath(folder), *links_on_the_way(folder))))


def not_kept(names: list[Name], config: str) -> str:
    return (
        f"{config} is protected: the change to {', '.join(map(str, names[:10]))} was not kept."
        " Some settings make git run programs, so all but well-known ones need danger-full-access."
    )
