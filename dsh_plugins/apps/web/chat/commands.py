"""The slash commands that only the browser has."""

from dsh_core.wording import nearest
from dsh_hookspecs import events
from dsh_hookspecs.commands import Commands
from dsh_plugins.apps.web.session_list import EXPORT_SUFFIXES
from dsh_plugins.kit import Agent, ConfigError, Context

inject = ["commands"]


def apply(ctx: Context) -> None:
    commands, formats = ctx.require(Commands), f"[{' | '.join(EXPORT_SUFFIXES)}]"
    commands.register("export", _export, "Download this session", formats)
    commands.register("feedback", _feedback, "Keep a remark in this session's log", "TEXT")


async def _export(agent: Agent, line: str) -> str:
    """Check the format. If that succeeds, the page that sent the command starts the download."""
    if (format := line.strip().lower() or "zip") not in EXPORT_SUFFIXES:
        raise ConfigError(f"there is no format {format!r}.{nearest(format, EXPORT_SUFFIXES)}")
    return f"The browser downloads {agent.id}.{EXPORT_SUFFIXES[format]}."


async def _feedback(agent: Agent, line: str) -> str:
    if not (note := line.strip()):
        raise ConfigError("write your remark after /feedback.")
    agent.session.log(events.TurnRated(turn=agent.session.turn, rating=None, note=note))
    return "Kept in this session's log. It is sent neither to the model nor to anyone else."
