"""Browser notifications for sessions that need the user or have finished."""

from dsh_hookspecs.web import Web
from dsh_plugins.apps.web import STATIC
from dsh_plugins.kit import Context

inject = ["web"]


def apply(ctx: Context) -> None:
    ctx.require(Web).add("page", "alerts", script=STATIC / "alerts.js")
