"""The list of commands in `dsh --help`."""

from contextlib import suppress

import trio

from dsh_core.config.profiles import find_profile, profile_files, user_files
from dsh_core.discovery import Installed
from dsh_core.loader import boot
from dsh_core.wording import printable
from dsh_hookspecs.errors import ConfigError
from dsh_hookspecs.launch import Launch


def overview(launch: Launch, installed: Installed) -> str:
    summaries = {}
    with suppress(ConfigError):  # help must work while a plugin is broken
        summaries = trio.run(_added_commands, launch, installed)
    for name in profile_files(launch, installed):
        with suppress(ConfigError):
            summaries[name] = find_profile(name, launch, installed).summary
    lines = [f"  {name:<11} {summary}" for name, summary in sorted(summaries.items()) if summary]
    return printable("\n".join(lines))


async def _added_commands(launch: Launch, installed: Installed) -> dict[str, str]:
    profile = find_profile("command", launch, installed)
    _, home_patch, _ = user_files(profile, launch)
    if not (installed.automatic_bundles(launch) or home_patch.exists()):
        return {}
    async with boot(profile, launch=launch, installed=installed) as ctx:
        summaries: dict[str, str] = ctx.get("app").summaries()
        return {name: summary or "(from a plugin)" for name, summary in summaries.items()}
