"""The commands that exist: for `dsh --help`, and to tell a command from a task."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import trio

from dsh_core.config.profiles import find_profile, profile_files, user_files
from dsh_core.discovery import Installed
from dsh_core.loader import boot
from dsh_core.wording import nearest, printable
from dsh_hookspecs.errors import ConfigError
from dsh_hookspecs.launch import Launch

_COMMANDS_OF_OTHER_TOOLS = (
    *("config", "exec", "help", "init", "install", "login", "logout"),
    *("resume", "uninstall", "update", "upgrade", "version"),
)


def overview(launch: Launch, installed: Installed) -> str:
    summaries = {}
    with suppress(ConfigError):  # help must work while a plugin is broken
        summaries = trio.run(_added_commands, launch, installed)
    for name in profile_files(launch, installed):
        with suppress(ConfigError):
            summaries[name] = find_profile(name, launch, installed).summary
    lines = [f"  {name:<11} {summary}" for name, summary in sorted(summaries.items()) if summary]
    return printable("\n".join(lines))


def resembles_command(
    word: str, launch: Launch, installed: Installed, patches: Sequence[Path]
) -> bool:
    """Whether a word is a command, a misspelling of one, or one that users know from elsewhere."""
    added = trio.run(_added_commands, launch, installed, patches)
    names = [*profile_files(launch, installed), *added, *_COMMANDS_OF_OTHER_TOOLS]
    return bool(nearest(word, names, list_all=False, likeness=0.75))


async def _added_commands(
    launch: Launch, installed: Installed, patches: Sequence[Path] = ()
) -> dict[str, str]:
    profile = find_profile("command", launch, installed)
    _, home_patch, _ = user_files(profile, launch)
    if not (patches or installed.automatic_bundles(launch) or home_patch.exists()):
        return {}
    async with boot(profile, patches, launch=launch, installed=installed) as ctx:
        summaries: dict[str, str] = ctx.get("app").summaries()
        return {name: summary or "(from a plugin)" for name, summary in summaries.items()}
